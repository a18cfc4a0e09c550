// A program of the tile fuzzer, as data: its statements, and the ranges and buffers that its arguments must fit.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "tirpp/tile.hpp"

namespace tile_fuzz {

namespace tp = tirpp;
using tp::DataType;
using tp::dtype_of;
using tp::detail::Callback;
using tp::detail::concat;
using tp::detail::Operation;
using tp::ir::Intrinsic;
using tp::ir::Kind;

/// SplitMix64, since the standard distributions differ between libraries. A seed must give one program under every
/// compiler, so no two arguments of one call may both draw.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }
  int below(std::size_t count) { return static_cast<int>(next() % count); }
  int between(int least, int most) { return least + below(most - least + 1); }
  bool percent(int chance) { return below(100) < chance; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::uint64_t state_;
};

/// The integers that a value may be. Floats hold integers too, so that their sums are the same in any order.
struct Interval {
  double low = 0;
  double high = 0;

  [[nodiscard]] bool holds(Interval other) const { return low <= other.low && other.high <= high; }
  [[nodiscard]] double magnitude() const { return std::max(-low, high); }
  Interval operator&(Interval other) const { return {std::max(low, other.low), std::min(high, other.high)}; }
  Interval operator|(Interval other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

// fuzz_tracer.hpp gives each its meaning. Those from `sequence` on are statements.
// clang-format off
#define TILE_FUZZ_OPS(X) \
  X(constant) X(scale) X(bound) X(scalar) X(start) X(extent) X(tile_extent) X(buffer_extent) X(index) X(element) \
  X(element_at) X(read) X(left) X(right) X(apply) X(cast) X(select) X(piece) X(gather) X(cut) \
  X(sequence) X(loop) X(grid) X(while_) X(branch) X(jump) X(set) X(write) X(assign) X(store) X(atomic) X(ticket) \
  X(let) X(local) X(whole) X(load) X(generate) X(map) X(reduce) X(scan) X(dot) \
  X(permute) X(reshape) X(slice) X(concatenate) X(repeat)
// clang-format on
#define TILE_FUZZ_ENUMERATOR(name) name,
#define TILE_FUZZ_NAME(name) #name,
enum class Op : std::uint8_t { TILE_FUZZ_OPS(TILE_FUZZ_ENUMERATOR) };
inline constexpr std::array op_names{TILE_FUZZ_OPS(TILE_FUZZ_NAME)};
#undef TILE_FUZZ_NAME
#undef TILE_FUZZ_ENUMERATOR
#undef TILE_FUZZ_OPS

struct Node {
  Op op{};
  int id = -1;  ///< The tile, scalar or piece that a statement or a cut defines, or that an expression names.
  std::vector<Node> children{};
  std::vector<int> numbers{};
  DataType type{};
  Interval values{};  ///< A constant is the low end.
  Operation operation = Kind::Add;
  int buffer = -1;

  [[nodiscard]] bool is_statement() const { return op >= Op::sequence; }
  [[nodiscard]] bool only_defines() const { return op >= Op::let; }
};

enum class Source : std::uint8_t { constant, parameter, loaded };

/// What a cut or a whole piece runs over. It starts at `offset` or before, and has `length` indices or fewer.
struct Range {
  int capacity = 1;
  int length = 1;
  Source stop{};
  Source start{};
  int offset = 0;
  int granule = 1;  ///< Bounds that are multiples of this let the rows along it move as vectors.
};

struct Dimension {
  int size = 0;               ///< Zero if only the launch knows it.
  int range = -1;             ///< Whose pieces index it. With none, all of it may be read.
  int shift = 0;              ///< What is added to those pieces.
  int divisor = 1;            ///< What they are divided by.
  bool ends_at_stop = false;  ///< Its extent is the very parameter at which the range stops.
};

/// An input is poisoned outside its pieces. Scratch is both read and written.
enum class Role : std::uint8_t { input, output, scratch };

struct Buffer {
  Role role{};
  DataType type{};
  Interval values{};  ///< Of its elements at the start, and in scratch at any time.
  std::vector<Dimension> dimensions{};
  bool is_strided = false;
  bool is_const = false;
  int distinct_along = -1;  ///< Along this dimension its elements are `(3 i + 1) % (values.high + 1)`.
  int twin = -1;            ///< The earlier buffer that it may alias.
  double tolerance = 0;
  bool is_used = true;
};

struct Program {
  Node body{Op::sequence};
  std::vector<Range> ranges{};
  std::vector<Buffer> buffers{};
  tp::tile::Hints hints{};
};

/// Parents first.
inline void each_node(const Node& node, Callback<void(const Node&)> each) {
  each(node);
  for (const Node& child : node.children) each_node(child, each);
}

/// A line for each statement. An error's line is the number after the `%`.
inline std::string show(const Node& node, const std::string& indent = "\n") {
  if (node.op == Op::constant) return concat(tp::detail::to_string(node.values.low));
  std::string text = node.is_statement() && node.op != Op::sequence ? indent : "";
  if (node.id >= 0) text += concat('%', node.id, node.is_statement() ? " = " : ".");
  const bool has_operation = node.op == Op::apply || node.op == Op::atomic || node.op == Op::jump;
  if (!has_operation) text += node.op == Op::sequence ? "" : op_names.at(static_cast<int>(node.op));
  if (has_operation && node.operation.kind != Kind::Call) text += name_of(node.operation.kind);
  if (has_operation && node.operation.kind == Kind::Call) text += tp::detail::row_of(node.operation.intrinsic).name;
  if (node.buffer >= 0) text += concat(" b", node.buffer);
  if (node.op == Op::cast || (node.is_statement() && !node.type.is_void())) text += concat(':', node.type.name());
  if (!node.numbers.empty()) text += concat('[', tp::detail::join(node.numbers), ']');
  const std::string inner = node.op == Op::sequence ? indent + "  " : indent;
  for (const Node& child : node.children) {
    if (node.op != Op::sequence) text += &child == node.children.data() ? "(" : ", ";
    text += show(child, inner);
  }
  return node.children.empty() || node.op == Op::sequence ? text : text + ')';
}

}  // namespace tile_fuzz

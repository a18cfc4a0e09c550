// The descriptor of an instruction, and one function for each family, which makes it from a row of
// instruction_list.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "tirpp/detail/ir/mma_table.hpp"
#include "tirpp/ir/keywords.hpp"

namespace tirpp::detail {

/// How PTX takes an operand.
enum class OperandKind : std::uint8_t {
  value,        ///< In a register.
  fragment,     ///< In a braced list of registers, even if it is one word.
  predicate,    ///< A bool.
  source_size,  ///< A bool, which says whether a copy reads all of its bytes or none.
  cta_mask,     ///< An int32, of which it takes 16 bits.
  member_mask,  ///< A uint32, with a bit for each lane that takes part.
  immediate,    ///< A constant int32, as it is.
  option,       ///< A constant int32 that goes into the opcode, a matrix descriptor or a tensor map.
  // The IR gives each of the others as the `address_of` an element.
  address,    ///< As an address in its state space.
  registers,  ///< As the registers of a local array, from that element on.
  matrix,     ///< As a matrix descriptor. Four options follow: swizzle, stride and leading byte offsets, transposed.
  box,        ///< As a tensor map, and the coordinates of that element.
};

struct OperandSpec {
  std::string_view name{};
  OperandKind kind = OperandKind::value;
  /// That of the value, or of the element at the address, where void means any.
  DataType dtype{};
  /// For a value that may have several types, in place of `dtype`.
  bool (*has_type)(DataType) = nullptr;
  ir::StorageScope space = ir::StorageScope::other;  ///< Of an address.
  bool written = false;
  int alignment = 0;  ///< Of an address, if that is more than its element needs.
  /// For a constant: the values that it may have, and the words for them.
  bool (*allows)(int) = nullptr;
  std::string_view rule{};

  [[nodiscard]] constexpr bool is_address() const { return space != ir::StorageScope::other; }
  [[nodiscard]] constexpr bool is_constant() const {
    return kind == OperandKind::immediate || kind == OperandKind::option;
  }
  [[nodiscard]] constexpr bool takes(DataType given) const {
    return has_type != nullptr ? has_type(given) : given == dtype;
  }
};

class OperandList {
 public:
  constexpr OperandList(std::initializer_list<OperandSpec> specs = {}) {
    for (const OperandSpec& spec : specs) specs_[size_++] = spec;
  }
  constexpr OperandList operator+(const OperandList& more) const {
    OperandList all = *this;
    for (std::size_t i = 0; i < more.size_; ++i) all.specs_[all.size_++] = more[i];
    return all;
  }
  [[nodiscard]] constexpr std::size_t size() const { return size_; }
  constexpr const OperandSpec& operator[](std::size_t i) const { return specs_[i]; }

 private:
  std::array<OperandSpec, 13> specs_{};
  std::size_t size_ = 0;
};

/// The instructions of a family share the rules that tie their operands together, and the parts of their PTX that are
/// no operand.
enum class Family : std::uint8_t {
  plain,  ///< Its operands and its PTX say everything.
  mma,
  matrix_move,
  async_copy,
  wgmma,
  tensor_copy,  ///< After its listed operands come the sides of its box.
  proxy_fence,
  named_barrier,
  warp_reduction,
};

struct Instruction {
  Family family = Family::plain;
  Feature feature = Feature::base;
  std::string_view ptx{};
  OperandList operands{};
  OperandSpec result{};
  /// Whether it uses memory or orders its use, so that the CUDA compiler must move no access past it.
  bool touches_memory = true;
  const MmaRow* mma = nullptr;
};

namespace isa {

constexpr OperandSpec value(std::string_view name, DataType dtype = dtype_of<int>) {
  return {.name = name, .dtype = dtype};
}
constexpr OperandSpec word(std::string_view name) { return value(name, dtype_of<unsigned>); }
constexpr OperandSpec fragment(std::string_view name, DataType dtype) { return {name, OperandKind::fragment, dtype}; }
constexpr OperandSpec immediate(std::string_view name, bool (*allows)(int), std::string_view rule) {
  return {.name = name, .kind = OperandKind::immediate, .dtype = dtype_of<int>, .allows = allows, .rule = rule};
}
constexpr OperandSpec option(bool (*allows)(int) = nullptr, std::string_view rule = {}) {
  return {.kind = OperandKind::option, .dtype = dtype_of<int>, .allows = allows, .rule = rule};
}
constexpr OperandSpec shared(std::string_view name, int alignment = 0, OperandKind kind = OperandKind::address) {
  return {.name = name, .kind = kind, .space = ir::StorageScope::shared, .alignment = alignment};
}
constexpr OperandSpec global(std::string_view name, OperandKind kind = OperandKind::address) {
  return {.name = name, .kind = kind, .space = ir::StorageScope::global};
}
constexpr OperandSpec local(std::string_view name, DataType dtype = {}) {
  return {.name = name, .kind = OperandKind::registers, .dtype = dtype, .space = ir::StorageScope::local};
}
constexpr OperandSpec written(OperandSpec address) {
  address.written = true;
  return address;
}

constexpr bool is_flag(int x) { return x == 0 || x == 1; }
constexpr bool is_byte(int x) { return x >= 0 && x <= 255; }
constexpr bool is_group_count(int x) { return x >= 0 && x <= 63; }
constexpr bool is_register_count(int x) { return x >= 24 && x <= 256 && x % 8 == 0; }
constexpr bool is_swizzle(int x) { return x == 0 || x == 32 || x == 64 || x == 128; }
constexpr bool is_copy_size(int x) { return x == 4 || x == 8 || x == 16; }
constexpr bool is_byte_offset(int x) { return x >= 0 && x < 1 << 18 && x % 16 == 0; }
constexpr bool is_whole_warps(int x) { return x > 0 && x <= max_cta_threads && x % warp_size == 0; }
constexpr bool is_32_bit_integer(DataType x) { return x == dtype_of<int> || x == dtype_of<unsigned>; }
constexpr bool is_1_2_or_4_words(DataType x) {
  return x == dtype_of<unsigned> || x == dtype_of<Vec<unsigned, 2>> || x == dtype_of<Vec<unsigned, 4>>;
}

inline constexpr OperandSpec transposed = option(is_flag, "is transposed or not, by 1 or 0");
inline constexpr OperandSpec swizzle = option(is_swizzle, "takes a swizzle of 0, 32, 64 or 128 bytes");
inline constexpr OperandSpec truth_table = immediate("table", is_byte, "takes a table from 0 to 255");
inline constexpr OperandSpec box_side = option();
inline constexpr OperandSpec groups = immediate("groups", is_group_count, "lets from 0 to 63 groups stay in flight");
inline constexpr OperandSpec registers =
    immediate("registers", is_register_count, "takes a multiple of 8 from 24 to 256");
inline constexpr OperandSpec matrix_words{"words", OperandKind::fragment, {}, is_1_2_or_4_words};
inline constexpr OperandSpec cta_mask{"ctas", OperandKind::cta_mask, dtype_of<int>};
inline constexpr OperandSpec barrier =
    written({"barrier", OperandKind::address, dtype_of<std::uint64_t>, nullptr, ir::StorageScope::shared});
inline constexpr OperandSpec tile = shared("tile", 128);
inline constexpr OperandSpec box = global("box", OperandKind::box);

constexpr OperandList shared_matrix(std::string_view name) {
  const OperandSpec offset = option(is_byte_offset, "takes offsets that are multiples of 16");
  return {shared(name, 16, OperandKind::matrix), swizzle, offset, offset, transposed};
}

// The families.

constexpr Instruction plain(Feature feature, std::string_view ptx, OperandList operands = {}, DataType result = {}) {
  return {Family::plain, feature, ptx, operands, value("result", result)};
}

constexpr Instruction arithmetic(std::string_view ptx, DataType result, OperandList operands) {
  return {Family::plain, Feature::base, ptx, operands, value("result", result), false};
}

constexpr Instruction dot_product(std::string_view ptx) {
  return arithmetic(ptx, dtype_of<int>, {word("a"), word("b"), value("c")});
}

constexpr Instruction warp_reduction(std::string_view ptx) {
  const OperandSpec integer{.name = "x", .has_type = is_32_bit_integer};
  return {Family::warp_reduction,
          Feature::redux,
          ptx,
          {integer, {"mask", OperandKind::member_mask, dtype_of<unsigned>}},
          integer,
          false};
}

constexpr Instruction warp_mma(ir::Intrinsic op) {
  const MmaRow* row = mma_table.data();
  while (row->op != op) ++row;
  const DataType sums = row->sum.with_lanes(row->sums());
  return {Family::mma,
          row->feature,
          "mma.sync.aligned.$shape.row.col.$types $result, $a, $b, $c;",
          {fragment("a", DataType::uint_(32, row->a_words())), fragment("b", DataType::uint_(32, row->b_words())),
           fragment("c", sums)},
          fragment("result", sums),
          false,
          row};
}

constexpr Instruction matrix_move(Feature feature, std::string_view ptx, OperandList operands,
                                  OperandSpec result = {}) {
  return {Family::matrix_move, feature, ptx, operands, result};
}

constexpr Instruction async_copy(std::string_view ptx) {
  return {Family::async_copy,
          Feature::cp_async,
          ptx,
          {written(shared("to")),
           global("from"),
           {"valid", OperandKind::source_size, dtype_of<bool>},
           immediate("bytes", is_copy_size, "copies 4, 8 or 16 bytes")}};
}

/// The option is `n`. `wgmma_table` has the types.
constexpr Instruction warpgroup_mma(const OperandList& a) {
  const OperandList first{written(local("d")), {"accumulates", OperandKind::predicate, dtype_of<bool>}, option()};
  return {Family::wgmma, Feature::wgmma,
          "{ .reg .pred p; setp.ne.b32 p, $accumulates, 0; wgmma.mma_async.sync.aligned.$shape.$types $d, $a, $b, "
          "p$flags; }",
          first + shared_matrix("b") + a};
}

/// The first operand is the shared end, the second the box's corner, and the last the swizzle.
constexpr Instruction tensor_copy(std::string_view ptx, OperandList operands) {
  return {Family::tensor_copy, Feature::tma, ptx, operands};
}

constexpr Instruction proxy_fence(std::string_view ptx) { return {Family::proxy_fence, Feature::tma, ptx}; }

constexpr Instruction named_barrier(std::string_view ptx) {
  return {Family::named_barrier,
          Feature::base,
          ptx,
          {value("id"), immediate("threads", is_whole_warps, "counts the threads of whole warps")}};
}

#define TIRPP_MMA(name, ...) inline constexpr Instruction name##_row = warp_mma(ir::Intrinsic::name);
#define TIRPP_OTHER(name, effect, ...) inline constexpr Instruction name##_row = __VA_ARGS__;
TIRPP_MMA_VARIANTS(TIRPP_MMA)
TIRPP_INSTRUCTIONS(TIRPP_OTHER)
#undef TIRPP_MMA
#undef TIRPP_OTHER

inline constexpr Instruction no_instruction{};

}  // namespace isa

/// Any other intrinsic gets a plain descriptor that needs no feature, and lists no operands.
constexpr const Instruction& instruction_of(ir::Intrinsic op) {
  switch (op) {
#define TIRPP_CASE(name, ...) \
  case ir::Intrinsic::name: return isa::name##_row;
    TIRPP_MMA_VARIANTS(TIRPP_CASE)
    TIRPP_INSTRUCTIONS(TIRPP_CASE)
#undef TIRPP_CASE
    default: return isa::no_instruction;
  }
}

constexpr const OperandSpec& operand_spec(ir::Intrinsic op, std::size_t i) {
  const OperandList& listed = instruction_of(op).operands;
  return i < listed.size() ? listed[i] : isa::box_side;
}

}  // namespace tirpp::detail

// The fuzzer's own small language. Nothing here, in the generator or in the evaluator comes from the library.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace fuzz {

__extension__ using Wide = __int128;

enum class Kind : std::uint8_t { boolean, signed_int, unsigned_int, real };

struct Scalar {
  const char* name;
  Kind kind;
  int bits;
  int mantissa = 0;
};

inline constexpr std::array<Scalar, 15> scalars{{{"bool", Kind::boolean, 8},
                                                 {"int32", Kind::signed_int, 32},
                                                 {"float32", Kind::real, 32, 23},
                                                 {"float64", Kind::real, 64, 52},
                                                 {"float8_e4m3fn", Kind::real, 8, 3},
                                                 {"float8_e5m2", Kind::real, 8, 2},
                                                 {"float16", Kind::real, 16, 10},
                                                 {"bfloat16", Kind::real, 16, 7},
                                                 {"int8", Kind::signed_int, 8},
                                                 {"int16", Kind::signed_int, 16},
                                                 {"int64", Kind::signed_int, 64},
                                                 {"uint8", Kind::unsigned_int, 8},
                                                 {"uint16", Kind::unsigned_int, 16},
                                                 {"uint32", Kind::unsigned_int, 32},
                                                 {"uint64", Kind::unsigned_int, 64}}};

struct Type {
  int scalar = 0;
  int lanes = 1;

  const Scalar* operator->() const { return &scalars.at(scalar); }
  [[nodiscard]] bool is(Kind kind) const { return (*this)->kind == kind; }
  [[nodiscard]] bool is_integer() const { return is(Kind::signed_int) || is(Kind::unsigned_int); }
  [[nodiscard]] Type by(int count) const { return {scalar, count}; }
  friend bool operator==(Type, Type) = default;
};

inline constexpr Type flag{0};
inline constexpr Type i32{1};
inline constexpr Type f32{2};
inline constexpr Type e4m3{4};

/// The manual's rules for how types combine.
inline Type promoted(Type type) {
  return type.is(Kind::boolean) || (type.is_integer() && type->bits < 32 && type.lanes == 1) ? i32.by(type.lanes)
                                                                                             : type;
}

inline std::optional<Type> common(Type a, Type b) {
  a.lanes = b.lanes = std::max(a.lanes, b.lanes);
  if (a.is(Kind::real) != b.is(Kind::real)) return a.is(Kind::real) ? a : b;
  if (a.is(Kind::boolean) || b.is(Kind::boolean)) return promoted(a.is(Kind::boolean) ? b : a);
  if (promoted(a) == promoted(b)) return promoted(a);
  if (a.is(Kind::unsigned_int) && b.is(Kind::unsigned_int)) return a->bits > b->bits ? a : b;
  if (promoted(a)->bits == promoted(b)->bits) return std::nullopt;
  return promoted(a)->bits > promoted(b)->bits ? promoted(a) : promoted(b);
}

/// One scalar of any type.
struct Lane {
  Wide integer = 0;
  double real = 0;
  double slack = 0;    ///< How far from `real` a GPU may be.
  double residue = 0;  ///< What rounding took off a product, and a fused addition would keep.
};
using Value = std::vector<Lane>;

// clang-format off
#define FUZZ_EXACT_MATH(X) X(sqrt) X(floor) X(ceil) X(trunc) X(round) X(nearbyint) X(fabs)
#define FUZZ_INEXACT_MATH(X) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(erf) X(sin) X(cos) X(tan) \
  X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh)
#define FUZZ_ENUMERATOR(name) name,
#define FUZZ_QUOTE(...) #__VA_ARGS__
#define FUZZ_OPS(...) \
  enum class Op : std::uint8_t { __VA_ARGS__ }; \
  inline constexpr std::string_view op_names = FUZZ_QUOTE(__VA_ARGS__);

FUZZ_OPS(
  // Leaves. A literal is a host int, and `current` is what its statement's target holds.
  constant, literal, thread, cta, parameter, variable, current,
  // (index), in units of the type's lanes; a gather's is a vector.
  load, gather,
  // Two operands, which convert to `operand`.
  add, sub, mul, div, min, max, mod, floordiv, floormod, ceildiv, bit_and, bit_or, bit_xor, shift_left, shift_right,
  eq, ne, lt, le, gt, ge, fmod, copysign, pow, atan2, hypot,
  // One.
  negate, abs, bit_not, popcount, clz, logical_not, isnan, isinf, isfinite,
  FUZZ_EXACT_MATH(FUZZ_ENUMERATOR) FUZZ_INEXACT_MATH(FUZZ_ENUMERATOR) rsqrt,
  cast, fma, logical_and, logical_or, select, if_then_else, reinterpret, pack, lane, ramp,
  // Statements. Those that define a variable: (value), and for a shuffle (value, lane).
  sequence, save, let, local, shfl_idx, shfl_up, shfl_down, shfl_xor,
  // (value) and (lane, value) to a local; (index, value) to a buffer.
  assign, assign_lane, store,
  // (index, value), and (index, expected, value). They define the old value, unless the buffer is a total.
  atomic_add, atomic_min, atomic_max, atomic_and, atomic_or, atomic_xor, atomic_exchange, atomic_load, atomic_cas,
  // (value) fills a local array. (value, body) shares each thread's value with its CTA, between two barriers.
  array, share,
  // (condition, body[, body]); (start, stop, body); (start, stop, step, body); (rows, columns, body), whose variable
  // counts through both; (condition, body), at most three times.
  branch, serial, unroll, vectorized, stepped, grid, repeat, break_loop, continue_loop, return_thread
)
#undef FUZZ_OPS
#undef FUZZ_QUOTE
#undef FUZZ_ENUMERATOR
// clang-format on

inline std::string_view name_of(Op op) {
  std::string_view rest = op_names;
  for (int skipped = 0; skipped < static_cast<int>(op); ++skipped) rest.remove_prefix(rest.find(',') + 1);
  rest.remove_prefix(rest.find_first_not_of(' '));
  return rest.substr(0, rest.find(','));
}

constexpr bool within(Op op, Op first, Op last) { return op >= first && op <= last; }

struct Node {
  Op op = Op::sequence;
  Type type{};
  std::vector<Node> children{};
  int variable = -1;
  int buffer = -1;
  int number = 0;  ///< A literal, a loop's step, a shuffle's width, or which of two spellings to use.
  Type operand{};
  Lane constant{};

  [[nodiscard]] bool is_statement() const { return op >= Op::sequence; }
};

/// How many elements a buffer has, or each thread has of it.
inline constexpr int buffer_size = 16;

struct Buffer {
  enum class Role : std::uint8_t {
    input,
    output,  ///< Each thread has its own part.
    total,   ///< For atomics that commute, each on its own elements.
    array,
    shared,
  };

  Role role{};
  Type type{};
  Value values{};

  [[nodiscard]] bool is_parameter() const { return role <= Role::total; }
};

struct Program {
  int ctas = 1;
  int threads = 32;
  int parameter = 0;
  std::vector<Buffer> buffers{};
  Node body{};
};

inline Node constant(Type type, int value) {
  return {.op = Op::constant, .type = type, .constant = {value, static_cast<double>(value)}};
}

inline Node converted(Node node, Type type) {
  if (node.type == type) return node;
  Node cast{.op = Op::cast, .type = type, .operand = type};
  cast.children.push_back(std::move(node));
  return cast;
}

}  // namespace fuzz

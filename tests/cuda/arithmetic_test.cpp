// Every operation and conversion, on the device, against a reference that shares no code with the library.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <map>
#include <optional>

#include "devices.hpp"
#include "ir/nodes.hpp"

namespace {

using namespace test::nodes;
using tp::DataType;
using tp::dtype_of;
using tp::detail::Bits;
using tp::detail::Number;
using tp::detail::Signature;
using tp::detail::Wide;
using Real = long double;
using Rows = std::vector<std::array<Bits, 3>>;
static_assert(std::numeric_limits<Real>::digits >= 64, "the reference needs a float that holds every integer");

constexpr Real infinity = std::numeric_limits<Real>::infinity();
constexpr int unrounded = -1;  // In place of a bound, for a value that is only moved.
constexpr DataType u64 = dtype_of<Bits>;
constexpr DataType f64 = dtype_of<double>;
template <class... T>
constexpr std::array types{dtype_of<T>...};
constexpr auto all_types = types<bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, int, unsigned,
                                 std::int64_t, Bits, tp::f8e4m3, tp::f8e5m2, tp::f16, tp::bf16, float, double>;

bool is_e4m3(DataType type) { return type == dtype_of<tp::f8e4m3>; }
int mantissa(DataType type) {
  if (type.bits() == 8) return is_e4m3(type) ? 3 : 2;
  return type.bits() == 16 ? (type == dtype_of<tp::f16> ? 10 : 7) : (type == f32 ? 23 : 52);
}
int bias(DataType type) { return (1 << (type.bits() - mantissa(type) - 2)) - 1; }
Bits top_bit(DataType type) { return Bits{1} << (type.bits() - 1); }
Bits largest_bits(DataType type) { return is_e4m3(type) ? 0x7e : top_bit(type) - (Bits{1} << mantissa(type)) - 1; }

Wide wrapped(DataType type, Wide value) {
  const Wide half = top_bit(type);
  return type.is_signed() ? ((value + half) & (2 * half - 1)) - half : value & (2 * half - 1);
}

Real value_of(DataType type, Bits bits) {
  if (!type.is_float()) return static_cast<Real>(wrapped(type, bits));
  const Real sign = (bits & top_bit(type)) != 0 ? -1 : 1;
  const Bits size = bits & (top_bit(type) - 1);
  if (size > largest_bits(type)) return size == largest_bits(type) + 1 && !is_e4m3(type) ? sign * infinity : NAN;
  const Bits exponent = std::max<Bits>(size >> mantissa(type), 1);
  return sign * std::ldexp(static_cast<Real>(size - ((exponent - 1) << mantissa(type))),
                           static_cast<int>(exponent) - bias(type) - mantissa(type));
}

Real ulp(DataType type, Real x) { return std::ldexp(1.0L, std::max(std::ilogb(x), 1 - bias(type)) - mantissa(type)); }

/// What a cast makes of `x`, if that came from a float.
Real rounded(DataType type, Real x) {
  if (type.is_bool()) return x != 0 ? 1 : 0;
  if (type.is_integer()) {
    const Real low = type.is_signed() ? -static_cast<Real>(top_bit(type)) : 0;
    return std::isnan(x) ? 0 : std::clamp(std::trunc(x), low, low + (2.0L * top_bit(type) - 1)) + 0.0L;
  }
  const Real largest = value_of(type, largest_bits(type));
  const Real near = std::isfinite(x) && x != 0 ? std::rint(x / ulp(type, x)) * ulp(type, x) : x;
  return std::fabs(near) > largest ? std::copysign(type.bits() == 8 ? largest : infinity, x) : near;
}

std::vector<Bits> edges(DataType type) {
  if (type.is_bool()) return {0, 1};
  const Bits top = top_bit(type);
  if (type.is_integer()) {
    const Bits root = Bits{1} << (type.bits() / 2);
    return {0,       1,     2,     3,     7,    type.bits() - 1U, root - 1, root, top - 2, top - 1, top,
            top + 1, ~0ULL, ~1ULL, ~2ULL, ~6ULL};
  }
  const Bits normal = Bits{1} << mantissa(type);
  std::vector<Bits> all{0, 1, normal - 1, normal, largest_bits(type), largest_bits(type) + 1, top - 1};
  for (const double value : {0.3, 0.5, 1.0, 1.5, 2.5, 3.0, 88.0}) all.push_back(tp::detail::convert(value, type));
  for (std::size_t i = all.size(); i-- > 0;) all.push_back(all[i] | top);
  return all;
}

/// One operation. Its reference gives nothing where the operands are the author's fault.
struct Case {
  std::string name;
  std::function<ir::Expr(const Exprs&)> make;
  std::function<std::optional<Real>(Real, Real, Real)> reference;
  int ulps = 0;  ///< CUDA's documented bound for float, which is no less than that for double.
};

/// The bits of `value` in 64.
ir::Expr widened(const ir::Expr& value) {
  const DataType type = value->dtype;
  const DataType bits = type.with_code(tp::TypeCode::unsigned_int);
  return cast(u64.with_lanes(type.lanes()), type.is_float() ? call(bits, ir::Intrinsic::reinterpret, {value}) : value);
}

bool is_right(DataType type, Real got, Real exact, int ulps) {
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) && std::isnan(got);
  if (ulps <= 0 || exact == 0 || std::isinf(exact)) {
    const Real wanted = type.is_float() && ulps != unrounded ? rounded(type, exact) : exact;
    return got == wanted && std::signbit(got) == std::signbit(wanted);
  }
  const Real slack = (ulps + 0.5L) * ulp(type == f64 ? f64 : f32, exact);
  return got >= rounded(type, exact - slack) && got <= rounded(type, exact + slack);
}

/// Runs all the cases in one kernel, on every row of operands.
void check(DataType type, int lanes, const std::vector<Case>& cases, Rows rows) {
  const int batch = 32 * lanes;
  rows.resize((rows.size() + batch - 1) / batch * batch);
  const int count = static_cast<int>(rows.size());
  const int total = count * static_cast<int>(cases.size());
  const auto in = ir::make_buffer("in", type, {num(total * 3)});
  const auto out = ir::make_buffer("out", u64, {num(total)});
  const Var block = var("block");
  const Var thread = var("thread");
  const auto at = [&](int start) {
    const ir::Expr first = add(mul(add(mul(block, num(32)), thread), num(lanes)), num(start));
    return Exprs{lanes == 1 ? first : ramp(first, lanes)};
  };
  std::vector<std::uint8_t> operands(total * 3 * type.bytes());
  std::vector<Real> expected;
  std::vector<DataType> results;
  Stmts stores;
  for (int start = 0; const Case& each : cases) {
    for (int i = 0; i < count * 3; ++i) {
      auto row = rows[i / 3];
      const auto exact = [&] {
        return each.reference(value_of(type, row[0]), value_of(type, row[1]), value_of(type, row[2]));
      };
      if (!exact()) row.fill(1);
      if (i % 3 == 0) expected.push_back(exact().value_or(NAN));
      std::memcpy(&operands[(i % 3 * total + start + i / 3) * type.bytes()], &row.at(i % 3), type.bytes());
    }
    const auto value = each.make({load(in, at(start)), load(in, at(total + start)), load(in, at(2 * total + start))});
    results.push_back(value->dtype.scalar());
    stores.push_back(store(out, at(start), widened(value)));
    start += count;
  }
  std::vector<Bits> got(total);
  test::Data given(operands);
  given.dtype = type;
  const ir::Stmt threads = launch(thread, "threadIdx.x", num(32), seq(stores));
  test::run(function({param(in), param(out)}, launch(block, "blockIdx.x", num(count / batch), threads)), {given, got});
  for (int which = 0; which * count < total; ++which) {
    const auto value = [&](int i) { return value_of(results[which], got[i]); };
    const auto agrees = [&](int i) { return is_right(results[which], value(i), expected[i], cases[which].ulps); };
    int i = which * count;
    while (i + 1 < (which + 1) * count && agrees(i)) ++i;
    CHECK_MESSAGE(agrees(i), cases[which].name, " of ", type.with_lanes(lanes).name(), " at ",
                  value_of(type, rows[i % count][0]), ", ", value_of(type, rows[i % count][1]), " is ", value(i),
                  ", not ", expected[i]);
  }
}

std::optional<Real> on_integers(std::string_view name, DataType type, Wide a, Wide b) {
  const bool divides = name.ends_with("iv") || name.ends_with("Mod");
  const bool shifts = name.starts_with("shift");
  const bool can_overflow = type.is_signed() && type.bits() >= 32 && !shifts;
  if (divides && (b == 0 || (can_overflow && wrapped(type, a / b) != a / b))) return {};
  if (shifts && (b < 0 || b >= type.bits())) return {};
  const Wide divisor = divides ? b : 1;
  const Wide rest = (a % divisor + divisor) % divisor;
  const Wide down = (a - rest) / divisor;
  const Wide power = Wide{1} << (shifts ? b : 0);
  const Wide product = type.is_signed() ? a * b : static_cast<Bits>(a) * static_cast<Bits>(b);
  const Bits own = static_cast<Bits>(a) << (64 - type.bits());
  // clang-format off
  const Wide exact = std::map<std::string_view, Wide>{
      {"Add", a + b}, {"Sub", a - b}, {"Mul", product}, {"Div", a / divisor}, {"Mod", a % divisor}, {"FloorDiv", down},
      {"FloorMod", rest}, {"ceildiv", down + (rest != 0 ? 1 : 0)}, {"bitwise_and", a & b}, {"bitwise_or", a | b},
      {"bitwise_xor", a ^ b}, {"bitwise_not", ~a}, {"shift_left", a * power}, {"shift_right", (a & -power) / power},
      {"popcount", std::popcount(own)}, {"clz", std::min<int>(std::countl_zero(own), type.bits())}}.at(name);
  // clang-format on
  if (can_overflow && wrapped(type, exact) != exact) return {};
  return static_cast<Real>(wrapped(type, exact));
}

/// Skips a NaN, and puts -0 below +0.
Real smaller(Real a, Real b) { return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b); }

// clang-format off
#define ROW(name, ulps, ...) \
  {#name, {{}, {}, [](Real a, [[maybe_unused]] Real b, Real) -> std::optional<Real> { return __VA_ARGS__; }, ulps}}
#define UNARY(name, ulps) ROW(name, ulps, std::name(a))
#define BINARY(name, ulps) ROW(name, ulps, std::name(a, b))
const std::map<std::string_view, Case> on_reals{
    ROW(Add, 0, a + b), ROW(Sub, 0, a - b), ROW(Mul, 0, a * b), ROW(Div, 0, a / b), ROW(Min, 0, smaller(a, b)),
    ROW(Max, 0, -smaller(-a, -b)), ROW(EQ, 0, a == b), ROW(NE, 0, a != b), ROW(LT, 0, a < b), ROW(LE, 0, a <= b),
    ROW(GT, 0, a > b), ROW(GE, 0, a >= b), ROW(And, 0, a != 0 && b != 0), ROW(Or, 0, a != 0 || b != 0),
    UNARY(exp, 2), UNARY(exp2, 2), UNARY(expm1, 1), UNARY(log, 1), UNARY(log2, 1), UNARY(log10, 2), UNARY(log1p, 1),
    ROW(rsqrt, 2, 1 / std::sqrt(a)), UNARY(erf, 2), UNARY(sin, 2), UNARY(cos, 2), UNARY(tan, 4),
    UNARY(asin, 2), UNARY(acos, 2), UNARY(atan, 2), UNARY(sinh, 3), UNARY(cosh, 2), UNARY(tanh, 2), UNARY(asinh, 3),
    UNARY(acosh, 4), UNARY(atanh, 3), UNARY(floor, 0), UNARY(ceil, 0), UNARY(trunc, 0), UNARY(round, 0),
    UNARY(nearbyint, 0), UNARY(fabs, 0), BINARY(pow, 4), BINARY(atan2, 3), BINARY(fmod, 0), BINARY(hypot, 3),
    ROW(sqrt, 0, std::sqrt(static_cast<double>(a))), UNARY(isnan, 0), UNARY(isinf, 0), UNARY(isfinite, 0),
    // No conversion promises to keep the sign of a NaN.
    ROW(copysign, 0, std::isnan(b) ? std::optional<Real>() : std::copysign(a, b))};
// clang-format on

/// Throws if the IR has an operation that has no reference here.
Case with_reference(std::string_view name, DataType type, std::function<ir::Expr(const Exprs&)> build) {
  Case result;
  if (name == "fma") {
    result.reference = [type](double a, double b, double c) -> Real {
      if (type.bits() < 32) return std::fmal(a, b, c);
      return type == f64 ? std::fma(a, b, c) : std::fmaf(a, b, c);
    };
  } else if (type.is_integer() && (!on_reals.contains(name) || test::contains("Add Sub Mul Div", name))) {
    result.reference = [=](Real a, Real b, Real) { return on_integers(name, type, a, b); };
  } else {
    result = on_reals.at(name);
  }
  return {std::string(name), std::move(build), result.reference, result.ulps};
}

std::vector<Case> operations(DataType type) {
  using enum ir::Kind;
  std::vector<Case> cases;
  for (ir::Kind kind = Add; kind <= Or; kind = static_cast<ir::Kind>(static_cast<int>(kind) + 1)) {
    if (kind >= And ? !type.is_bool() : kind < Min && (type.is_bool() || (kind > Div && type.is_float()))) continue;
    cases.push_back(with_reference(name_of(kind), type, [kind](const Exprs& x) { return binary(kind, x[0], x[1]); }));
  }
  for (const auto& row : tp::detail::intrinsic_table) {
    const Signature form = row.signature;
    if (!tp::detail::is_arithmetic(row.id) ||
        !(tp::detail::is_float_math(row.id) ? type.is_float() : type.is_integer()))
      continue;
    const bool unary = form == Signature::float_unary || form == Signature::float_test || form == Signature::int_unary;
    cases.push_back(with_reference(row.name, type, [=](Exprs x) {
      x.resize(unary ? 1 : form == Signature::float_ternary ? 3 : 2);
      return call(form == Signature::float_test ? flag.with_lanes(x[0]->dtype.lanes()) : x[0]->dtype, row.id, x);
    }));
  }
  cases.push_back({"Select",
                   [](const Exprs& x) { return make<ir::Select>(make<ir::Not>(less(x[0], x[1])), x[0], x[2]); },
                   [](Real a, Real b, Real c) { return a < b ? c : a; }, unrounded});
  return cases;
}

std::vector<Case> casts(DataType from) {
  std::vector<Case> cases;
  for (const DataType to : all_types) {
    if (to == from) continue;
    cases.push_back({"to " + to.name(), [to](const Exprs& x) { return cast(to.with_lanes(x[0]->dtype.lanes()), x[0]); },
                     [=](Real a, Real, Real) {
                       return to.is_integer() && !from.is_float() ? static_cast<Real>(wrapped(to, a)) : rounded(to, a);
                     }});
  }
  return cases;
}

/// Powers of two and the ties of each float type, with their neighbours: rounding twice goes wrong just beside a tie.
Rows cast_operands(DataType from) {
  Rows rows;
  for (const Bits bits : edges(from)) rows.push_back({bits});
  for (Bits bits = 0; from.bits() == 8 && !from.is_bool() && bits < 256; ++bits) rows.push_back({bits});
  for (const int power :
       {-150, -149, -134, -127, -25, -17, -15, -10, -7, 0, 7, 8, 15, 16, 30, 31, 32, 62, 63, 64, 127}) {
    for (const int digits : {0, 3, 4, 8, 11, 24}) {
      for (const double factor : {1 + std::ldexp(1, -digits), 1 + std::ldexp(3, -digits), std::ldexp(1, -digits) - 2}) {
        const Bits tie = tp::detail::convert(std::ldexp(factor, power), from);
        if (from.bits() > 8) rows.insert(rows.end(), {{tie - 1}, {tie}, {tie + 1}});
      }
    }
  }
  return rows;
}

}  // namespace

DEVICE_TEST("every operator and math function is right at the edges of every type, in scalars and vectors") {
  for (const DataType type : all_types) {
    const std::vector<Bits> values = edges(type);
    Rows rows;
    for (const Bits a : values) {
      for (const Bits b : values) rows.push_back({a, b, values[rows.size() * 5 % 29 % values.size()]});
    }
    for (const int lanes : {1, 2}) check(type, lanes, operations(type), rows);
  }
}

DEVICE_TEST("an fma of small floats rounds once") {
  const auto fused = tp::kernel("fused", [](const tp::Buffer<tp::bf16, 2>& x) {
    // 7 * 37 lies halfway between 258 and 260, and 3 * 87 between 260 and 262.
    x(0) = tp::fma(tp::Expr<tp::bf16>(7), 37, x(0));
    x(1) = tp::fma(tp::Expr<tp::bf16>(3), 87, x(1));
  });
  std::vector x{tp::bf16(-1e-30), tp::bf16(1e-6)};
  test::run(fused, {x});
  CHECK(x == std::vector{tp::bf16(258), tp::bf16(262)});
}

DEVICE_TEST("every cast wraps, saturates or rounds once, in scalars and vectors") {
  for (const DataType from : all_types) {
    for (const int lanes : {1, 4}) check(from, lanes, casts(from), cast_operands(from));
  }
}

DEVICE_TEST("a vector of 2 to 64 lanes casts to every type") {
  // Each width meets two source types or more, so that no target is left out for being the source.
  constexpr std::array widths{2, 3, 8, 16, 32, 64};
  for (std::size_t i = 0; const DataType from : all_types)
    check(from, widths.at(i++ % widths.size()), casts(from), cast_operands(from));
}

DEVICE_TEST("every f16 and bf16 converts to a float and to the other small floats") {
  Rows rows;
  for (Bits bits = 0; bits < 65536; ++bits) rows.push_back({bits});
  for (const DataType from : types<tp::f16, tp::bf16>) {
    const std::vector<Case> all = casts(from);
    check(from, 4, {all.end() - 5, all.end() - 1}, rows);
  }
}

DEVICE_TEST("constants arrive bit for bit") {
  // The first is read wrongly by way of a double. The others are NaNs with payloads, two of them signalling.
  std::vector<Number> constants{7.038531e-26f, {f32, 0xffc12345}, {f32, 0x7f800001}, {f64, 0x7ff0000000000001}};
  for (const DataType type : all_types) {
    for (const Bits bits : edges(type)) constants.emplace_back(type, tp::detail::from_memory(type, bits));
  }
  std::vector<Bits> got(constants.size());
  const auto out = ir::make_buffer("out", u64, {num(static_cast<int>(got.size()))});
  Stmts stmts;
  for (int i = 0; const Number constant : constants) {
    // A variable in memory hides the constant from the folder.
    const auto held = ir::make_buffer("held", constant.dtype, {num(1)}, "local");
    stmts.insert(stmts.end(), {make<ir::Allocate>(held), store(held, {num(0)}, num(constant)),
                               store(out, {num(i++)}, widened(load(held, {num(0)})))});
  }
  test::run(function({param(out)}, seq(stmts)), {got});
  for (std::size_t i = 0; i < got.size(); ++i) CHECK_MESSAGE(got[i] == constants[i].bits, constants[i].dtype.name());
}

DEVICE_TEST("a NaN that is stored as a float keeps its bits") {
  const auto fill = tp::kernel("fill", [](const tp::Buffer<float, 2>& out) {
    out(0) = std::bit_cast<float>(0x7f800001U);
    out(1) = std::bit_cast<float>(0xffc12345U);
  });
  std::vector<float> got(2);
  test::run(fill, {got});
  CHECK((Number(got[0]).bits == 0x7f800001 && Number(got[1]).bits == 0xffc12345));
}

DEVICE_TEST("a cast saturates even where the CUDA compiler can see its operand") {
  const auto known = tp::kernel("known", [](const tp::Buffer<std::int64_t, 12>& out) {
    for (int i = 0; const float value : {NAN, 1e30f, -1e30f}) {
      const auto x = tp::local(value);
      out(i++) = tp::cast<std::int8_t>(x);
      out(i++) = tp::cast<int>(x);
      out(i++) = tp::cast<unsigned>(x);
      out(i++) = tp::cast<std::int64_t>(x);
    }
  });
  std::vector<std::int64_t> got(12);
  test::run(known, {got});
  CHECK(got == decltype(got){0, 0, 0, 0, 127, INT32_MAX, UINT32_MAX, INT64_MAX, -128, INT32_MIN, 0, INT64_MIN});
}

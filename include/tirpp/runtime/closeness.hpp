// Comparing results with the expected ones, element by element.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/detail/runtime/array.hpp"

namespace tirpp {

/// An element may be off by `absolute + relative * |expected|`. What is not given comes from the type of the actual
/// elements, and is zero for integers.
struct Tolerance {
  std::optional<double> relative{};  ///< The allowed error, as a share of the expected value.
  std::optional<double> absolute{};  ///< The error that is allowed on top of that.
};

namespace detail {

/// Whether a check holds, and what is printed of it.
struct [[nodiscard]] Verdict {
  bool holds = false;
  std::string text;

  explicit operator bool() const { return holds; }
};

/// Scalars on the host, in row-major order.
struct Elements {
  DataType dtype;
  std::vector<std::int64_t> shape;
  bool is_tensor = false;
  std::vector<std::byte> bytes{};

  /// A copy of an array. The lanes of vectors are one more dimension.
  static Elements of(const Array& array) {
    Elements all{array.dtype.scalar(), array.shape, true, std::vector<std::byte>(array.size * array.dtype.bytes())};
    if (array.dtype.is_vector()) all.shape.push_back(array.dtype.lanes());
    array.read(all.bytes.data());
    return all;
  }

  [[nodiscard]] std::size_t size() const { return bytes.size() / dtype.bytes(); }

  Number operator[](std::size_t index) const {
    Bits raw = 0;
    std::memcpy(&raw, &bytes[index * dtype.bytes()], dtype.bytes());
    return {dtype, from_memory(dtype, raw)};
  }

  /// "[2, 5]".
  [[nodiscard]] std::string place(std::size_t flat) const {
    std::vector<std::int64_t> index(shape.size());
    auto rest = static_cast<std::int64_t>(flat);
    for (std::size_t d = shape.size(); d-- > 0; rest /= shape[d]) index[d] = rest % shape[d];
    return concat('[', join(index), ']');
  }
};

/// A long double holds every 64-bit integer.
inline long double exact_value(Number value) {
  if (value.dtype.is_float()) return float_value(value.dtype, value.bits);
  return value.dtype.is_signed() ? static_cast<long double>(value.integer()) : static_cast<long double>(value.bits);
}

inline double usual_relative_tolerance(DataType dtype) {
  if (!dtype.is_float()) return 0;
  return dtype.bits() == 64 ? 1e-12 : dtype.bits() == 32 ? 1e-5 : std::ldexp(1.0, -format_of(dtype).mantissa_bits);
}

/// A NaN is close to nothing, and an infinity only to itself. The tuner allows more: a NaN where one is expected, and
/// `absolute_at(expected)` for an absolute tolerance that is not given.
inline Verdict closeness(const Elements& actual, const Elements& expected, Tolerance tolerance,
                         const std::function<double(long double)>& absolute_at = nullptr) {
  const std::size_t size = actual.size();
  if (size != expected.size() || (actual.is_tensor && expected.is_tensor && actual.shape != expected.shape))
    return {false, concat("the shape is (", join(actual.shape), "), but (", join(expected.shape), ") is expected")};
  const DataType dtype = actual.dtype;
  const double usual = usual_relative_tolerance(dtype);
  const double relative = tolerance.relative.value_or(usual);
  const double least = dtype.is_float() && dtype.bits() < 32 ? std::max(1e-5, decode(format_of(dtype), 1)) : usual;
  const auto absolute = [&](long double wanted) {
    return tolerance.absolute ? *tolerance.absolute : absolute_at ? absolute_at(wanted) : least;
  };

  std::size_t wrong = 0;
  std::size_t worst = 0;
  long double most = -1;
  for (std::size_t i = 0; i < size; ++i) {
    const long double found = exact_value(actual[i]);
    const long double wanted = exact_value(expected[i]);
    if (found == wanted || (absolute_at && std::isnan(found) && std::isnan(wanted))) continue;
    const long double error = std::abs(found - wanted);
    const long double allowed = absolute(wanted) + relative * std::abs(wanted);
    if (std::isfinite(error) && error <= allowed) continue;
    ++wrong;
    const long double excess = !std::isfinite(error) ? std::numeric_limits<long double>::infinity()
                               : allowed > 0         ? error / allowed
                                                     : error;
    if (excess > most) worst = i;
    most = std::max(most, excess);
  }
  if (wrong == 0) return {true, concat("all ", size, " elements are close")};
  return {false,
          concat(wrong, " of ", size, " elements are not close; the worst is ",
                 (actual.is_tensor ? actual : expected).place(worst), ", which is ", to_string(actual[worst]),
                 " where ", to_string(expected[worst]), " is expected, within ",
                 to_string(absolute(exact_value(expected[worst]))), " + ", to_string(relative), " * |expected|")};
}

}  // namespace detail
}  // namespace tirpp

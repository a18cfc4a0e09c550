// TVM's spellings of the data types.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>

#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/data_type.hpp"

namespace tirpp {
namespace detail {

/// By code. Code 5 is DLPack's complex, which TIR lacks.
inline constexpr std::array<std::string_view, 18> type_stems{"int",
                                                             "uint",
                                                             "float",
                                                             "handle",
                                                             "bfloat",
                                                             "",
                                                             "bool",
                                                             "float8_e3m4",
                                                             "float8_e4m3",
                                                             "float8_e4m3b11fnuz",
                                                             "float8_e4m3fn",
                                                             "float8_e4m3fnuz",
                                                             "float8_e5m2",
                                                             "float8_e5m2fnuz",
                                                             "float8_e8m0fnu",
                                                             "float6_e2m3fn",
                                                             "float6_e3m2fn",
                                                             "float4_e2m1fn"};

/// The width that a stem has with no number after it.
constexpr int default_bits(TypeCode code) {
  return fixed_bits(code) != 0 ? fixed_bits(code) : code == TypeCode::handle ? 64 : 32;
}

}  // namespace detail

TIRPP_INLINE void DataType::refuse(const char* what, int count) {
  throw BuildError({}, detail::concat(what, " cannot be ", count));
}

TIRPP_INLINE void DataType::refuse(const char* why) const { throw BuildError({}, detail::concat(name(), ' ', why)); }

TIRPP_INLINE std::string DataType::name() const {
  if (is_void()) return "void";
  const auto index = static_cast<std::size_t>(dl_code);
  std::string text(index < detail::type_stems.size() ? detail::type_stems[index] : "");
  if (text.empty()) text = detail::concat("code", index, '_');
  const bool always_sized = dl_code <= TypeCode::bfloat && !is_handle();
  if (always_sized || bits() != detail::default_bits(dl_code)) detail::append(text, bits());
  if (is_scalable_vector()) return detail::concat(text, "xvscalex", vscale_factor());
  return is_vector() ? detail::concat(text, 'x', lanes()) : text;
}

TIRPP_INLINE DataType DataType::parse(std::string_view text, Span span) {
  std::string_view rest = detail::trim(text);
  if (rest.empty() || rest == "void") return {};
  const auto skip = [&](std::string_view prefix) {
    const bool found = rest.starts_with(prefix);
    if (found) rest.remove_prefix(prefix.size());
    return found;
  };
  const auto number = [&](int otherwise) {
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), otherwise);
    if (error == std::errc{}) rest.remove_prefix(end - rest.data());
    return otherwise;
  };
  const auto* stem = detail::ranges::min_element(detail::type_stems, {}, [&](std::string_view each) {
    return rest.size() - (rest.starts_with(each) ? each.size() : 0);
  });
  const auto code = static_cast<TypeCode>(stem - detail::type_stems.data());
  const bool known = skip(*stem);
  // These stems hold their width already.
  const int bits = code > TypeCode::boolean ? detail::fixed_bits(code) : number(detail::default_bits(code));
  const bool is_scalable = skip("xvscalex");
  const int count = is_scalable || skip("x") || (code == TypeCode::float4_e2m1fn && skip("_x")) ? number(0) : 1;
  const int only = detail::fixed_bits(code);
  const bool has_width = only != 0                    ? bits == only
                         : code == TypeCode::floating ? bits == 16 || bits == 32 || bits == 64
                                                      : bits >= 1 && bits <= 64;
  if (!known || !rest.empty() || !has_width || count < (is_scalable ? 2 : 1) || count > max_count) {
    throw BuildError(span, detail::concat('"', text.substr(0, 64),
                                          R"(" is not a data type: write one as "float32", "int8x4" or "bool")"));
  }
  return is_scalable ? scalable(of(code, bits), count) : of(code, bits, count);
}

}  // namespace tirpp

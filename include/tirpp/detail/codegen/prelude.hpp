// The types and helper functions that a kernel's source starts with. It has only those that it uses, and no header.
#pragma once

#include <string>
#include <string_view>

#include "tirpp/detail/codegen/syntax.hpp"
#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/support/target.hpp"

namespace tirpp::detail::cuda {

class Prelude {
 public:
  explicit Prelude(Target for_target) : target(for_target) {}

  /// The name of a type, which is defined from here on.
  std::string type(DataType dtype) {
    std::string scalar = scalar_name(dtype);
    if (is_small_float(dtype) && defined_.insert(scalar).second) define_small_float(dtype, scalar);
    if (!dtype.is_vector()) return scalar;
    if (defined_.insert("Vec").second) {
      types_ += R"(template <class T, int N, int Size = sizeof(T) * N>
struct alignas(Size % 16 == 0 ? 16 : Size & -Size) Vec {
  T lane[N];
};

)";
    }
    return concat("Vec<", scalar, ", ", dtype.lanes(), '>');
  }

  /// The same for the result type of a bit cast, which NVRTC 12.3 does not instantiate before it takes its size.
  std::string complete_type(DataType dtype) {
    std::string name = type(dtype);
    if (dtype.is_vector() && defined_.insert(name).second) types_ += concat("template struct ", name, ";\n\n");
    return name;
  }

  /// The full name of the helper `name(parameters)`, which is defined from here on. The lines of `body` are indented.
  std::string function(std::string_view result, std::string_view name, std::string_view parameters,
                       std::string_view body) {
    const std::string head = concat(result, ' ', name, '(', parameters, ')');
    if (defined_.insert(head).second) functions_ += concat("__device__ __forceinline__ ", head, " {\n", body, "\n}\n");
    return concat("tp::", name);
  }

  /// The type of a parameter that is a `CUtensorMap`.
  std::string tensor_map_type() {
    if (defined_.insert("TensorMap").second) functions_ += "struct alignas(64) TensorMap {\n  char opaque[128];\n};\n";
    return "tp::TensorMap";
  }

  /// The author's own source, once however often it is given.
  void add_source(const std::string& source) {
    if (defined_.insert("source " + source).second) sources_ += source + "\n\n";
  }

  [[nodiscard]] std::string text() const {
    return concat(types_, functions_.empty() ? "" : concat("namespace tp {\n", functions_, "}  // namespace tp\n\n"),
                  sources_);
  }

  const Target target;

 private:
  void define_small_float(DataType dtype, const std::string& name) {
    const char* storage = dtype.bits() == 8 ? "unsigned char" : "unsigned short";
    types_ += concat("struct ", name, " {\n  ", storage, " bits;\n  ", name, "() = default;\n", "  __device__ static ",
                     name, " from_bits(", storage, " bits) { return __builtin_bit_cast(", name, ", bits); }\n",
                     "  __device__ explicit ", name, "(float x) {\n", from_float(dtype), "\n  }\n",
                     "  __device__ explicit operator float() const {\n", to_float(dtype), "\n  }\n};\n\n");
  }

  [[nodiscard]] std::string from_float(DataType dtype) const {
    if (dtype.bits() == 16) {
      if (dtype.code() != TypeCode::bfloat || target.has(Feature::bfloat16)) {
        return concat("    asm(\"cvt.rn.", scalar_name(dtype), R"(.f32 %0, %1;" : "=h"(bits) : "f"(x));)");
      }
      return "    const unsigned wide = __float_as_uint(x);\n"
             "    bits = x != x ? 0x7fff : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;";
    }
    if (target.has(Feature::fp8)) {
      return concat("    unsigned short pair;\n    asm(\"cvt.rn.satfinite.", scalar_name(dtype).substr(2),
                    R"(x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));)", "\n    bits = pair;");
    }
    // Below the smallest normal number the code is a count of steps. Above it, the mantissa is rounded in place.
    const FloatFormat format = format_of(dtype);
    const int dropped = 23 - format.mantissa_bits;
    const auto real = [](double value) { return literal(static_cast<float>(value)); };
    return concat("    const float size = fminf(fabsf(x), ", real(decode(format, format.largest())), ");\n",
                  "    const unsigned wide = __float_as_uint(size) - (", 127 - format.bias(), "u << 23);\n",
                  "    const unsigned code = size < ", real(decode(format, Bits{1} << format.mantissa_bits)),
                  " ? __float2uint_rn(size * ", real(1 / decode(format, 1)), ") : (wide + ",
                  hex((Bits{1} << (dropped - 1)) - 1), " + ((wide >> ", dropped, ") & 1)) >> ", dropped, ";\n",
                  "    bits = x != x ? 0x7f : code | ((__float_as_uint(x) >> 24) & 0x80);");
  }

  [[nodiscard]] std::string to_float(DataType dtype) const {
    if (dtype.code() == TypeCode::bfloat) return "    return __uint_as_float((unsigned)bits << 16);";
    // Both fp8 types are a shifted f16, e4m3 with another bias.
    std::string half = "bits";
    std::string result = "x";
    if (dtype.code() == TypeCode::float8_e5m2) half = "(unsigned short)(bits << 8)";
    if (dtype.code() == TypeCode::float8_e4m3fn) {
      if (target.has(Feature::fp8)) {
        return "    float x;\n"
               R"(    asm("{ .reg .b32 pair; .reg .b16 low, high; cvt.rn.f16x2.e4m3x2 pair, %1; mov.b32 {low, high}, pair; )"
               R"(cvt.f32.f16 %0, low; }" : "=f"(x) : "h"((unsigned short)bits));)"
               "\n    return x;";
      }
      half = "(unsigned short)((bits & 0x7f) == 0x7f ? 0x7fff : ((bits & 0x80) << 8) | ((bits & 0x7f) << 7))";
      result = "x * 256.0f";
    }
    return concat("    float x;\n", R"(    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"()", half, "));\n    return ",
                  result, ';');
  }

  HashSet<std::string> defined_;
  std::string types_;
  std::string functions_;
  std::string sources_;
};

}  // namespace tirpp::detail::cuda

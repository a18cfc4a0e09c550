// Operations on two small floats at once: f16x2, bf16x2, e4m3x2 and e5m2x2.
//
// The IR computes a small float in float and rounds the result. For a sum, a difference or a product, a float has so
// many more bits that this equals rounding once, as these instructions do. `.rn` keeps the assembler from fusing them.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/codegen/prelude.hpp"
#include "tirpp/ir/expr.hpp"

namespace tirpp::detail::cuda {

/// The PTX for a pair, whose result is `%0`. A pair of floats is two operands, the low one last.
struct PackedForm {
  Operation operation;
  DataType from;
  DataType to;
  Feature feature;
  std::string_view name;
  std::string_view ptx;
};

/// The first that the target has is taken. Before sm_90 bf16 has only an fma, with which 1, -1 and -0 change nothing.
// clang-format off
inline constexpr std::array packed_forms{
#define TIRPP_ROW(operation, from, to, feature, name, ptx) \
  PackedForm{ir::operation, dtype_of<from>, dtype_of<to>, Feature::feature, name, ptx}
  TIRPP_ROW(Kind::Add, f16, f16, base, "add_f16x2", "add.rn.f16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Sub, f16, f16, base, "sub_f16x2", "sub.rn.f16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Mul, f16, f16, base, "mul_f16x2", "mul.rn.f16x2 %0, %1, %2;"),
  TIRPP_ROW(Intrinsic::fma, f16, f16, base, "fma_f16x2", "fma.rn.f16x2 %0, %1, %2, %3;"),
  TIRPP_ROW(Kind::Min, f16, f16, packed_min_max, "min_f16x2", "min.f16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Max, f16, f16, packed_min_max, "max_f16x2", "max.f16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Add, bf16, bf16, bf16_arithmetic, "add_bf16x2", "add.rn.bf16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Sub, bf16, bf16, bf16_arithmetic, "sub_bf16x2", "sub.rn.bf16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Mul, bf16, bf16, bf16_arithmetic, "mul_bf16x2", "mul.rn.bf16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Add, bf16, bf16, bfloat16, "add_bf16x2", "{ .reg .b32 k; mov.b32 k, 0x3f803f80; fma.rn.bf16x2 %0, %2, k, %1; }"),
  TIRPP_ROW(Kind::Sub, bf16, bf16, bfloat16, "sub_bf16x2", "{ .reg .b32 k; mov.b32 k, 0xbf80bf80; fma.rn.bf16x2 %0, %2, k, %1; }"),
  TIRPP_ROW(Kind::Mul, bf16, bf16, bfloat16, "mul_bf16x2", "{ .reg .b32 k; mov.b32 k, 0x80008000; fma.rn.bf16x2 %0, %1, %2, k; }"),
  TIRPP_ROW(Intrinsic::fma, bf16, bf16, bfloat16, "fma_bf16x2", "fma.rn.bf16x2 %0, %1, %2, %3;"),
  TIRPP_ROW(Kind::Min, bf16, bf16, packed_min_max, "min_bf16x2", "min.bf16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Max, bf16, bf16, packed_min_max, "max_bf16x2", "max.bf16x2 %0, %1, %2;"),
  TIRPP_ROW(Kind::Cast, float, f16, packed_cvt, "pack_f16", "cvt.rn.f16x2.f32 %0, %1, %2;"),
  TIRPP_ROW(Kind::Cast, float, bf16, packed_cvt, "pack_bf16", "cvt.rn.bf16x2.f32 %0, %1, %2;"),
  TIRPP_ROW(Kind::Cast, float, f8e4m3, fp8, "pack_e4m3", "cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;"),
  TIRPP_ROW(Kind::Cast, float, f8e5m2, fp8, "pack_e5m2", "cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;"),
  TIRPP_ROW(Kind::Cast, f16, f8e4m3, fp8, "narrow_e4m3x2", "cvt.rn.satfinite.e4m3x2.f16x2 %0, %1;"),
  TIRPP_ROW(Kind::Cast, f16, f8e5m2, fp8, "narrow_e5m2x2", "cvt.rn.satfinite.e5m2x2.f16x2 %0, %1;"),
  TIRPP_ROW(Kind::Cast, f8e4m3, f16, fp8, "widen_e4m3x2", "cvt.rn.f16x2.e4m3x2 %0, %1;"),
  TIRPP_ROW(Kind::Cast, f8e5m2, f16, fp8, "widen_e5m2x2", "cvt.rn.f16x2.e5m2x2 %0, %1;"),
#undef TIRPP_ROW
};
// clang-format on

/// The unsigned integers that hold the lanes of a vector of small floats, two in each.
constexpr DataType pairs_of(DataType vector) { return DataType::uint_(2 * vector.bits(), vector.lanes() / 2); }

/// Those of a `Binary`, a `Cast` or a `Call`.
inline std::vector<ir::Expr> packed_operands(const ir::Expr& expr) {
  if (const auto* binary = expr.as<ir::Binary>()) return {binary->a, binary->b};
  if (const auto* cast = expr.as<ir::Cast>()) return {cast->value};
  return expr.as<ir::Call>()->args;
}

/// Null unless the target computes `expr` by pairs.
inline const PackedForm* packed_form(const ir::Expr& expr, Target target) {
  if (!is_small_float(expr->dtype) || expr->dtype.lanes() % 2 != 0) return nullptr;
  const auto* called = expr.as<ir::Call>();
  for (const PackedForm& form : packed_forms) {
    if (form.operation.kind == expr->kind && (called == nullptr || form.operation.intrinsic == called->op) &&
        expr->dtype.has_element(form.to) && target.has(form.feature) &&
        packed_operands(expr)[0]->dtype.has_element(form.from))
      return &form;
  }
  return nullptr;
}

/// The name of the helper that takes `count` pairs, or two floats, and gives a pair.
inline std::string packed_function(Prelude& prelude, const PackedForm& form, int count) {
  const auto type = [](DataType element) { return scalar_name(pairs_of(element.with_lanes(2))); };
  const auto constraint = [](DataType element) { return element.bits() == 8 ? 'h' : 'r'; };
  std::vector<std::string> parameters{"float low", "float high"};
  std::vector<std::string> inputs{R"("f"(high))", R"("f"(low))"};
  if (is_small_float(form.from)) {
    parameters.clear();
    inputs.clear();
    for (const char name : std::string_view("abc").substr(0, count)) {
      parameters.push_back(concat(type(form.from), ' ', name));
      inputs.push_back(concat('"', constraint(form.from), "\"(", name, ')'));
    }
  }
  return prelude.function(type(form.to), form.name, join(parameters),
                          concat("  ", type(form.to), " word;\n  asm(\"", form.ptx, R"(" : "=)", constraint(form.to),
                                 "\"(word) : ", join(inputs), ");\n  return word;"));
}

}  // namespace tirpp::detail::cuda

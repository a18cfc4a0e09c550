// `print`, inline PTX and device functions, as the calls that TVMScript has for CUDA.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/ir/print_format.hpp"
#include "tirpp/detail/script/expr.hpp"

namespace tirpp::detail {

/// Each lane of `value`.
inline std::vector<ir::Expr> script_lanes(const ir::Expr& value) {
  if (!value || !value->dtype.is_fixed_vector()) return {value};
  std::vector<ir::Expr> lanes(value->dtype.lanes());
  for (int lane = 0; ir::Expr & one : lanes)
    one = ir::make<ir::Shuffle>(std::vector{value}, std::vector<ir::Expr>{ir::constant(lane++)});
  return lanes;
}

/// What holds a scalar in an `asm` operand: its C++ type, the stem of that type's CUDA vectors, and its constraint.
struct PtxRegister {
  std::string_view type;
  std::string_view stem;
  char constraint;
};

inline PtxRegister ptx_register(DataType dtype) {
  if (dtype.is_handle()) return {"const void*", "", 'l'};
  if (dtype.bits() <= 16)
    return dtype.is_signed() ? PtxRegister{"short", "", 'h'} : PtxRegister{"unsigned short", "", 'h'};
  if (dtype.is_float())
    return dtype.bits() == 32 ? PtxRegister{"float", "float", 'f'} : PtxRegister{"double", "double", 'd'};
  if (dtype.bits() == 32)
    return dtype.is_signed() ? PtxRegister{"int", "int", 'r'} : PtxRegister{"unsigned", "uint", 'r'};
  return dtype.is_signed() ? PtxRegister{"long long", "longlong", 'l'}
                           : PtxRegister{"unsigned long long", "ulonglong", 'l'};
}

/// Whether the result of some inline PTX has a type that CUDA and TVM both name.
inline bool has_ptx_wrapper(const ir::Call& call) {
  return !call.dtype.is_vector() || (call.dtype.dl_lanes <= 4 && !ptx_register(call.dtype).stem.empty());
}

inline void ExprScript::device_call(std::string_view name, const std::vector<ir::Expr>& args, std::string_view source,
                                    DataType result) {
  put("T.cuda.func_call(", python_string(name), args.empty() ? "" : ", ", args,
      ", source_code=", python_string(source));
  if (!result.is_void()) put(", return_type=", result);
  put(')');
}

/// TVM has a table of instructions and no free text, so the `asm` goes into a device function of its own.
inline void ExprScript::inline_ptx(const ir::Call& call) {
  const auto is_half = [](DataType dtype) { return dtype.is_float() && dtype.bits() == 16; };
  std::vector<ir::Expr> args;
  std::string parameters;
  std::string inputs;
  for (std::size_t i = 1; i < call.args.size(); ++i) {
    for (const ir::Expr& lane : script_lanes(call.args[i])) {
      const PtxRegister held = ptx_register(type(lane));
      const char* comma = args.empty() ? "" : ", ";
      parameters += concat(comma, held.type, " a", args.size());
      inputs += concat(comma, '"', held.constraint, "\"(a", args.size(), ')');
      args.push_back(is_half(type(lane))
                         ? ir::make<ir::Call>(DataType::uint_(16), ir::Intrinsic::reinterpret, std::vector{lane})
                         : lane);
    }
  }
  const DataType dtype = call.dtype;
  const PtxRegister held = ptx_register(dtype);
  const std::string result = dtype.is_void()     ? "void"
                             : dtype.is_vector() ? concat(held.stem, dtype.lanes())
                                                 : std::string(held.type);
  std::string outputs;
  for (int lane = 0; lane < dtype.lanes(); ++lane) {
    outputs += concat(lane > 0 ? ", \"=" : "\"=", held.constraint, "\"(r",
                      dtype.is_vector() ? concat('.', "xyzw"[lane]) : "", ')');
  }
  const std::string code = string_literal(call.args[0].as<ir::StringImm>()->value);
  const std::string statement = concat("asm volatile(", code, " : ", outputs, " : ", inputs, " : \"memory\");");
  const std::string name = names_.fresh("tirpp_ptx");
  if (is_half(dtype)) put("T.reinterpret(", dtype, ", ");
  device_call(name, args,
              concat("__device__ ", result, ' ', name, '(', parameters, ") { ",
                     dtype.is_void() ? statement : concat(result, " r; ", statement, " return r;"), " }"),
              is_half(dtype) ? DataType::uint_(16) : dtype);
  if (is_half(dtype)) put(')');
}

/// The line that both back ends print, as a format and its arguments. TVM passes no strings, so a bool is a digit.
inline void ExprScript::print_line(const ir::Call& call) {
  std::vector<ir::Expr> args;
  const std::string format = printed_line(call, printf_text, [&](const ir::Expr& item, int lane) {
    const ir::Expr value = script_lanes(item)[lane];
    const DataType passed = printf_type(type(value));
    args.push_back(passed == type(value) || !value ? value : ir::make<ir::Cast>(passed, value));
    return printf_conversion(type(value));
  });
  put("T.cuda.printf(", python_string(format), args.empty() ? "" : ", ", args, ')');
}

}  // namespace tirpp::detail

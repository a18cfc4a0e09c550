// Calls that have an effect, as CUDA C++ statements.
#pragma once

#include <string>
#include <vector>

#include "tirpp/detail/codegen/atomic_code.hpp"
#include "tirpp/detail/codegen/emit_expr.hpp"
#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/ir/print_format.hpp"
#include "tirpp/detail/support/items.hpp"

namespace tirpp::detail::cuda {

class EffectEmitter : protected ExprEmitter {
 protected:
  using ExprEmitter::ExprEmitter;

  /// `result`, which may be null, gets the call's value.
  void effect(const ir::Call& node, const ir::Var* result) {
    switch (row_of(node.op).signature) {
      case Signature::alias: return;
      case Signature::barrier: return line("__syncthreads();");
      case Signature::warp_barrier: return line(call("__syncwarp", whole(node.args[0])), ';');
      case Signature::fence: return line(fence_code(memory_order_of(node), memory_scope_of(node)));
      case Signature::prefetch:
        return line(R"(asm volatile("prefetch.L2 [%0];" :: "l"()", argument(node.args[0]), "));");
      case Signature::print: return print(node);
      case Signature::shuffle: return shuffle(node, result);
      case Signature::vote: return call_with(node, result, "__ballot_sync", 0, 2);
      case Signature::external:
        return node.op == ir::Intrinsic::inline_ptx ? inline_ptx(node, result) : device_function(node, result);
      default: return atomic(node, result);
    }
  }

  std::string argument(const ir::Expr& expr) {
    const ir::BufferLoad* target = addressed(expr);
    return target != nullptr ? concat('&', element(*target->buffer, target->indices)) : concat(whole(expr));
  }

 private:
  static const std::string& text_of(const ir::Expr& expr) { return expr.as<ir::StringImm>()->value; }

  /// Calls `function` with the arguments from `first` to before `last`.
  void call_with(const ir::Call& node, const ir::Var* result, const std::string& function, std::size_t first,
                 std::size_t last) {
    const std::string arguments =
        join(ArrayView(node.args).subspan(first, last - first), [&](const ir::Expr& each) { return argument(each); });
    line(result != nullptr ? concat("const ", prelude_.type(node.dtype), ' ', define(*result), " = ") : "",
         call(function, arguments), ';');
  }

  void atomic(const ir::Call& node, const ir::Var* result) {
    const ir::BufferLoad& target = *addressed(node.args[0]);
    const AtomicCode code{prelude_,
                          node.op,
                          target.dtype,
                          ir::name_of(target.buffer->scope().id()),
                          memory_order_of(node),
                          memory_scope_of(node)};
    call_with(node, result, code.function(), 0, node.args.size() - 2);
  }

  void device_function(const ir::Call& node, const ir::Var* result) {
    prelude_.add_source(text_of(node.args[1]));
    // The source may name the type of a result that is dropped. A variable of the kernel may have the function's name.
    if (!node.dtype.is_void()) prelude_.type(node.dtype);
    call_with(node, result, "::" + text_of(node.args[0]), 2, node.args.size());
  }

  /// Each lane of `value` as an operand of an `asm`.
  static void add_operands(const Text& value, DataType dtype, const char* mode, std::vector<std::string>& operands) {
    const char* constraint = dtype.bits() == 16   ? "h"
                             : dtype.is_float()   ? (dtype.bits() == 32 ? "f" : "d")
                             : dtype.bits() == 32 ? "r"
                                                  : "l";
    for (int i = 0; i < dtype.lanes(); ++i) {
      operands.push_back(concat('"', mode, constraint, "\"(", value, dtype.is_vector() ? concat(".lane[", i, ']') : "",
                                is_small_float(dtype) ? ".bits)" : ")"));
    }
  }

  void inline_ptx(const ir::Call& node, const ir::Var* result) {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    for (const ir::Expr& each : ArrayView(node.args).subspan(1)) {
      add_operands(addressed(each) != nullptr ? Text{argument(each)} : variable(each), each->dtype, "", inputs);
    }
    if (!node.dtype.is_void()) {
      const std::string name = result != nullptr ? define(*result) : table_.fresh("unused");
      line(prelude_.type(node.dtype), ' ', name, ';');
      add_operands({name}, node.dtype, "=", outputs);
    }
    line("asm volatile(", string_literal(text_of(node.args[0])), " : ", join(outputs), " : ", join(inputs),
         " : \"memory\");");
  }

  void print(const ir::Call& node) {
    std::string arguments;
    const std::string format = printed_line(node, printf_text, [&](const ir::Expr& value, int which) {
      const DataType dtype = value->dtype.scalar();
      const Text number = lane(value, {concat(which)});
      arguments += concat(", ", dtype.is_bool() ? conditional(number, {"\"true\""}, {"\"false\""})
                                                : scalars_.convert(number, dtype, printf_type(dtype)));
      return dtype.is_bool() ? "%s" : printf_conversion(dtype);
    });
    line("::printf(", string_literal(format), arguments, ");");
  }

  /// A shuffle moves 32 or 64 bits, so a narrower value travels in an unsigned.
  void shuffle(const ir::Call& node, const ir::Var* result) {
    const DataType dtype = node.dtype.scalar();
    const DataType bits = is_small_float(dtype) ? unsigned_like(dtype) : dtype;
    const DataType carrier = dtype.bits() < 32 ? dtype_of<unsigned> : dtype;
    const Text mask = whole(node.args[0]);
    Text value = lane(node.args[1], lane_);
    const Text source = whole(node.args[2]);
    if (bits != dtype) value = scalars_.reinterpret(value, bits);
    const std::string function =
        node.op == ir::Intrinsic::shfl_idx ? "__shfl_sync" : concat("__", row_of(node.op).name, "_sync");
    const std::string width = is_integer(node.args[3], warp_size) ? "" : concat(", ", whole(node.args[3]));
    value = scalars_.convert(call(function, mask, scalars_.convert(value, bits, carrier), concat(source, width)),
                             carrier, bits);
    if (bits != dtype) value = scalars_.reinterpret(value, dtype);
    const std::string variable = result != nullptr ? define(*result) : table_.fresh("unused");
    if (!node.dtype.is_vector()) return line("const ", prelude_.type(dtype), ' ', variable, " = ", value, ';');
    line(prelude_.type(node.dtype), ' ', variable, ';');
    each_lane(node.dtype.lanes(), variable, ".lane[", lane_, "] = ", value, ';');
  }
};

}  // namespace tirpp::detail::cuda

// Atomics and fences as PTX, which says their order and scope where CUDA's functions cannot.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "tirpp/detail/codegen/scalar_code.hpp"

namespace tirpp::detail::cuda {

inline const char* ptx_scope(MemoryScope scope) {
  return std::array{"cta", "gpu", "sys"}.at(static_cast<std::size_t>(scope));
}

inline std::string fence_code(MemoryOrder order, MemoryScope scope) {
  return concat("asm volatile(\"fence.", order == MemoryOrder::seq_cst ? "sc." : "acq_rel.", ptx_scope(scope),
                R"(;" ::: "memory");)");
}

/// One atomic as a helper function, which takes the element's address and then the values.
struct AtomicCode {
  Prelude& prelude;
  ir::Intrinsic op;
  DataType dtype;
  std::string_view space;  ///< The state space, which PTX names as TVM names the scope.
  MemoryOrder order;
  MemoryScope scope;

  [[nodiscard]] std::string function() const {
    const Signature signature = row_of(op).signature;
    const std::string type = prelude.type(dtype);
    std::string parameters = concat("const ", type, "* p");
    if (signature == Signature::atomic_compare) parameters += concat(", ", type, " expected");
    if (signature != Signature::atomic_load) parameters += concat(", ", type, " value");
    std::string name = concat(row_of(op).name, '_', space);
    if (order != MemoryOrder::relaxed || scope != MemoryScope::device) {
      name += concat('_', order == MemoryOrder::seq_cst ? "seq_cst" : ptx_order(), '_', ptx_scope(scope));
    }
    std::string body = concat("  const unsigned long long at = __cvta_generic_to_", space, "(p);\n");
    if (order == MemoryOrder::seq_cst) body += concat("  ", fence_code(order, scope), '\n');
    if (signature == Signature::atomic_store) {
      return prelude.function("void", name, parameters,
                              body + instruction("st", bits(), concat(R"([%0], %1;" :: "l"(at), )", input("value"))));
    }
    body += concat("  ", word(), " old = 0;\n", has_instruction() ? direct() : by_compare_and_swap());
    return prelude.function(type, name, parameters, concat(body, "\n  return __builtin_bit_cast(", type, ", old);"));
  }

 private:
  /// A sequentially consistent access is a fence, and then the strongest order that the instruction has.
  [[nodiscard]] const char* ptx_order() const {
    if (order != MemoryOrder::seq_cst) return order_names.at(static_cast<std::size_t>(order));
    return op == ir::Intrinsic::atomic_load ? "acquire" : op == ir::Intrinsic::atomic_store ? "release" : "acq_rel";
  }

  [[nodiscard]] std::string word() const { return scalar_name(unsigned_like(dtype)); }
  [[nodiscard]] std::string bits() const { return concat('b', dtype.bits()); }
  [[nodiscard]] char constraint() const { return dtype.bits() == 16 ? 'h' : dtype.bits() == 32 ? 'r' : 'l'; }
  [[nodiscard]] std::string input(std::string_view value) const {
    return concat('"', constraint(), "\"(__builtin_bit_cast(", word(), ", ", value, "))");
  }

  [[nodiscard]] std::string instruction(std::string_view name, std::string_view suffix,
                                        std::string_view operands) const {
    return concat("  asm volatile(\"", name, '.', ptx_order(), '.', ptx_scope(scope), '.', space, '.', suffix, ' ',
                  operands, " : \"memory\");");
  }

  /// An instruction that leaves the old value in `old`.
  [[nodiscard]] std::string fetching(std::string_view name, std::string_view suffix,
                                     std::initializer_list<std::string_view> values) const {
    std::string slots = "%0, [%1]";
    std::string inputs = "\"l\"(at)";
    int slot = 2;
    for (const std::string_view value : values) {
      slots += concat(", %", slot++);
      inputs += concat(", ", input(value));
    }
    return instruction(name, suffix, concat(slots, ";\" : \"=", constraint(), "\"(old) : ", inputs));
  }

  [[nodiscard]] bool has_instruction() const {
    if (op == ir::Intrinsic::atomic_load || op == ir::Intrinsic::atomic_cas) return true;
    if (op == ir::Intrinsic::atomic_add && dtype.is_float())
      return dtype.code() != TypeCode::bfloat || prelude.target.has(Feature::bf16_arithmetic);
    if (dtype.bits() == 16) return false;
    return !dtype.is_float() || (op != ir::Intrinsic::atomic_min && op != ir::Intrinsic::atomic_max);
  }

  [[nodiscard]] std::string direct() const {
    using enum ir::Intrinsic;
    if (op == atomic_load) return fetching("ld", bits(), {});
    if (op == atomic_cas) return fetching("atom", "cas." + bits(), {"expected", "value"});
    std::string type = bits();
    if (op == atomic_min || op == atomic_max) type.front() = dtype.is_signed() ? 's' : 'u';
    if (op == atomic_add) type.front() = dtype.is_float() ? 'f' : 'u';
    if (op == atomic_add && dtype.bits() == 16) type = "noftz." + scalar_name(dtype);
    const std::string_view verb =
        op == atomic_exchange ? "exch" : row_of(op).name.substr(std::string_view("atomic_").size());
    return fetching("atom", concat(verb, '.', type), {"value"});
  }

  /// What the element is to become if its bits are `seen`.
  [[nodiscard]] Text updated() const {
    ScalarCode scalars(prelude);
    const auto combined = [&](Operation operation) {
      return scalars.apply(operation, dtype, {scalars.reinterpret({"seen"}, dtype), {"value"}});
    };
    switch (op) {
      case ir::Intrinsic::atomic_add: return combined(ir::Kind::Add);
      case ir::Intrinsic::atomic_min: return combined(ir::Kind::Min);
      case ir::Intrinsic::atomic_max: return combined(ir::Kind::Max);
      case ir::Intrinsic::atomic_and: return combined(ir::Intrinsic::bitwise_and);
      case ir::Intrinsic::atomic_or: return combined(ir::Intrinsic::bitwise_or);
      case ir::Intrinsic::atomic_xor: return combined(ir::Intrinsic::bitwise_xor);
      default: return {"value"};
    }
  }

  [[nodiscard]] std::string by_compare_and_swap() const {
    return concat("  ", word(), " seen;\n  do {\n    seen = old;\n  ",
                  fetching("atom", "cas." + bits(), {"seen", updated().code}), "\n  } while (old != seen);");
  }
};

}  // namespace tirpp::detail::cuda

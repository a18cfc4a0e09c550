// Refuses, by name, what a well-formed function may hold but neither back end can run.
#pragma once

#include <cstddef>
#include <string>

#include "tirpp/arith/specialize.hpp"
#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/lower/launch_condition.hpp"
#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

class LowerableCheck {
 public:
  LowerableCheck(const ir::PrimFunc& function, Target target)
      : function_(function), target_(target), known_(launch_environment(function)) {}

  void run() const {
    for (const ir::Param& param : function_.params()) check(param);
    ir::visit(
        function_.body(), [&](const ir::Allocate& allocate) { check(allocate); },
        [](const ir::AllocateConst& table) {
          const ir::BufferNode& buffer = *table.buffer;
          if (buffer.scope() == ir::StorageScope::global && buffer.strides.empty() && !buffer.elem_offset &&
              buffer.read_only)
            return;
          refuse_lowering(table, "the AllocateConst of '", buffer.name, "': it must be global, compact and read-only");
        },
        [&](const ir::DeclBuffer& view) { check_view(*view.buffer); },
        [&](const ir::Call& call, ir::Visitor& walk) { check(call, walk); },
        // What an attribute or an annotation says is not code.
        [&](const ir::AttrStmt& attribute, ir::Visitor& walk) {
          check(attribute);
          walk(attribute.body);
        },
        [](const ir::For& loop, ir::Visitor& walk) {
          for (const ir::Expr& bound : {loop.min, loop.extent, loop.step}) walk(bound);
          walk(loop.body);
        },
        [](const ir::Node& node) {
          if (node.is<ir::StringImm>()) refuse_lowering(node, "a StringImm");
          if (const auto* load = node.as<ir::ProducerLoad>())
            refuse_lowering(node, "a ProducerLoad of '", load->producer, "', which has no memory");
          if (node.is<ir::Var>() && node.dtype.is_handle()) refuse_lowering(node, "a pointer used as a value");
        });
  }

 private:
  [[nodiscard]] bool from_arguments(const std::vector<ir::Expr>& sizes) const {
    return ranges::all_of(sizes, [&](const ir::Expr& size) { return is_host_computable(size, known_); });
  }

  void check(const ir::Param& param) const {
    if (const ir::Buffer& buffer = param.buffer) {
      if (buffer->scope() != ir::StorageScope::global || !from_arguments(buffer->shape) ||
          !from_arguments(buffer->strides)) {
        refuse_lowering(*buffer, "the parameter '", buffer->name, "' in the scope ", buffer->scope(),
                        ": it must be global, with sizes that the arguments give");
      }
    } else if (param.var->dtype.is_vector() || param.var->dtype.code() == TypeCode::handle) {
      refuse_lowering(*param.var, "the parameter '", param.name(), "' of type ", param.var->dtype.name(),
                      ": pass scalars, or a buffer");
    }
  }

  void check(const ir::Allocate& allocate) const {
    constexpr std::int64_t max_local_bytes = 512 * 1024;
    constexpr int max_alignment = 1024;
    const ir::BufferNode& buffer = *allocate.buffer;
    const auto require = [&](bool holds, const auto&... rule) {
      if (!holds) refuse_lowering(allocate, "the allocation of '", buffer.name, "': ", rule...);
    };
    require(buffer.scope() == ir::StorageScope::local || buffer.scope() == ir::StorageScope::shared, "its scope, ",
            buffer.scope(), ", must be global, shared or local");

    require(buffer.alignment <= max_alignment, "its alignment can be at most ", max_alignment);
    require(from_arguments(buffer.shape), "its extents may depend only on parameters");
    for (const ir::Expr& extent : buffer.shape) {
      require(constant_of(extent).value_or(0).integer() >= 0, "an extent is negative");
      require(buffer.scope() == ir::StorageScope::shared || constant_of(extent),
              "a local array's extents must be constants");
    }
    if (buffer.scope() == ir::StorageScope::local) {
      require(allocation_bytes(buffer, {}) <= max_local_bytes, "a thread has at most ", max_local_bytes,
              " bytes of local memory");
    }
  }

  static void check_view(const ir::BufferNode& view) {
    if (ranges::any_of(view.shape, reads_memory) || ranges::any_of(view.strides, reads_memory) ||
        reads_memory(view.elem_offset)) {
      refuse_lowering(view, "the view '", view.name, "', whose sizes read memory: bind them with a let first");
    }
  }

  void check_tensor(const ir::Call& call, const ir::BufferNode& buffer) const {
    const auto is_it = [&](const ir::Param& param) { return param.buffer.get() == &buffer; };
    if (ranges::any_of(function_.params(), is_it)) return;
    refuse_lowering(call, row_of(call.op).name, " of '", buffer.name,
                    "': a tensor map describes a buffer parameter itself, and not a view");
  }

  void check_condition(const ir::AttrStmt& attribute) const {
    const ir::Expr& condition = attribute.value;
    if (!condition || condition->dtype != dtype_of<bool>)
      refuse_lowering(attribute, "a ", attribute.key, " whose value is not a bool");
    const auto any_residue = [](std::size_t /*param*/, int /*bytes*/) { return ir::constant(Bits{0}, {}); };
    if (is_host_computable(without_addresses(condition, function_, any_residue), known_)) return;
    refuse_lowering(attribute, "the condition of this launch: it may depend only on the kernel's parameters, and on ",
                    "whether its buffers are aligned to a power of two up to ", max_tested_alignment, " bytes");
  }

  void check(const ir::AttrStmt& attribute) const {
    if (is_launch_condition(attribute)) return check_condition(attribute);
    if (attribute.key != ir::AttrKey::cluster_size) return;
    if (!target_.has(Feature::clusters))
      refuse_lowering(attribute, "a cluster for ", target_.name(), ": it needs ", targets_with(Feature::clusters));
    const std::int64_t size = constant_of(attribute.value).value_or(0).integer();
    if (size < 1 || size > max_cluster_ctas)
      refuse_lowering(attribute, "a cluster whose size is not a constant from 1 to ", max_cluster_ctas);
  }

  void check(const ir::Call& call, ir::Visitor& walk) const {
    const IntrinsicRow& row = row_of(call.op);
    if (const Feature feature = instruction_of(call.op).feature; !target_.has(feature)) {
      refuse_lowering(call, row.name, " for ", target_.name(), ": it needs ", targets_with(feature),
                      "; tp::target() tells a kernel which it has");
    }
    if (is_tensor_copy(call.op)) check_tensor(call, *addressed(call.args[1])->buffer);
    if (call.op == ir::Intrinsic::address_of) refuse_lowering(call, "an address_of outside a call that takes one");
    if (call.op == ir::Intrinsic::may_alias) {
      for (const ir::Expr& data : call.args) {
        const auto owns = [&](const ir::Param& param) { return param.buffer && param.var.same_as(data); };
        if (ranges::none_of(function_.params(), owns))
          refuse_lowering(call, "a may_alias of something that is not a buffer parameter");
      }
      return;
    }
    const bool takes_text = row.signature == Signature::print || row.signature == Signature::external;
    for (const ir::Expr& argument : call.args) {
      if (const ir::BufferLoad* element = addressed(argument)) {
        walk.children(*element);
      } else if (!takes_text || !argument->is<ir::StringImm>()) {
        walk(argument);
      }
    }
  }

  const ir::PrimFunc& function_;
  Target target_;
  Environment known_;
};

/// Throws `CompileError`, or gives `function` back.
inline ir::PrimFunc check_lowerable(const ir::PrimFunc& function, Target target) {
  LowerableCheck(function, target).run();
  return function;
}

}  // namespace tirpp::detail

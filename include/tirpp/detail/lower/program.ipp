// From a shaped function to its launches.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "tirpp/arith/specialize.hpp"
#include "tirpp/detail/lower/launch_condition.hpp"
#include "tirpp/detail/lower/launch_parts.hpp"
#include "tirpp/detail/lower/param_use.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

inline std::int64_t align_up(std::int64_t bytes, int alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

inline bool has_constant_shape(const ir::BufferNode& buffer) {
  return ranges::all_of(buffer.shape, [](const ir::Expr& extent) { return extent->is<ir::IntImm>(); });
}

inline void place_shared(Launch& launch) {
  // Those of constant size go first, so that they and one more have constant offsets.
  std::ptrdiff_t constants = 0;
  ir::visit(launch.body, [&](const ir::Allocate& allocate) {
    const ir::Buffer& buffer = allocate.buffer;
    const auto same = [&](const SharedBuffer& known) { return known.buffer.same_as(buffer); };
    if (buffer->scope() == ir::StorageScope::shared && ranges::none_of(launch.shared, same)) {
      auto* const place = has_constant_shape(*buffer) ? launch.shared.begin() + constants++ : launch.shared.end();
      launch.shared.insert(place, {buffer, std::max(buffer->alignment, 16)});
    }
  });
  ir::visit(launch.body, [&](const ir::Call& call) {
    // The assembler ignores a setmaxnreg unless it knows how many registers the kernel starts with.
    if (call.op == ir::Intrinsic::setmaxnreg_inc || call.op == ir::Intrinsic::setmaxnreg_dec)
      launch.min_ctas = std::max(launch.min_ctas, 1);
    for (std::size_t i = 0; is_instruction(call.op) && i < call.args.size(); ++i) {
      const ir::BufferLoad* element = addressed(call.args[i]);
      for (SharedBuffer& shared : launch.shared) {
        if (element != nullptr && shared.buffer->data.same_as(element->buffer->data))
          shared.alignment = std::max(shared.alignment, pattern_alignment(call, i));
      }
    }
  });
  std::int64_t end = 0;
  for (SharedBuffer& shared : launch.shared) {
    shared.offset = align_up(end, shared.alignment);
    if (!has_constant_shape(*shared.buffer)) break;
    end = *shared.offset + allocation_bytes(*shared.buffer, {});
  }
}

/// What stands in a condition for the address of the parameter `param`, modulo `bytes`.
inline ir::Expr address_residue(Program& program, std::size_t param, int bytes) {
  const ir::Param& owner = program.function.params()[param];
  // A workspace is aligned for any access.
  if (param >= program.given) return ir::constant(Bits{0}, owner.var->span);
  for (const AddressResidue& known : program.residues) {
    if (known.param == param && known.bytes == bytes) return known.var;
  }
  const auto var = ir::make<ir::Var>(owner.var->span, dtype_of<Bits>, concat(owner.name(), "_modulo_", bytes));
  program.residues.push_back({var, param, bytes});
  program.variables.push_back(var);
  return var;
}

/// Takes the condition and its assertions off the body of `launch`.
inline void take_condition(Program& program, Launch& launch) {
  const ir::Stmt whole = launch.body;
  const ir::AttrStmt& attribute = *whole.as<ir::AttrStmt>();
  launch.is_rare = attribute.key == ir::AttrKey::rare_launch_if;
  launch.condition = without_addresses(attribute.value, program.function, [&](std::size_t param, int bytes) {
    return address_residue(program, param, bytes);
  });
  const Environment known = launch_environment(program.function);
  auto stmts = statements_of(attribute.body);
  for (; !stmts.empty() && is_host_check(stmts.front(), known); stmts = stmts.subspan(1))
    launch.checks.emplace_back(stmts.front().as<ir::AssertStmt>());
  launch.body = ir::sequence(std::vector<ir::Stmt>(stmts.begin(), stmts.end()), attribute.span);
}

inline Launch describe_launch(Program& program, const ir::AttrStmt& entry) {
  Launch launch{entry.span};
  launch.body = entry.body;
  if (is_launch_condition(*launch.body)) take_condition(program, launch);
  while (const auto* attribute = launch.body.as<ir::AttrStmt>()) {
    if (attribute->key == ir::AttrKey::thread_extent && attribute->axis) {
      const ir::IterVar& axis = *attribute->axis;
      const std::size_t position = thread_position(axis.thread_tag);
      launch.axes[position] = axis.var;
      launch.extents[position] = attribute->value;
    } else if (attribute->key == ir::AttrKey::min_ctas_per_sm) {
      launch.min_ctas = static_cast<int>(constant_of(attribute->value).value_or(0).integer());
    } else if (attribute->key == ir::AttrKey::cluster_size) {
      launch.has_clusters = true;
      launch.cluster = static_cast<int>(constant_of(attribute->value).value_or(1).integer());
    }
    launch.body = ir::Stmt(attribute->body);
  }
  place_shared(launch);
  return launch;
}

/// The driver is asked once, when the code is loaded, so nothing that it is told may depend on the arguments.
inline std::optional<ClusterQuery> find_cluster_query(const Program& program) {
  const ir::Call* asked = nullptr;
  const auto note = [&](const ir::Call& call) {
    if (asked == nullptr && call.op == ir::Intrinsic::max_active_clusters) asked = &call;
  };
  ir::visit(program.function.body(), note);
  for (const ir::Param& param : program.function.params()) {
    if (!param.buffer) continue;
    for (const ir::Expr& extent : param.buffer->shape) ir::visit(extent, note);
    for (const ir::Expr& stride : param.buffer->strides) ir::visit(stride, note);
  }
  if (asked == nullptr) return {};
  const auto require = [&](bool holds, const auto&... why) {
    if (!holds) refuse_lowering(*asked, "max_active_clusters(): ", why...);
  };
  const auto has_clusters = [](const Launch& launch) { return launch.has_clusters; };
  const auto count = ranges::count_if(program.launches, has_clusters);
  require(count > 0, "no launch declares clusters; call tp::cluster_rank, or use tp::sm_count()");
  require(count == 1, count, " launches declare clusters, and it can be about only one; make them separate kernels");
  const auto* const launch = ranges::find_if(program.launches, has_clusters);
  ClusterQuery query{static_cast<std::size_t>(launch - program.launches.begin()), launch->cluster};
  for (std::size_t i = 0; i < query.threads.size(); ++i) {
    const ir::Expr& extent = launch->extents[3 + i];
    require(!extent || constant_of(extent), "the extent of ", ir::name_of(thread_tags[3 + i]), " must be a constant");
    query.threads[i] = extent ? static_cast<unsigned>(constant_of(extent).value_or(1).integer()) : 1;
  }
  for (const SharedBuffer& shared : launch->shared) {
    require(has_constant_shape(*shared.buffer), "the shared buffer '", shared.buffer->name,
            "' must have constant extents");
    query.shared_bytes = align_up(shared.offset.value_or(0) + allocation_bytes(*shared.buffer, {}), 16);
  }
  return query;
}

TIRPP_INLINE Program describe_program(const ir::PrimFunc& original, const ir::PrimFunc& function, Target target) {
  Program program{function, target, launch_variables(function)};
  program.given = original.params().size();
  for (const ir::Stmt& stmt : statements_of(function.body())) {
    if (const auto* check = stmt.as<ir::AssertStmt>()) program.checks.emplace_back(check);
    if (const auto* entry = stmt.as<ir::AttrStmt>()) program.launches.push_back(describe_launch(program, *entry));
  }
  ParamUses(program).find();
  program.cluster_query = find_cluster_query(program);
  // The driver can be asked only about code that it has.
  if (program.cluster_query) program.launches[program.cluster_query->launch].is_rare = false;
  for (std::size_t i = 0; i < program.given; ++i) {
    const auto& [var, buffer] = original.params()[i];
    ParamUse& use = program.params[i];
    use.is_pointer = !buffer && var->type.form == ir::Type::Form::pointer;
    if (use.is_pointer && !var->type.parts.empty()) use.pointee = var->type.parts[0].dtype;
  }
  return program;
}

}  // namespace tirpp::detail

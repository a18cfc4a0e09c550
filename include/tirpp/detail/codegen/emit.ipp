// Each launch as a `__global__` function.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/codegen/emit.hpp"
#include "tirpp/detail/codegen/emit_stmt.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp {
namespace detail::cuda {

class KernelEmitter final : StmtEmitter {
  using From = KernelArgument::From;

 public:
  KernelEmitter(Prelude& prelude, const Program& program, const Launch& launch, CompileOptions options)
      : StmtEmitter(prelude, launch, options.line_info), program_(program) {}

  /// The function's text. Its parameters, which are only those that the code uses, go to `entry`.
  std::string run(KernelEntry& entry) {
    for (const ir::Param& param : program_.function.params()) {
      param.buffer ? define(*(owners_[param.var.get()] = param.buffer.get())) : define(*param.var);
    }
    for (const auto& variable : program_.variables) {
      if (!names_.contains(variable.get())) define(*variable);
    }
    for (const auto& check : program_.checks) facts_.assume(check->condition);
    if (launch_.condition) facts_.assume(launch_.condition);
    for (const auto& check : launch_.checks) facts_.assume(check->condition);
    declare_axes();
    declare_shared();
    declare_tensor_maps();
    prefetch_tensor_maps();
    block(launch_.body);
    declare_parameters();
    for (const auto& parameter : parameters_) entry.arguments.push_back(parameter.first);
    return concat("extern \"C\" __global__ void ", launch_bounds(), entry.name, "(\n    ",
                  join(parameters_, [](const auto& parameter) { return parameter.second; }), ") {\n", out_, "}\n");
  }

 private:
  void declare_axes() {
    for (std::size_t i = 0; i < thread_tags.size(); ++i) {
      const ir::Ptr<ir::Var>& axis = launch_.axes[i];
      if (!axis) continue;
      facts_.bind_range(*axis, make_integer(axis->dtype, 0, {}), launch_.extents[i], nullptr);
      line("const ", scalar_name(axis->dtype), ' ', define(*axis), " = ", ir::name_of(thread_tags[i]), ';');
    }
  }

  void declare_shared() {
    if (launch_.shared.empty()) return;
    // Every kernel of a module names the same array, so its name carries the alignment that this one needs.
    int alignment = 0;
    for (const SharedBuffer& each : launch_.shared) alignment = std::max(alignment, each.alignment);
    const std::string arena = concat("_shared", alignment > 16 ? concat(alignment) : "");
    line("extern __shared__ __align__(", alignment, ") unsigned char ", arena, "[];");
    for (std::size_t i = 0; i < launch_.shared.size(); ++i) {
      const auto& [buffer, unused, known] = launch_.shared[i];
      const std::string& variable = define(*(owners_[buffer->data.get()] = buffer.get()));
      const std::string offset = known ? concat(*known) : table_.fresh(variable + "_offset");
      if (!known) hidden_.push_back({{From::shared_offset, i}, "int " + offset});
      const std::string type = prelude_.type(buffer->dtype);
      line(type, "* const ", variable, " = (", type, "*)&", arena, '[', offset, "];");
    }
  }

  void declare_tensor_maps() {
    for (const TensorMap& map : launch_.tensor_maps) {
      const KernelArgument argument{From::tensor_map, tensor_maps_.size()};
      hidden_.emplace_back(argument, concat("const __grid_constant__ ", prelude_.tensor_map_type(), ' ',
                                            tensor_maps_.emplace_back(table_.fresh(map.buffer->name + "_map"))));
    }
  }

  void declare_parameters() {
    const std::vector<ir::Param>& params = program_.function.params();
    std::size_t scalars = 0;
    const auto add_variable = [&](std::size_t position) {
      const ir::Var& var = *program_.variables[position];
      if (used_.contains(&var))
        parameters_.push_back({{From::variable, position}, concat(prelude_.type(var.dtype), ' ', name(var))});
    };
    for (std::size_t i = 0; i < params.size(); ++i) {
      const ir::Buffer& buffer = params[i].buffer;
      if (!buffer) add_variable(scalars++);
      if (!used_.contains(buffer.get())) continue;
      // `__restrict__` lets the compiler keep a value across a barrier, so it is only for what no other thread changes.
      const bool written = launch_.writes[i];
      const bool exclusive =
          program_.params[i].may_alias.empty() && !launch_.fences && !(written && launch_.synchronizes);
      parameters_.push_back({{From::buffer, i},
                             concat(written ? "" : "const ", prelude_.type(buffer->dtype),
                                    exclusive ? "* __restrict__ " : "* ", name(*buffer))});
    }
    for (std::size_t position = scalars; position < program_.variables.size(); ++position) add_variable(position);
    if (!sm_count_.empty()) parameters_.push_back({{From::sm_count}, "int " + sm_count_});
    if (!clusters_.empty()) parameters_.push_back({{From::max_active_clusters}, "int " + clusters_});
    parameters_.insert(parameters_.end(), hidden_.begin(), hidden_.end());
  }

  [[nodiscard]] std::string launch_bounds() const {
    Wide threads = 1;
    for (std::size_t i = grid_axis_count; i < thread_tags.size(); ++i) {
      if (launch_.extents[i]) threads *= std::clamp<Wide>(facts_.about(launch_.extents[i]).high, 1, max_cta_threads);
    }
    return concat("__launch_bounds__(", static_cast<int>(std::min<Wide>(threads, max_cta_threads)),
                  launch_.min_ctas > 0 ? concat(", ", launch_.min_ctas) : "", ") ",
                  launch_.cluster > 1 ? concat("__cluster_dims__(", launch_.cluster, ", 1, 1) ") : "");
  }

  const Program& program_;
  Vector<std::pair<KernelArgument, std::string>> parameters_;
  Vector<std::pair<KernelArgument, std::string>> hidden_;
};

TIRPP_INLINE Module emit(const Program& program, CompileOptions options, Launches which) {
  Prelude prelude(program.target);
  NameTable names(&is_reserved);
  Module result;
  std::string kernels;
  for (const Launch& launch : program.launches) {
    KernelEntry& entry = result.kernels.emplace_back();
    entry.name = names.fresh(sanitize(program.function.name()).substr(0, 50) + "_kernel");
    if (which == (launch.is_rare ? Launches::usual : Launches::rare)) continue;
    kernels += concat(kernels.empty() ? "" : "\n", KernelEmitter(prelude, program, launch, options).run(entry));
  }
  result.source = prelude.text() + kernels;
  return result;
}

}  // namespace detail::cuda

TIRPP_INLINE std::string emit_cuda(const ir::Source& kernel, Target target, CompileOptions options) {
  return detail::cuda::emit(detail::lower(kernel(target), target, detail::Pipeline::optimized), options).source;
}

}  // namespace tirpp

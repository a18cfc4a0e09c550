// Checks a launch's arguments against its program, before anything runs.
#pragma once

#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/walk.hpp"
#include "tirpp/runtime/argument.hpp"
#include "tirpp/script/script.hpp"

namespace tirpp::detail {

/// Whether two arrays may have a byte in common. Column ranges of one matrix are told apart.
inline bool may_overlap(const Array& a, const Array& b) {
  if (!a.meets(b)) return false;
  // Each is a set of runs, which all start at multiples of one period from its first.
  std::int64_t period = 0;
  const auto run_bytes = [&](const Array& array) {
    std::int64_t run = 1;
    for (std::size_t d = array.shape.size(); d-- > 0;) {
      if (array.strides[d] == run) {
        run *= array.shape[d];
      } else if (array.shape[d] > 1) {
        period = std::gcd(period, array.strides[d] * array.dtype.bytes());
      }
    }
    return run * array.dtype.bytes();
  };
  const std::int64_t run_a = run_bytes(a);
  const std::int64_t run_b = run_bytes(b);
  if (period == 0) return true;
  const std::int64_t shift = ((b.data - a.data) % period + period) % period;
  return shift < run_a || shift + run_b > period;
}

/// Works out once what a program asks of its arguments, so that a call only compares numbers and allocates nothing.
/// One thread uses it at a time.
class Binder {
 public:
  Binder(const Program& program, const Device& device, const LoadFacts& facts)
      : program_(program), params_(std::span(program.function.params()).first(program.given)), device_(device) {
    bound_.environment.sm_count = device.sm_count();
    bound_.environment.max_active_clusters = facts.max_active_clusters;
    bound_.environment.values.reserve(program.variables.size());
    bound_.buffers.resize(program.function.params().size());
    for (const Launch& launch : program.launches)
      bound_.sizes.emplace_back().shared_offsets.reserve(launch.shared.size());
    for (std::size_t i = 0; i < facts.static_shared_bytes.size(); ++i)
      bound_.sizes[i].static_shared_bytes = facts.static_shared_bytes[i];
    // In the order of `launch_variables`.
    for (std::size_t i = 0; i < params_.size(); ++i) {
      if (!params_[i].buffer) scalars_.push_back({i, params_[i].var.get(), &define(*params_[i].var)});
    }
    for (std::size_t i = 0; i < params_.size(); ++i) {
      if (params_[i].buffer) buffers_.push_back(plan_buffer(i));
    }
  }
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;
  ~Binder() = default;

  /// The result lasts until the next call, and its workspaces have no memory yet. Throws `LaunchError`.
  BoundArguments& bind(std::span<const LaunchArgument> arguments) {
    if (arguments.size() != params_.size()) {
      refuse("it takes ", params_.size(), " arguments (",
             join(params_, [](const ir::Param& param) { return param.name(); }), "), but is given ", arguments.size());
    }
    arguments_ = arguments;
    for (const ScalarPlan& plan : scalars_) bind_scalar(plan);
    for (const BufferPlan& plan : buffers_) bind_buffer(plan);
    for (const BufferPlan& plan : buffers_) check_layout(plan);
    if (!sized_) size_launches();
    for (const BufferPlan& plan : buffers_) check_memory(plan);
    return bound_;
  }

 private:
  struct ScalarPlan {
    std::size_t param;
    const ir::Var* var;
    Bits* value;
  };

  /// An extent or a stride of a parameter.
  struct Size {
    const ir::Expr* expr;
    std::size_t dimension;
    bool is_stride;
    Bits* variable = nullptr;  ///< Its value, if it is a variable,
    Bits largest = 0;          ///< and the most that fits there.
    std::optional<std::int64_t> constant{};
  };

  struct BufferPlan {
    std::size_t param;
    const ParamUse* use;
    DataType dtype;  ///< Void if any will do.
    std::size_t rank;
    bool compact;
    std::vector<Size> gives{};         ///< The variables that are named here first,
    std::vector<Size> matches{};       ///< and its other sizes.
    std::vector<std::size_t> apart{};  ///< The parameters that it may not overlap.
  };

  Bits& define(const ir::Var& var) { return bound_.environment.values.emplace_back(&var, 0).second; }

  BufferPlan plan_buffer(std::size_t i) {
    const ir::BufferNode& buffer = *params_[i].buffer;
    const ParamUse& use = program_.params[i];
    BufferPlan plan{i, &use, use.is_pointer ? use.pointee : buffer.dtype, buffer.shape.size(), buffer.strides.empty()};
    const auto add = [&](Size size) {
      if (const auto* var = size.expr->as<ir::Var>()) {
        size.variable = const_cast<Bits*>(bound_.environment.find(*var));
        if (size.variable == nullptr) {
          size.variable = &define(*var);
          size.largest = ~Bits{0} >> (64 - var->dtype.bits() + (var->dtype.is_signed() ? 1 : 0));
          return plan.gives.push_back(size);
        }
      }
      if (const auto constant = constant_of(*size.expr)) size.constant = constant->integer();
      if (!use.is_pointer) plan.matches.push_back(size);
    };
    for (std::size_t d = 0; d < buffer.shape.size(); ++d) add({&buffer.shape[d], d, false});
    for (std::size_t d = 0; d < buffer.strides.size(); ++d) add({&buffer.strides[d], d, true});
    for (std::size_t other = 0; use.written && other < params_.size(); ++other) {
      if (other != i && params_[other].buffer && ranges::count(use.may_alias, other) == 0) plan.apart.push_back(other);
    }
    return plan;
  }

  template <class... Text>
  [[noreturn, gnu::noinline]] void refuse(const Text&... text) const {
    throw LaunchError(program_.function.span(), concat("cannot launch ", program_.function.name(), ": ", text...));
  }

  template <class... Text>
  [[noreturn, gnu::noinline]] void refuse_argument(std::size_t i, const Text&... text) const {
    refuse('\'', params_[i].name(), "' ", text...);
  }

  template <class... Text>
  [[noreturn, gnu::noinline]] void refuse_advising(std::string_view advice, std::size_t i, const Text&... text) const {
    throw LaunchError(program_.function.span(),
                      concat("cannot launch ", program_.function.name(), ": '", params_[i].name(), "' ", text...),
                      advice);
  }

  void set(Bits& variable, Bits value) {
    if (variable == value) return;
    variable = value;
    sized_ = false;
  }

  void bind_scalar(const ScalarPlan& plan) {
    const std::size_t i = plan.param;
    const ir::Var& var = *plan.var;
    if (arguments_[i].array != nullptr)
      refuse_argument(i, "is a scalar of type ", var.dtype.name(), ", but is given a tensor");
    const Number& given = arguments_[i].scalar;
    const auto value = given.dtype == var.dtype ? given : fit(given, var.dtype);
    const bool is_extent = var.is<ir::SizeVar>();
    if (!value || (is_extent && var.dtype.is_signed() && value->integer() < 0)) {
      refuse_argument(i, "is given ", to_string(given), ", which does not fit ", is_extent ? "an extent of " : "",
                      var.dtype.name());
    }
    set(*plan.value, value->bits);
  }

  void bind_buffer(const BufferPlan& plan) {
    const std::size_t i = plan.param;
    const LaunchArgument& argument = arguments_[i];
    if (argument.array == nullptr)
      refuse_argument(i, "is a buffer, but is given the number ", to_string(argument.scalar));
    const Array& array = *argument.array;
    if (DeviceAccess::gpu(array.device) != DeviceAccess::gpu(device_)) {
      refuse_argument(i, "is on ", array.device.name(), ", but the kernel runs on ", device_.name());
    }
    if (array.dtype != plan.dtype && !plan.dtype.is_void())
      refuse_argument(i, "must hold ", plan.dtype.name(), ", but holds ", array.dtype.name());
    if (argument.read_only && plan.use->written) refuse_argument(i, "is written, but is given const memory");
    const std::int64_t bytes = array.reach * array.dtype.bytes();
    bound_.buffers[i] = {array.data, bytes, argument.address};
    if (!plan.use->is_pointer && array.shape.size() != plan.rank) {
      refuse_argument(i, "must have ", plan.rank, " dimensions, but has the shape (", join(array.shape),
                      "); give it a view of that rank");
    }
    for (const Size& size : plan.gives) {
      const std::size_t d = size.dimension;
      // A stride that leads to no other element can be anything. Zero is aligned, and fits every type.
      const Bits value = plan.use->is_pointer ? bytes
                         : !size.is_stride    ? array.shape[d]
                         : matters(array, d)  ? array.strides[d]
                                              : 0;
      if (value > size.largest) {
        const ir::Var& var = *size.expr->as<ir::Var>();
        refuse_advising("read that extent with extent64", i, "makes '", var.name, "' ", value, ", which does not fit ",
                        var.dtype.name());
      }
      set(*size.variable, value);
    }
  }

  static bool matters(const Array& array, std::size_t dimension) {
    return array.size > 0 && array.shape[dimension] > 1;
  }

  /// "8", or "n = 8".
  [[nodiscard]] std::string show(const ir::Expr& size) const {
    const std::string value = to_string(evaluate(size, bound_.environment));
    return size->is<ir::IntImm>()
               ? value
               : concat(size->is<ir::Var>() ? size.as<ir::Var>()->name : to_script(size), " = ", value);
  }

  [[nodiscard]] std::int64_t wanted(const Size& size) const {
    if (size.variable != nullptr) return static_cast<std::int64_t>(*size.variable);
    return size.constant ? *size.constant : evaluate(*size.expr, bound_.environment).integer();
  }

  void check_layout(const BufferPlan& plan) const {
    const std::size_t i = plan.param;
    const Array& array = *arguments_[i].array;
    for (const Size& size : plan.matches) {
      const std::size_t d = size.dimension;
      if (size.is_stride && matters(array, d) && wanted(size) != array.strides[d]) {
        refuse_argument(i, "must have the stride ", show(*size.expr), " in dimension ", d, ", but has the strides (",
                        join(array.strides), ')');
      }
      if (size.is_stride || wanted(size) == array.shape[d]) continue;
      refuse_argument(i, "must have the shape (",
                      join(params_[i].buffer->shape, [&](const ir::Expr& extent) { return show(extent); }),
                      "), but has (", join(array.shape), ')');
    }
    if (!plan.compact || array.compact) return;
    if (plan.use->is_pointer)
      refuse_argument(i, "is a pointer, so it takes a compact tensor, and not the strides (", join(array.strides), ')');
    refuse_advising("a tp::Strided parameter takes outer strides", i,
                    "must be compact and row-major, but has the shape (", join(array.shape), ") and the strides (",
                    join(array.strides), ')');
  }

  /// All that depends on the variables alone, and so holds until one of them changes.
  void size_launches() {
    for (const auto& check : program_.checks) check_assertion(*check);
    for (std::size_t i = 0; i < program_.launches.size(); ++i)
      size_launch(program_.launches[i], bound_.environment, program_.target, bound_.sizes[i]);
    for (std::size_t i = params_.size(); i < bound_.buffers.size(); ++i) {
      const ir::BufferNode& workspace = *program_.function.params()[i].buffer;
      bound_.buffers[i].bytes = allocation_bytes(workspace, bound_.environment);
      // That is where `allocation_bytes` stops counting.
      if (bound_.buffers[i].bytes >> 40 != 0) refuse("its workspace '", workspace.name, "' needs 1 TB or more");
    }
    sized_ = true;
  }

  void check_assertion(const ir::AssertStmt& check) const {
    if (evaluate(check.condition, bound_.environment).bits != 0) return;
    std::vector<std::string> values;
    ir::visit(check.condition, [&](const ir::Var& var) {
      if (std::string value = show(ir::Ptr(&var)); ranges::count(values, value) == 0)
        values.push_back(std::move(value));
    });
    throw LaunchError(check.span, concat("cannot launch ", program_.function.name(), ": an assertion fails",
                                         values.empty() ? "" : " for ", join(values), check.message.empty() ? "" : ": ",
                                         check.message));
  }

  /// `value % alignment`, without a division where it can be avoided.
  static std::uint64_t excess(std::uint64_t value, std::uint64_t alignment) {
    return (alignment & (alignment - 1)) == 0 ? value & (alignment - 1) : value % alignment;
  }

  void check_memory(const BufferPlan& plan) const {
    const std::size_t i = plan.param;
    const ParamUse& use = *plan.use;
    const Array& array = *arguments_[i].array;
    if (array.size == 0) return;
    if (const std::uint64_t past = excess(arguments_[i].address, use.alignment); past != 0) {
      refuse_argument(i, "must be aligned to ", use.alignment, " bytes for the kernel's accesses, but starts ", past,
                      " bytes past that");
    }
    for (std::size_t d = 0; d < plan.rank && !use.is_pointer; ++d) {
      const int alignment = use.stride_alignment[d];
      if (alignment == 1 || !matters(array, d) || excess(array.strides[d] * array.dtype.bytes(), alignment) == 0)
        continue;
      refuse_argument(i, "must have its rows aligned to ", alignment,
                      " bytes for the kernel's accesses, but dimension ", d, " has a stride of ",
                      array.strides[d] * array.dtype.bytes(), " bytes");
    }
    if (use.written && !array.distinct)
      refuse_argument(i, "is written, but its strides (", join(array.strides), ") make its elements overlap");
    for (const std::size_t other : plan.apart) {
      if (!may_overlap(array, *arguments_[other].array)) continue;
      refuse_advising("if the kernel allows that, say so with tp::may_alias", i, "is written, but overlaps '",
                      params_[other].name(), '\'');
    }
  }

  const Program& program_;
  std::span<const ir::Param> params_;
  Device device_;
  std::vector<ScalarPlan> scalars_;
  std::vector<BufferPlan> buffers_;
  std::span<const LaunchArgument> arguments_;
  BoundArguments bound_;  ///< The plans point at its variables, which never move.
  bool sized_ = false;
};

}  // namespace tirpp::detail

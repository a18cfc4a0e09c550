// Runs a program's list of checks on the arguments of a launch, before anything else runs.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/launch_checks.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/runtime/argument.hpp"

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

/// A call only compares numbers, and allocates nothing. One thread uses it at a time.
class Binder {
 public:
  Binder(const Program& program, const checks::List& list, const Device& device, const LoadFacts& facts)
      : program_(program), list_(list), facts_(facts), device_(device), numbers_(list.numbers) {
    bound_.environment.sm_count = device.sm_count();
    bound_.environment.max_active_clusters = facts.max_active_clusters;
    for (const auto& variable : program.variables) bound_.environment.values.emplace_back(variable.get(), 0);
    bound_.buffers.resize(program.params.size());
    bound_.sizes = list.launches;
  }

  /// The result lasts until the next call, and its workspaces have no memory yet. Throws `LaunchError`.
  BoundArguments& bind(Items<LaunchArgument> arguments) {
    if (arguments.size() != program_.given) refuse_count(arguments.size());
    arguments_ = arguments.data();
    Changes changes{std::exchange(passed_, false) ? 0 : 1};
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      std::int64_t* const facts = &numbers_[list_.arguments[i]];
      list_.ranks[i] < 0 ? read_scalar(i, facts, changes) : read_tensor(i, facts, changes);
    }
    for (const auto& [address, bytes, result] : list_.residues)
      update(numbers_[result], numbers_[address] & (bytes - 1), changes.sizes);
    if ((changes.forms | changes.sizes) == 0) {
      run(list_.after_moving);
    } else {
      for (std::size_t k = 0; k < list_.variables.size(); ++k)
        bound_.environment.values[k].second = numbers_[list_.variables[k]];
      run(changes.forms != 0 ? list_.steps : list_.after_resizing);
      collect_sizes();
    }
    passed_ = true;
    return bound_;
  }

 private:
  using Op = checks::Op;

  /// The bits in which some fact differs from that of the last call.
  struct Changes {
    std::int64_t forms = 0;
    std::int64_t sizes = 0;
  };

  static void update(std::int64_t& fact, std::int64_t value, std::int64_t& changes) {
    changes |= fact ^ value;
    fact = value;
  }

  // These two are inlined so that `changes` stays in registers.

  [[gnu::always_inline]] void read_scalar(std::size_t i, std::int64_t* facts, Changes& changes) const {
    const LaunchArgument& argument = arguments_[i];
    if (argument.array != nullptr) refuse_kind(i);
    const DataType dtype = param(i).var->dtype;
    const auto value = argument.scalar.dtype == dtype ? argument.scalar : fit(argument.scalar, dtype);
    constexpr checks::ScalarSlots slot;
    update(facts[slot.value()], value ? value->integer() : 0, changes.sizes);
    update(facts[slot.fits()], value ? 1 : 0, changes.sizes);
  }

  [[gnu::always_inline]] void read_tensor(std::size_t i, std::int64_t* facts, Changes& changes) {
    const LaunchArgument& argument = arguments_[i];
    if (argument.array == nullptr || DeviceAccess::gpu(argument.array->device) != DeviceAccess::gpu(device_))
      refuse_kind(i);
    const Array& array = *argument.array;
    const auto rank = static_cast<int>(array.shape.size());
    const std::int64_t element = array.dtype.bytes();
    const std::int64_t bytes = array.reach * element;
    bound_.buffers[i] = {array.data, bytes, argument.address};
    constexpr checks::TensorSlots slot;
    update(facts[slot.type()], std::bit_cast<std::uint32_t>(array.dtype), changes.forms);
    update(facts[slot.rank()], rank, changes.forms);
    update(facts[slot.writable()], argument.read_only ? 0 : 1, changes.forms);
    update(facts[slot.compact()], array.compact ? 1 : 0, changes.sizes);
    update(facts[slot.distinct()], array.distinct ? 1 : 0, changes.sizes);
    facts[slot.address()] = static_cast<std::int64_t>(argument.address);
    update(facts[slot.bytes()], bytes, changes.sizes);
    for (int d = std::min(rank, list_.ranks[i]); d-- > 0;) {
      const std::int64_t extent = array.shape[d];
      const bool matters = bytes > 0 && extent > 1;
      const std::int64_t stride = matters ? array.strides[d] : 0;
      update(facts[slot.extent(d)], extent, changes.sizes);
      update(facts[slot.stride(d)], stride, changes.sizes);
      // These follow from the others.
      facts[slot.stride_matters(d)] = matters ? 1 : 0;
      facts[slot.stride_bytes(d)] = stride * element;
    }
  }

  void run(const Vector<checks::Step>& steps) {
    std::int64_t* const numbers = numbers_.data();
    for (const checks::Step& step : steps) {
      // Most steps are checks of these two kinds that pass, whatever their guards are.
      const auto gives_zero = [&](Op op) { return step.op == op && compute(op, step, numbers) == 0; };
      if (gives_zero(Op::outside) || gives_zero(Op::excess)) [[likely]] {
        numbers[step.result] = 0;
        continue;
      }
      const std::int64_t result = numbers[step.result] = numbers[step.guard] != 0 ? perform(step, numbers) : 0;
      if (result != 0 && step.refusal >= 0) refuse(step);
    }
  }

  std::int64_t perform(const checks::Step& step, const std::int64_t* numbers) const {
    switch (step.op) {
      case Op::evaluate: return evaluate(list_.expressions[step.a], bound_.environment).integer();
      case Op::overlap: return may_overlap(*arguments_[step.a].array, *arguments_[step.b].array) ? 1 : 0;
      case Op::shared_limit: return program_.target.max_shared_bytes();
      case Op::static_shared: return facts_.static_shared_bytes.empty() ? 0 : facts_.static_shared_bytes[step.a];
      default: return compute(step.op, step, numbers);
    }
  }

  void collect_sizes() {
    const std::int64_t* const numbers = numbers_.data();
    for (std::size_t k = 0; k < bound_.sizes.size(); ++k) {
      const LaunchSize& slots = list_.launches[k];
      LaunchSize& size = bound_.sizes[k];
      const bool runs = numbers[slots.extents[0]] != 0;
      for (std::size_t axis = 0; axis < size.extents.size(); ++axis)
        size.extents[axis] = runs ? numbers[slots.extents[axis]] : 0;
      size.chosen = numbers[slots.chosen];
      size.shared_bytes = numbers[slots.shared_bytes];
      for (std::size_t j = 0; j < size.shared_offsets.size(); ++j)
        size.shared_offsets[j] = numbers[slots.shared_offsets[j]];
      for (std::size_t j = 0; j < size.tensor_maps.size(); ++j) {
        for (std::size_t i = 0; i < program_.launches[k].tensor_maps[j].box.size(); ++i) {
          size.tensor_maps[j].extents[i] = numbers[slots.tensor_maps[j].extents[i]];
          size.tensor_maps[j].strides[i] = numbers[slots.tensor_maps[j].strides[i]];
        }
      }
    }
    for (std::size_t i = 0; i < list_.workspace_bytes.size(); ++i)
      bound_.buffers[program_.given + i].bytes = numbers[list_.workspace_bytes[i]];
  }

  [[nodiscard]] const ir::Param& param(std::size_t i) const { return program_.function.params()[i]; }
  [[nodiscard]] std::string opening() const { return concat("cannot launch ", program_.function.name(), ": "); }

  [[nodiscard]] std::string show(const checks::Field& field, const checks::Step& step) const {
    using Kind = checks::Field::Kind;
    switch (field.kind) {
      case Kind::number: return concat(numbers_[field.index]);
      case Kind::expression: return to_string(evaluate(list_.expressions[field.index], bound_.environment));
      case Kind::scalar: return to_string(arguments_[field.index].scalar);
      case Kind::type: return arguments_[field.index].array->dtype.name();
      case Kind::shape: return join(arguments_[field.index].array->shape);
      case Kind::strides: return join(arguments_[field.index].array->strides);
      case Kind::result: return concat(numbers_[step.result]);
      case Kind::other: return param(step.b).name();
      case Kind::device: break;
    }
    return program_.target.name();
  }

  [[noreturn, gnu::noinline]] void refuse(const checks::Step& step) const {
    const checks::Refusal& refusal = list_.refusals[step.refusal];
    std::string text = refusal.names_kernel ? opening() : "";
    std::size_t done = 0;
    for (const checks::Field& field : refusal.message.fields) {
      text += refusal.message.text.substr(done, field.position - done) + show(field, step);
      done = field.position;
    }
    throw LaunchError(refusal.span, text + refusal.message.text.substr(done), refusal.advice);
  }

  // The list has neither of these. In an export, the prototype sees to them, and the driver knows an address's device.

  [[noreturn, gnu::noinline]] void refuse_count(std::size_t count) const {
    std::string names;
    for (std::size_t i = 0; i < program_.given; ++i) names += concat(i > 0 ? ", " : "", param(i).name());
    throw LaunchError(program_.function.span(),
                      concat(opening(), "it takes ", program_.given, " arguments (", names, "), but is given ", count));
  }

  [[noreturn, gnu::noinline]] void refuse_kind(std::size_t i) const {
    const LaunchArgument& argument = arguments_[i];
    const std::string why =
        argument.array == nullptr ? concat("is a buffer, but is given the number ", to_string(argument.scalar))
        : !param(i).buffer
            ? concat("is a scalar of type ", param(i).var->dtype.name(), ", but is given a tensor")
            : concat("is on ", argument.array->device.name(), ", but the kernel runs on ", device_.name());
    throw LaunchError(program_.function.span(), concat(opening(), '\'', param(i).name(), "' ", why));
  }

  const Program& program_;
  const checks::List& list_;
  const LoadFacts& facts_;
  Device device_;
  std::vector<std::int64_t> numbers_;
  const LaunchArgument* arguments_ = nullptr;
  BoundArguments bound_;
  bool passed_ = false;  // The last call did.
};

}  // namespace tirpp::detail

// Lowering for a device, and launching on it.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tirpp/detail/driver/gpu.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "tirpp/detail/lower/remarks.hpp"
#include "tirpp/detail/runtime/binder_pool.hpp"
#include "tirpp/detail/sim/simulator.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/new_shared.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/runtime/executable.hpp"

namespace tirpp::detail {

inline LoadFacts simulated_facts(const Program& program) {
  return {program.cluster_query ? std::max(simulated_sm_count / program.cluster_query->cluster, 1) : 0};
}

struct Loaded {
  Loaded(const Device& its_device, std::shared_ptr<const Program> its_program,
         std::shared_ptr<const cuda::LoadedModule> its_code = nullptr)
      : device(its_device),
        program(std::move(its_program)),
        on_gpu(std::move(its_code)),
        binders(*program, device, on_gpu ? cuda::facts_of(*on_gpu) : simulated_facts(*program)) {}

  /// This, or what `completed` has made.
  [[nodiscard]] const Loaded& latest() const { return *latest_.load(std::memory_order_acquire); }

  /// The same program with its rare launches. It has binders of its own, since their code bears on the checks.
  [[nodiscard]] const Loaded& completed() const {
    const std::scoped_lock lock(completing_);
    if (!whole_) {
      whole_ = new_shared<const Loaded>(device, program, cuda::with_rare_launches(*on_gpu));
      latest_.store(whole_.get(), std::memory_order_release);
    }
    return *whole_;
  }

  Device device;
  std::shared_ptr<const Program> program;
  std::shared_ptr<const cuda::LoadedModule> on_gpu;  ///< On a GPU,
  Closure<void(const BoundArguments&)> simulated;    ///< or else this.
  Vector<std::size_t> missing;                       ///< The rare launches that the GPU does not have.
  mutable BinderPool binders;

 private:
  mutable std::atomic<const Loaded*> latest_ = this;
  mutable std::mutex completing_;
  mutable std::shared_ptr<const Loaded> whole_;
};

TIRPP_INLINE std::shared_ptr<const Loaded> load(const ir::PrimFunc& function, const Device& device,
                                                CompileOptions options) {
  const auto program = new_shared<const Program>(lower(function, device.target(), Pipeline::optimized));
  if (const cuda::Gpu* gpu = DeviceAccess::gpu(device)) {
    const auto loaded = new_shared<Loaded>(device, program, cuda::load_module(*gpu, program, options));
    for (std::size_t k = 0; k < program->launches.size(); ++k) {
      if (program->launches[k].is_rare) loaded->missing.push_back(k);
    }
    return loaded;
  }
  const auto loaded = new_shared<Loaded>(device, program);
  loaded->simulated = [run = load_simulated(program)](const BoundArguments& bound) { run(bound, 0, nullptr); };
  return loaded;
}

inline void launch_simulated(const Loaded& loaded, BoundArguments& bound) {
  Vector<Array> memory;
  for (std::size_t i = loaded.program->given; i < bound.buffers.size(); ++i) {
    BoundBuffer& workspace = bound.buffers[i];
    try {
      memory.push_back(Array::allocate(loaded.device, dtype_of<std::uint8_t>, {workspace.bytes}, {}));
    } catch (const LaunchError&) {
      throw cuda::no_workspace(*loaded.program, i, workspace.bytes, loaded.device.name());
    }
    workspace.pointer = memory.back().data;
    std::fill_n(workspace.pointer, workspace.bytes, unwritten_byte);
  }
  loaded.simulated(bound);
}

/// What had no memory behind it when it was borrowed can go into a graph, or be used once a graph has given it some.
inline void check_mapped(const Loaded& loaded, std::size_t param, const Array& array, Stream stream) {
  const cuda::Gpu& gpu = *DeviceAccess::gpu(loaded.device);
  if (array.size == 0 || cuda::is_being_captured(gpu, stream.handle)) return;
  if (gpu.reach(array.data) == cuda::Accessibility::yes && gpu.reach(array.last_byte()) == cuda::Accessibility::yes)
    return;
  const ir::PrimFunc& function = loaded.program->function;
  throw LaunchError(function.span(), concat("cannot launch ", function.name(), ": '", function.params()[param].name(),
                                            "' is not memory of ", gpu.name,
                                            "; it has been freed, or belongs to a graph that has not run"));
}

TIRPP_INLINE void launch(const Loaded& compiled, Items<LaunchArgument> arguments, Stream stream) {
  const Loaded& loaded = compiled.latest();
  const BinderPool::Lease binder(loaded.binders);
  BoundArguments& bound = binder->bind(arguments);
  if (!loaded.on_gpu) return launch_simulated(loaded, bound);
  for (const std::size_t k : loaded.missing) {
    if (bound.sizes[k].ctas() != 0) return launch(loaded.completed(), arguments, stream);
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (const Array* array = arguments[i].array; array != nullptr && array->unmapped)
      check_mapped(loaded, i, *array, stream);
  }
  if (!cuda::launch_module(*loaded.on_gpu, bound, stream.handle)) return;
  Vector<std::shared_ptr<std::byte>> memory;
  for (const LaunchArgument& argument : arguments) {
    if (argument.array != nullptr && argument.array->is_allocated) memory.push_back(argument.array->owner);
  }
  if (!memory.empty()) DeviceAccess::gpu(loaded.device)->retain_for_graph(std::move(memory), stream.handle);
}

TIRPP_INLINE std::vector<Resources> resources(const Loaded& compiled, Items<LaunchArgument> arguments) {
  const Loaded& loaded = compiled.latest();
  if (!loaded.on_gpu) {
    throw LaunchError(loaded.program->function.span(),
                      concat(loaded.program->function.name(),
                             " was compiled for the simulator, which has no "
                             "registers to count; with no GPU, read tp::build(kernel, target).log()"));
  }
  const BinderPool::Lease binder(loaded.binders);
  const BoundArguments& bound = binder->bind(arguments);
  for (const std::size_t k : loaded.missing) {
    if (bound.sizes[k].chosen != 0) return resources(loaded.completed(), arguments);
  }
  return cuda::resources_of(*loaded.on_gpu, bound);
}

/// Host ranges count as aligned like device allocations. Those that overlap are one allocation, and keep their offsets.
inline void align_host_ranges(ArrayView<LaunchArgument> arguments) {
  Vector<LaunchArgument*> ranges;
  for (LaunchArgument& argument : arguments) {
    if (argument.array != nullptr && !argument.array->owner) ranges.push_back(&argument);
  }
  const auto origin = [](const LaunchArgument* range) { return range->address - range->array->lead; };
  ranges::sort(ranges, {}, origin);
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  for (LaunchArgument* range : ranges) {
    if (origin(range) >= end) start = origin(range);
    end = std::max<std::uint64_t>(end, range->address + range->array->reach * range->array->dtype.bytes());
    range->address -= start;
  }
}

TIRPP_INLINE Report simulate(const ir::PrimFunc& function, ArrayView<LaunchArgument> arguments,
                             SimulationOptions options) {
  align_host_ranges(arguments);
  // A function does not say what it was traced for. Unless the caller does, it gets the target with the most to offer.
  const Device device = Device::simulator(options.target.value_or(Target::sm(hopper)));
  const auto program = new_shared<const Program>(
      lower(function, device.target(), options.optimized ? Pipeline::optimized : Pipeline::as_written));
  const Simulated simulated = load_simulated(program);
  Vector<LineCounts> counts;
  Loaded loaded(device, program);
  loaded.simulated = [&](const BoundArguments& bound) { simulated(bound, options.step_limit, &counts); };
  launch(loaded, arguments, {});
  return Report(std::move(counts), options.optimized ? remarks_of(*program) : Remarks{});
}

}  // namespace tirpp::detail

namespace tirpp {

TIRPP_INLINE void Executable::operator()(const std::vector<AnyArgument>& arguments) const {
  detail::launch(*loaded_, std::vector<detail::LaunchArgument>(arguments.begin(), arguments.end()), stream_);
}

TIRPP_INLINE Report simulate(SimulationOptions options, detail::Traceable kernel,
                             const std::vector<AnyArgument>& arguments) {
  std::vector<detail::LaunchArgument> erased(arguments.begin(), arguments.end());
  return detail::simulate(kernel(options), erased, options);
}

TIRPP_INLINE Report simulate(const ir::PrimFunc& function, const std::vector<AnyArgument>& arguments) {
  return simulate(SimulationOptions{}, function, arguments);
}

}  // namespace tirpp

// A program's kernels on one GPU: loading, launching and describing them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <charconv>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "tirpp/detail/driver/gpu.ipp"
#include "tirpp/detail/driver/tensor_map.hpp"
#include "tirpp/detail/nvrtc/nvrtc_release.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/new_shared.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/setting.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/nvrtc/build.hpp"

namespace tirpp::detail::cuda {

/// A cubin, or PTX, that the driver has loaded. Unloading it must wait for the device, so the GPU's cache holds on to
/// it, and the end of an `Executable` costs nothing.
class Code {
 public:
  Code(const Gpu& gpu, const std::string& image, Span span) : gpu_(gpu) {
    const ContextGuard driver(gpu);
    const int status = driver->cuModuleLoadData(&handle_, image.c_str());
    if (Driver::is_fault(status)) gpu.fail(status, concat("loading a kernel on ", gpu.name));
    if (status == 0) return;
    throw CompileError(
        span, concat("the driver, for CUDA ", cuda_version_name(driver->version), ", cannot load what ",
                     NvrtcRelease::get(driver->version).name(), " made for ", gpu.name, " (", driver->describe(status),
                     "); if the driver is the older, update it, or set TIRPP_NVRTC to an NVRTC of its age"));
  }
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code() {
    // The wait fails after a fault, at exit, or during a capture, when the kernels may still be running.
    if (!pinned_ && wait_for(gpu_) == 0) ContextGuard(gpu_)->cuModuleUnload(handle_);
  }

  [[nodiscard]] void* handle() const { return handle_; }
  /// Keeps it loaded until the process ends.
  void pin() { pinned_ = true; }

 private:
  const Gpu& gpu_;
  void* handle_ = nullptr;
  std::atomic<bool> pinned_ = false;
};

/// What the assembler's report says that the kernel `name` stores to spill registers.
inline std::optional<int> spill_bytes(std::string_view log, const std::string& name) {
  const std::size_t end = log.find(" bytes spill stores", log.find(concat("Function properties for ", name, '\n')));
  if (end == std::string_view::npos) return {};
  int bytes = 0;
  std::from_chars(&log[log.rfind(' ', end - 1) + 1], &log[end], bytes);
  return bytes;
}

class LoadedModule {
 public:
  LoadedModule(const Gpu& gpu, std::shared_ptr<const Program> program, CompileOptions options)
      : gpu_(gpu), program_(std::move(program)), options_(options), kernels_(program_->launches.size()) {
    facts_.static_shared_bytes.resize(kernels_.size());
    load(false, DiskCache().memory_limit());
    record_ = gpu.state->attribution.enrol(program_->function.name(), program_->function.span());
    const ContextGuard driver(gpu);
    if (program_->params.size() > program_->given) gpu.state->workspaces.prepare();
    if (const auto& query = program_->cluster_query) facts_.max_active_clusters = count_clusters(driver, *query);
  }

  /// This happens in a call, so it drops no other code from the cache: unloading waits, which would spoil a capture.
  void load_rare_launches() {
    const RelaxedCaptureGuard allowed;
    load(true, std::numeric_limits<std::int64_t>::max());
  }

  [[nodiscard]] const LoadFacts& facts() const { return facts_; }

  bool launch(BoundArguments& bound, void* stream) const {
    const ContextGuard driver(gpu_);
    const bool captured = is_capturing(stream);
    if (captured) note_capture();
    const Workspaces workspaces{gpu_.state->workspaces, ArrayView(bound.buffers).subspan(program_->given), stream};
    for (std::size_t i = program_->given; i < bound.buffers.size(); ++i) take_workspace(i, bound.buffers[i], stream);
    // CUDA bounds a kernel's parameters, and so these.
    auto* const values = static_cast<const void**>(__builtin_alloca(most_arguments_ * sizeof(void*)));
    std::size_t room = (most_maps_ + 1) * sizeof(EncodedTensorMap);
    void* place = __builtin_alloca(room);
    auto* const maps = static_cast<EncodedTensorMap*>(std::align(alignof(EncodedTensorMap), 1, place, room));
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      const auto& [kernel, function] = kernels_[i];
      const LaunchSize& size = bound.sizes[i];
      if (size.ctas() == 0) continue;
      for (std::size_t j = 0; j < size.tensor_maps.size(); ++j)
        std::construct_at(maps + j, encode(program_->launches[i].tensor_maps[j], size.tensor_maps[j], bound));
      for (const void** next = values; const KernelArgument& argument : kernel.arguments)
        *next++ = argument.from == KernelArgument::From::tensor_map ? &maps[argument.position]
                                                                    : value_of(argument, bound, size);
      const auto extent = [&](int axis) { return static_cast<unsigned>(size.extents[axis]); };
      gpu_.check(
          driver->cuLaunchKernel(function, extent(0), extent(1), extent(2), extent(3), extent(4), extent(5),
                                 static_cast<unsigned>(size.shared_bytes), stream, const_cast<void**>(values), nullptr),
          "launching ", kernel.name, " on ", gpu_.name);
      gpu_.state->attribution.launched(*record_);
    }
    return captured;
  }

  [[nodiscard]] std::vector<Resources> resources(const BoundArguments& bound) const {
    // These are the cubins that were loaded, unless the driver was made to assemble the PTX itself.
    std::string log;
    for (const bool rare : {false, true}) {
      if (parts_[rare ? 1 : 0].code) log += compile(rare, Output::any).log;
    }
    const ContextGuard driver(gpu_);
    std::vector<Resources> all;
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      const LaunchSize& size = bound.sizes[i];
      if (size.chosen == 0) continue;
      const std::string& name = kernels_[i].entry.name;
      void* const function = kernels_[i].function;
      const auto attribute = [&](int which) {
        int value = 0;
        gpu_.check(driver->cuFuncGetAttribute(&value, which, function), "describing ", name);
        return value;
      };
      all.push_back({name, attribute(Driver::register_count), attribute(Driver::local_bytes), spill_bytes(log, name)});
      if (size.ctas() == 0) continue;
      Resources& used = all.back();
      used.threads = size.threads();
      used.shared_bytes = size.shared_bytes + attribute(Driver::static_shared_bytes);
      gpu_.check(driver->cuOccupancyMaxActiveBlocksPerMultiprocessor(&used.ctas_per_sm, function, used.threads,
                                                                     size.shared_bytes),
                 "describing ", name);
      const int warps = (used.threads + warp_size - 1) / warp_size;
      used.occupancy = static_cast<double>(used.ctas_per_sm * warps * warp_size) / gpu_.threads_per_sm;
    }
    return all;
  }

 private:
  /// Launches that are compiled together.
  struct Part {
    std::string source;
    std::shared_ptr<Code> code;
  };

  struct Kernel {
    KernelEntry entry;
    void* function = nullptr;
  };

  /// Gives back the memory of those that have any.
  struct Workspaces {
    ~Workspaces() {
      for (BoundBuffer& buffer : buffers) {
        if (buffer.address != 0) pool.give_back(std::exchange(buffer.address, 0), stream);
      }
    }

    const WorkspacePool& pool;
    ArrayView<BoundBuffer> buffers;
    void* stream;
  };

  void take_workspace(std::size_t param, BoundBuffer& buffer, void* stream) const {
    unsigned long long address = 0;
    const int status = buffer.bytes > 0 ? gpu_.state->workspaces.take(address, buffer.bytes, stream) : 0;
    if (status == Driver::out_of_memory) throw no_workspace(*program_, param, buffer.bytes, gpu_.name);
    gpu_.check(status, "allocating a workspace of ", buffer.bytes, " bytes on ", gpu_.name);
    buffer.address = address;
    buffer.pointer = std::bit_cast<std::byte*>(address);
  }

  [[nodiscard]] Compiled compile(bool rare, Output output) const {
    return compile_cached(parts_[rare ? 1 : 0].source, *program_, options_, output, Driver::get().version,
                          rare ? "rare." : "");
  }

  /// Compiles and loads the rare launches, or the others.
  void load(bool rare, std::int64_t cache_limit) {
    const Vector<Launch>& launches = program_->launches;
    if (ranges::none_of(launches, [&](const Launch& launch) { return launch.is_rare == rare; })) return;
    Module emitted = emit(*program_, options_, rare ? Launches::rare : Launches::usual);
    Part& part = parts_[rare ? 1 : 0];
    part.source = std::move(emitted.source);
    const Compiled made = compile(rare, setting("CUDA_FORCE_PTX_JIT") == "1" ? Output::ptx : Output::any);
    part.code = gpu_.state->code.get(made.key, cache_limit, [&]() -> Memo<Code>::Made {
      const std::string image(made.cubin.empty() ? made.ptx : made.cubin);  // A copy is aligned, and ends in a zero.
      // The driver does not say what a module costs it. This much keeps at most 256 of them.
      return {new_shared<Code>(gpu_, image, program_->function.span()), 128 << 10};
    });
    for (std::size_t i = 0; i < launches.size(); ++i) {
      if (launches[i].is_rare == rare) add_kernel(i, std::move(emitted.kernels[i]), *part.code);
    }
  }

  void add_kernel(std::size_t i, KernelEntry entry, const Code& code) {
    const ContextGuard driver(gpu_);
    auto& [kernel, function] = kernels_[i];
    kernel = std::move(entry);
    most_arguments_ = std::max(most_arguments_, kernel.arguments.size());
    most_maps_ = std::max(most_maps_, program_->launches[i].tensor_maps.size());
    gpu_.check(driver->cuModuleGetFunction(&function, code.handle(), kernel.name.c_str()), "loading ", kernel.name);
    if (program_->launches[i].shared.empty()) return;
    // This only raises the limit, from 48 KB. Each launch says how much it takes. The author's own CUDA may have taken
    // some already.
    int& taken = facts_.static_shared_bytes[i];
    gpu_.check(driver->cuFuncGetAttribute(&taken, Driver::static_shared_bytes, function), "describing ", kernel.name);
    gpu_.check(driver->cuFuncSetAttribute(function, Driver::max_dynamic_shared_bytes,
                                          static_cast<int>(gpu_.target.max_shared_bytes()) - taken),
               "allowing shared memory for ", kernel.name);
  }

  [[nodiscard]] int count_clusters(const ContextGuard& driver, const ClusterQuery& query) const {
    // With too much shared memory, it is for the launch to say so.
    if (query.shared_bytes + facts_.static_shared_bytes[query.launch] > gpu_.target.max_shared_bytes()) return 1;
    const auto size = static_cast<unsigned>(query.cluster);
    const LaunchAttribute cluster{Driver::cluster_dimension, {size, 1, 1}};
    const LaunchConfig config{{size, 1, 1}, query.threads, static_cast<unsigned>(query.shared_bytes),
                              nullptr,      &cluster,      1};
    int count = 0;
    gpu_.check(driver->cuOccupancyMaxActiveClusters(&count, kernels_[query.launch].function, &config),
               "counting the clusters of ", kernels_[query.launch].entry.name);
    return std::max(count, 1);
  }

  /// Nothing tells tirpp when a graph runs, so what one has captured stays loaded, and may be blamed for any fault.
  void note_capture() const {
    for (const Part& part : parts_) {
      if (part.code) part.code->pin();
    }
    FaultAttribution::captured(*record_);
  }

  /// The driver reads as many bytes as the parameter has, and a little-endian value starts with its low ones.
  static const void* value_of(KernelArgument argument, const BoundArguments& bound, const LaunchSize& size) {
    switch (argument.from) {
      case KernelArgument::From::buffer: return &bound.buffers[argument.position].address;
      case KernelArgument::From::variable: return &bound.environment.values[argument.position].second;
      case KernelArgument::From::sm_count: return &bound.environment.sm_count;
      case KernelArgument::From::max_active_clusters: return &bound.environment.max_active_clusters;
      default: return &size.shared_offsets[argument.position];
    }
  }

  const Gpu& gpu_;
  std::shared_ptr<const Program> program_;
  CompileOptions options_;
  std::array<Part, 2> parts_;  // The usual launches, and the rare ones.
  Vector<Kernel> kernels_;     // For each launch.
  std::shared_ptr<FaultAttribution::Kernel> record_;
  LoadFacts facts_;
  std::size_t most_arguments_ = 1;
  std::size_t most_maps_ = 0;
};

TIRPP_INLINE std::shared_ptr<const LoadedModule> load_module(const Gpu& gpu, std::shared_ptr<const Program> program,
                                                             CompileOptions options) {
  return new_shared<const LoadedModule>(gpu, std::move(program), options);
}

TIRPP_INLINE std::shared_ptr<const LoadedModule> with_rare_launches(const LoadedModule& loaded) {
  const auto whole = new_shared<LoadedModule>(loaded);
  whole->load_rare_launches();
  return whole;
}

TIRPP_INLINE LaunchError no_workspace(const Program& program, std::size_t param, std::int64_t bytes,
                                      const std::string& device) {
  return {program.function.span(), concat("cannot launch ", program.function.name(), ": its workspace '",
                                          program.function.params()[param].name(), "' needs ", bytes, " bytes, which ",
                                          device, " does not have free")};
}

TIRPP_INLINE const LoadFacts& facts_of(const LoadedModule& loaded) { return loaded.facts(); }

TIRPP_INLINE bool launch_module(const LoadedModule& loaded, BoundArguments& bound, void* stream) {
  return loaded.launch(bound, stream);
}

TIRPP_INLINE std::vector<Resources> resources_of(const LoadedModule& loaded, const BoundArguments& bound) {
  return loaded.resources(bound);
}

}  // namespace tirpp::detail::cuda

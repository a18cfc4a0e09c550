// What a launch costs the host, beside a bare cuLaunchKernel.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string>
#include <tirpp/detail/driver/gpu.hpp>
#include <tirpp/detail/toolkit/driver_api.hpp>
#include <vector>

#include "compiling.hpp"

namespace work {

/// More for a launch to check: strides, an assertion, vectors and shared memory.
inline constexpr auto add_rows = tp::kernel(
    "add_rows(x, y, z)", [](const tp::Strided<const float, "m", "n">& x, const tp::Strided<const float, "m", "n">& y,
                            const tp::Strided<float, "m", "n">& z) {
      tp::assert_(x.extent(1) <= 128);
      const auto i = tp::cta_id(x.extent(0));
      const auto j = tp::thread_id(32) * 4;
      const auto row = tp::alloc_shared<float>({128});
      tp::if_(j + 3 < x.extent(1), [&] {
        row(tp::lanes<4>(j)) = x(i, tp::lanes<4>(j));
        z(i, tp::lanes<4>(j)) = row(tp::lanes<4>(j)) + y(i, tp::lanes<4>(j));
      });
    });

/// Two launches, with a workspace between them.
inline constexpr auto add_twice = tp::kernel(
    "add_twice(x, y, z)",
    [](const tp::Buffer<const float, 128>& x, const tp::Buffer<const float, 128>& y, const tp::Buffer<float, 128>& z) {
      const auto sum = tp::alloc_buffer<float>({128});
      tp::device_entry([&] { sum(tp::thread_id(128)) = x(tp::thread_id(128)) + y(tp::thread_id(128)); });
      tp::device_entry([&] { z(tp::thread_id(128)) = sum(127 - tp::thread_id(128)) * 2; });
    });

/// The kernel `add`, as a program without tirpp would hold it. It leaves the GPU's context current.
inline void* load_bare(const tp::Device& device) {
  const cuda::Driver& driver = cuda::Driver::get();
  const tp::Binary binary = tp::build(add, device.target());
  void* module = nullptr;
  void* function = nullptr;
  driver.check(driver.cuCtxPushCurrent_v2(tp::detail::DeviceAccess::gpu(device)->context), "taking the context");
  const bool jit = std::getenv("CUDA_FORCE_PTX_JIT") != nullptr;
  driver.check(driver.cuModuleLoadData(&module, jit ? binary.ptx().c_str() : binary.cubin().data()), "loading");
  driver.check(driver.cuModuleGetFunction(&function, module, "add_kernel"), "loading");
  return function;
}

struct Launches {
  const char* name;
  std::function<void(int)> launch;
  std::vector<double> seconds{};  ///< Of this thread's CPU, for one launch of each batch.
  long allocations = 0;

  /// A batch is too short to fill the GPU's queue.
  void time_batch(const tp::Device& device) {
    constexpr int batch = 500;
    const auto all = [&] {
      for (int i = 0; i < batch; ++i) launch(i);
    };
    device.synchronize();
    const long before = heap.allocations;
    const double time = work::seconds(all, CLOCK_THREAD_CPUTIME_ID);
    allocations += heap.allocations - before;
    seconds.push_back(time / batch);
  }
};

/// A line for each kind of launch, the bare one first: its name, a colon, and the seconds of each round.
/// Throws if `off_heap` is set and a launch allocates.
inline std::string launch(int rounds, bool off_heap) {
  using Tensors = std::array<tp::Tensor<float>, 3>;
  const tp::Device device = tp::Device::cuda();
  const tp::Tensor<float> memory(device, {3, 4, 256});
  const auto views = [&](const tp::detail::Sizes& shape, const tp::detail::Sizes& strides) {
    return Tensors{memory.view(shape, strides, 0), memory.view(shape, strides, 1024),
                   memory.view(shape, strides, 2048)};
  };
  const std::array vectors{views({128}, {}), views({127}, {})};
  const std::array matrices{views({1, 128}, {256, 1}), views({4, 64}, {128, 1})};
  const auto flat = tp::compile(add, device);
  const auto rows = tp::compile(add_rows, device);
  const auto twice = tp::compile(add_twice, device);
  const auto call = [](const tp::Executable& run, const Tensors& on) { run(on[0], on[1], on[2]); };
  auto* const stream = std::bit_cast<CUstream_st*>(std::uintptr_t{1});  // The default stream, by its own handle.
  const auto bare = [&, function = load_bare(device), &driver = cuda::Driver::get()](int /*round*/) {
    const auto address = [&](int i) { return std::bit_cast<std::uintptr_t>(vectors[0][i].data()); };
    std::array pointers{address(0), address(1), address(2)};
    int n = 128;
    std::array<void*, 4> values{pointers.data(), &pointers[1], &pointers[2], &n};
    driver.check(driver.cuLaunchKernel(function, 1, 1, 1, 256, 1, 1, 0, nullptr, values.data(), nullptr), "launching");
  };
  std::vector<Launches> cases{{"bare cuLaunchKernel", bare},
                              {"vectors", [&](int) { call(flat, vectors[0]); }},
                              {"vectors, on(stream)", [&](int) { call(flat.on(stream), vectors[0]); }},
                              {"vectors, new sizes", [&](int i) { call(flat, vectors[i % 2]); }},
                              {"strided matrices", [&](int) { call(rows, matrices[1]); }},
                              {"matrices, new sizes", [&](int i) { call(rows, matrices[i % 2]); }},
                              {"two, with a workspace", [&](int) { call(twice, vectors[0]); }}};
  for (int round = 0; round < rounds; ++round) {
    for (Launches& each : cases) each.time_batch(device);
  }
  std::string lines;
  for (const Launches& each : cases) {
    if (off_heap && each.allocations != 0)
      throw std::logic_error(concat(each.name, ": the launches took from the heap ", each.allocations, " times"));
    lines += concat(each.name, ':');
    for (const double time : each.seconds) lines += numbers({time});
    lines += '\n';
  }
  return lines;
}

}  // namespace work

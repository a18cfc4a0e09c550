// What the runtime costs the host.
//
//   host_costs cache        a hit on disk in a new process, beyond making the source
//   host_costs launch       a launch's share of the host, for a driver that runs nothing
//   host_costs gpu          a launch beside a bare cuLaunchKernel, for a real driver
//   host_costs allocations  only that a launch takes nothing from the heap
#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <functional>
#include <string>
#include <tirpp/cuda/build.hpp>
#include <tirpp/cuda/driver_api.hpp>
#include <tirpp/cuda/gpu.hpp>
#include <tirpp/lower/lower.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace {

namespace tp = tirpp;
namespace cuda = tp::detail::cuda;

thread_local long allocations = 0;

constexpr auto add = tp::kernel(
    "add(x, y, z)",
    [](const tp::Buffer<const float, "n">& x, const tp::Buffer<const float, "n">& y, const tp::Buffer<float, "n">& z) {
      const auto i = tp::cta_id(tp::ceildiv(x.extent(0), 128)) * 128 + tp::thread_id(128);
      tp::if_(i < x.extent(0), [&] { z(i) = x(i) + y(i); });
    });

/// More for a launch to check: strides, an assertion, vectors and shared memory.
constexpr auto add_rows = tp::kernel(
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
constexpr auto add_twice = tp::kernel(
    "add_twice(x, y, z)",
    [](const tp::Buffer<const float, 128>& x, const tp::Buffer<const float, 128>& y, const tp::Buffer<float, 128>& z) {
      const auto sum = tp::alloc_buffer<float>({128});
      tp::device_entry([&] { sum(tp::thread_id(128)) = x(tp::thread_id(128)) + y(tp::thread_id(128)); });
      tp::device_entry([&] { z(tp::thread_id(128)) = sum(127 - tp::thread_id(128)) * 2; });
    });

/// A kernel whose binary is large.
constexpr auto unrolled = tp::kernel("unrolled(x)", [](const tp::Buffer<float, "n">& x) {
  for (int i = 0; i < 256; ++i) x(i) = tp::exp(x(i + 1));
});

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// A new process's first compilation. It prints the milliseconds from the source to the binary, and the binary's size.
int first_compilation(const tp::ir::Source& kernel) {
  const tp::Target target = tp::Target::sm(90);
  const tp::detail::Program program = tp::detail::lower(kernel(target), target, tp::detail::Pipeline::optimized);
  const std::string source = cuda::emit(program, {}).source;
  const auto start = std::chrono::steady_clock::now();
  const cuda::Compiled made = cuda::compile_cached(source, program, {}, cuda::Output::cubin);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("%f %zu\n", time.count(), made.key.size() + made.bytes->size());
  return 0;
}

bool measure_cache() {
  std::string folder = std::filesystem::temp_directory_path() / "tirpp-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
  setenv("TIRPP_CACHE_DIR", folder.c_str(), 1);
  unsetenv("TIRPP_CACHE_SIZE");
  setenv("SELF", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);
  std::printf("%-10s %10s %10s %10s %8s\n", "kernel", "entry, KB", "miss, ms", "hit, ms", "ratio");
  bool fast = true;
  for (const std::string name : {"add", "unrolled"}) {
    std::size_t bytes = 0;
    const auto child = [&] {
      double time = 0;
      std::FILE* pipe = popen(("\"$SELF\" " + name).c_str(), "r");
      if (pipe == nullptr || std::fscanf(pipe, "%lf %zu", &time, &bytes) != 2 || pclose(pipe) != 0)
        throw std::runtime_error("the child failed");
      return time;
    };
    std::vector<double> misses;
    std::vector<double> hits;
    for (int round = 0; round < 5; ++round) {
      std::filesystem::remove_all(folder);
      misses.push_back(child());
      for (int again = 0; again < 5; ++again) hits.push_back(child());
    }
    std::printf("%-10s %10zu %10.1f %10.3f %8.0f\n", name.c_str(), bytes >> 10, median(misses), median(hits),
                median(misses) / median(hits));
    fast = fast && median(hits) <= 0.5;
  }
  std::filesystem::remove_all(folder);
  return fast;
}

/// The kernel `add`, as a program without tirpp would hold it. It leaves the GPU's context current.
void* load_bare(const tp::Device& device) {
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

struct Case {
  const char* name;
  std::function<void(int)> launch;
  std::vector<double> times{};
  long allocations = 0;
};

/// Times one batch, which is too short to fill the GPU's queue, in nanoseconds of this thread's CPU for each launch.
void time_batch(Case& which, const tp::Device& device) {
  constexpr int batch = 500;
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
  };
  device.synchronize();
  const long before = allocations;
  const double start = now();
  for (int i = 0; i < batch; ++i) which.launch(i);
  const double end = now();
  which.allocations += allocations - before;
  which.times.push_back((end - start) / batch);
}

bool measure_launches(const std::string& mode) {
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
    driver.check(driver.cuLaunchKernel(function, 1, 1, 1, 128, 1, 1, 0, nullptr, values.data(), nullptr), "launching");
  };
  std::vector<Case> cases{{"bare cuLaunchKernel", bare},
                          {"vectors", [&](int) { call(flat, vectors[0]); }},
                          {"vectors, on(stream)", [&](int) { call(flat.on(stream), vectors[0]); }},
                          {"vectors, new sizes", [&](int i) { call(flat, vectors[i % 2]); }},
                          {"strided matrices", [&](int) { call(rows, matrices[1]); }},
                          {"matrices, new sizes", [&](int i) { call(rows, matrices[i % 2]); }},
                          {"two, with a workspace", [&](int) { call(twice, vectors[0]); }}};
  for (int round = 0; round < (mode == "allocations" ? 1 : 201); ++round) {
    for (Case& each : cases) time_batch(each, device);
  }
  std::printf("%-22s %8s %12s %7s %12s\n", "three tensors", "ns", "beyond bare", "ratio", "allocations");
  const double least = median(cases[0].times);
  bool good = true;
  for (const Case& each : cases) {
    const double time = median(each.times);
    std::printf("%-22s %8.0f %12.0f %7.2f %12ld\n", each.name, time, time - least, time / least, each.allocations);
    good = good && (mode == "gpu" || each.allocations == 0) && (mode != "launch" || time - least < 200);
  }
  return good && (mode != "gpu" || median(cases[1].times) <= 1.05 * least);
}

}  // namespace

// Inlined, these would make the compiler take `free` for a mismatch with `new`.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int main(int argc, char** argv) {
  const std::string mode = argc == 2 ? argv[1] : "";
  if (mode == "add") return first_compilation(add);
  if (mode == "unrolled") return first_compilation(unrolled);
  if (mode != "cache" && mode != "launch" && mode != "gpu" && mode != "allocations") {
    std::fputs("usage: host_costs cache | launch | gpu | allocations\n", stderr);
    return 2;
  }
  if (mode == "cache" ? measure_cache() : measure_launches(mode)) return 0;
  std::puts("the aim is missed");
  return 1;
}

// tirpp inside its caller's CUDA program: streams, events, graphs, devices, threads, faults and the process's end.
#include <malloc.h>

#include <algorithm>
#include <future>
#include <optional>

#include "process.hpp"
#include "runtime/own_stream.hpp"
#include "tirpp/detail/kernels/tuned.hpp"
#include "tirpp/detail/nvrtc/nvrtc_release.hpp"

#if __has_include(<nvrtc.h>)
#include <cuda.h>

namespace {

using Ints = std::vector<int>;
using Vector = tp::Tensor<int>;
using test::contains;
using test::is_on_mock;
using test::mock;
using test::OwnStream;
using tp::detail::concat;

constexpr auto append = tp::kernel("append(digit, x)", [](const tp::Expr<int>& digit, const tp::Buffer<int, "n">& x) {
  const auto i = tp::thread_id(x.extent(0));
  x(i) = x(i) * 10 + digit;
});

/// Two launches, with a workspace between them.
constexpr auto reverse = tp::kernel("reverse(x)", [](const tp::Buffer<int, "n">& x) {
  const auto n = x.extent(0);
  const auto copy = tp::alloc_buffer<int>({n + 4096}, "copy");
  tp::device_entry([&] { copy(tp::thread_id(n)) = x(tp::thread_id(n)); });
  tp::device_entry([&] { x(tp::thread_id(n)) = copy(n - 1 - tp::thread_id(n)); });
});

}  // namespace

DEVICE_TEST("the caller's events order launches on the caller's streams") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const auto run = tp::compile(append, test::device());
  const Vector x(test::device(), {2});
  const OwnStream first;
  const OwnStream second;
  CUevent event = nullptr;
  DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  for (int digit = 1; digit <= 4; ++digit) {
    CUstream stream = digit % 2 == 0 ? first.handle : second.handle;
    DRIVER(cuStreamWaitEvent, stream, event, 0);
    run.on(stream)(digit, x);
    DRIVER(cuEventRecord, event, stream);
  }
  DRIVER(cuEventSynchronize, event);
  Ints found(2);
  DRIVER(cuMemcpyDtoH_v2, found.data(), reinterpret_cast<CUdeviceptr>(x.data()), 2 * sizeof(int));
  CHECK(found == Ints{1234, 1234});
  DRIVER(cuEventDestroy_v2, event);
}

DEVICE_TEST("a graph replays captured launches and their workspaces, after the executables have ended") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const test::Setting no_cache("TIRPP_CACHE_SIZE", "0");
  const Vector x(test::device(), {3}, {1, 2, 3});
  const OwnStream stream;
  CUgraph graph = nullptr;
  {
    const auto first = tp::compile(append, test::device()).on(stream.handle);
    const auto second = tp::compile(reverse, test::device()).on(stream.handle);
    // In this mode any wait, and any allocation that is not in the stream's order, spoils the capture.
    DRIVER(cuStreamBeginCapture_v2, stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
    first(7, tp::borrow(test::device(), x.data(), {2}));
    second(x);
    first(8, x.view({1}));
  }
  DRIVER(cuStreamEndCapture, stream.handle, &graph);
  CHECK(x.to_vector() == Ints{1, 2, 3});
  CUgraphExec replay = nullptr;
  DRIVER(cuGraphInstantiateWithFlags, &replay, graph, 0);
  DRIVER(cuGraphLaunch, replay, stream.handle);
  DRIVER(cuGraphLaunch, replay, stream.handle);
  CHECK(x.to_vector() == Ints{178, 277, 387});
  DRIVER(cuGraphExecDestroy, replay);
  DRIVER(cuGraphDestroy, graph);
}

DEVICE_TEST("one kernel is loaded for each device, and another's tensors and streams are refused by name") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  if (tp::Device::cuda_count() < 2) return test::skip("it needs two GPUs");
  const std::array devices{tp::Device::cuda(0), tp::Device::cuda(1)};
  const std::array x{Vector(devices[0], {1}), Vector(devices[1], {1})};
  const auto on = [&](int i) { return tp::kernels::detail::compiled(devices[i], 0, [](int) { return append; }); };
  const OwnStream stream(1);
  on(0)(1, x[0]);
  on(1).on(stream.handle)(2, x[1]);
  on(0)(3, x[0]);
  test::check_throws<tp::LaunchError>({"'x' is on cuda:1", "runs on cuda:0"}, [&] { on(0)(4, x[1]); });
  test::check_throws<tp::LaunchError>({"append", "cuda:0", "a stream must"}, [&] { on(0).on(stream.handle)(5, x[0]); });
  CHECK((x[0].to_vector() == Ints{13} && x[1].to_vector() == Ints{2}));
}

DEVICE_TEST("threads share one executable, each with its own sizes and workspaces") {
  const auto run = tp::compile(reverse, test::device());
  const auto work = [&](int size) {
    Ints values = test::counting<int>(size);
    const Vector x(test::device(), {size}, values);
    for (int round = 0; round < 201; ++round) run(x);
    std::ranges::reverse(values);
    return x.to_vector() == values;
  };
  std::vector<std::future<bool>> results;
  for (int size = 2; size < 6; ++size) results.push_back(std::async(std::launch::async, work, size));
  for (auto& result : results) CHECK(result.get());
}

DEVICE_TEST("a compiled kernel reports its registers, spills, shared memory and occupancy") {
  const auto two = tp::kernel("two(x)", [](const tp::Buffer<float, "n">& x) {
    tp::device_entry([&] {
      const auto t = tp::thread_id(40);
      const auto staged = tp::alloc_shared<float>({x.extent(0)});
      staged(t) = x(t);
      tp::cta_sync();
      x(t) = staged(39 - t);
    });
    // A thread of so large a CTA has at most 64 registers, and this holds 80 values over a barrier.
    tp::device_entry([&] {
      const auto t = tp::thread_id(1024);
      std::vector<tp::Expr<float>> held;
      for (int i = 0; i < 80; ++i) held.push_back(tp::let(x(t + i)));
      tp::cta_sync();
      for (int i = 0; i < 80; ++i) x(t + i) = held[79 - i];
    });
  });
  const auto run = tp::compile(two, test::device());
  const tp::Tensor<float> x(test::device(), {15000});
  test::check_throws<tp::LaunchError>({test::device().is_simulator() ? "simulator" : "1 arguments"},
                                      [&] { (void)run.resources(x, x); });
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const std::vector<tp::Resources> large = run.resources(x);
  const tp::Resources small = run.resources(x.view({40})).at(0);
  REQUIRE(large.size() == 2);
  CHECK((large[0].name == "two_kernel" && large[1].name != large[0].name));
  CHECK((large[0].registers > 0 && large[1].registers <= 64));
  CHECK((large[0].spill_bytes == 0 && large[0].local_bytes == 0 && large[1].spill_bytes >= 16 * 4));
  CHECK((large[0].threads == 40 && large[0].shared_bytes == 60000 && small.shared_bytes == 160));
  CHECK(large[0].ctas_per_sm == test::device().target().max_shared_bytes() / 60000);
  CHECK(small.ctas_per_sm >= 16);
  int most = 0;
  DRIVER(cuDeviceGetAttribute, &most, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 0);
  CHECK(large[0].occupancy == large[0].ctas_per_sm * 64.0 / most);
}

DEVICE_TEST("a fault names the kernels that may have caused it, and no others") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  if (!test::is_alone("a fault names the kernels")) return;
  const auto stray =
      tp::kernel("stray(x)", [](const tp::Buffer<int, 1>& x) { x(tp::cast<std::int64_t>(x(0)) << 40) = 1; });
  const Vector x(test::device(), {1}, {1});
  const auto earlier = tp::compile(reverse, test::device());
  const auto innocent = tp::compile(append, test::device());
  earlier(x);
  test::device().synchronize();
  innocent(1, x);
  tp::compile(stray, test::device())(x);
  const auto check = [&](const std::function<void()>& action) {
    const std::string message = test::thrown<tp::LaunchError>(action).what();
    test::check_has(message, {"ILLEGAL_ADDRESS", "append (", "stray (", concat(stray.ir().span())});
    CHECK_FALSE(contains(message, "reverse"));
  };
  check([&] { (void)x.to_vector(); });
  check([&] { earlier(x); });
  check([&] { (void)tp::compile(append, test::device(), {.line_info = true}); });
}

namespace {

void append_ready(int digit, const Vector& x) {
  tp::kernels::detail::compiled(x.device(), 0, [](int) { return append; })(digit, x);
}

/// It is made before all that the library sets up, and so ends after it.
struct Last {
  Last() = default;
  Last(const Last&) = delete;
  Last& operator=(const Last&) = delete;
  ~Last() {
    if (!x) return;
    try {
      append_ready(2, *x);
      tp::compile(append, x->device(), {.fast_math = true})(3, *x);
      if (x->to_vector() != Ints{123}) std::_Exit(1);
    } catch (const tp::Error& error) {
      // A driver may have shut down by now.
      if (!contains(error.what(), "DEINITIALIZED")) std::_Exit(1);
    }
  }

  std::optional<Vector> x;
} last;

}  // namespace

DEVICE_TEST("the destructor of a static object can still launch") {
  if (!test::is_alone("the destructor of a static object")) return;
  (void)tp::compile(append, test::device(), {.fast_math = true});
  append_ready(1, last.x.emplace(test::device(), tp::detail::Sizes{1}));
  CHECK(last.x->to_vector() == Ints{1});
}

TEST_CASE("a GPU that NVRTC does not know is given PTX") {
  if (!is_on_mock("a GPU that NVRTC does not know", "MOCK_SM=990")) return;
  const auto run = tp::compile(append, tp::Device::cuda());
  CHECK((mock().cubins == 0 && mock().ptx == 1));
  CHECK_FALSE(run.resources(1, Vector(tp::Device::cuda(), {1})).at(0).spill_bytes);
}

TEST_CASE("the driver is asked for nothing but the launch and the same code is loaded once") {
  if (!is_on_mock("the driver is asked for nothing but")) return;
  const Vector x(tp::Device::cuda(), {4});
  (void)tp::compile(append, x.device());
  std::optional run = tp::compile(append, x.device());
  const MockLog before = mock();
  (*run)(1, x);
  run->on(CU_STREAM_PER_THREAD)(2, x.view({2}));
  run.reset();
  CHECK((mock().launches == 2 && mock().others == before.others && mock().cubins == 1));
}

namespace {

struct Growth {
  double heap = 0;
  double device = 0;
};

/// The bytes that each of `count` calls of `step` holds on to, once the caches have filled.
Growth growth(int count, const std::function<void(int)>& step) {
  const auto stream = test::device().is_simulator() ? nullptr : std::make_unique<OwnStream>();
  const auto in_use = [&] {
    test::device().synchronize();
    std::size_t spare = 0;
    std::size_t total = 0;
    if (stream) DRIVER(cuMemGetInfo_v2, &spare, &total);
    const auto heap = mallinfo2();
    return Growth{static_cast<double>(heap.uordblks + heap.hblkhd), static_cast<double>(total - spare)};
  };
  for (int i = 0; i < count / 10; ++i) step(count + i);
  const Growth before = in_use();
  for (int i = 0; i < count; ++i) step(i);
  const Growth after = in_use();
  return {(after.heap - before.heap) / count, (after.device - before.device) / count};
}

/// The smallest block of the heap has 32 bytes. Less than that is a driver's own tables growing.
constexpr double no_block = 24;

}  // namespace

DEVICE_TEST("no leak in 100000 launches") {
  if (!test::is_long_run()) return test::skip("`./dev test leaks` runs it");
  const auto run = tp::compile(reverse, test::device());
  const Vector x(test::device(), {8});
  const Growth each = growth(100'000, [&](int i) { run(x.view({1 + i % 8})); });
  MESSAGE("bytes for each launch: ", each.heap, " of the heap, and ", each.device, " of the device");
  CHECK(each.heap < (test::device().is_simulator() ? 0.1 : no_block));
  CHECK(each.device < 1024);  // A workspace has 16 KB.
}

DEVICE_TEST("no leak in 1000 compilations") {
  if (!test::is_long_run()) return test::skip("`./dev test leaks` runs it");
  const test::TemporaryFolder folder;
  const test::Setting place("TIRPP_CACHE_DIR", folder.path);
  const test::Setting size("TIRPP_CACHE_SIZE", "32K");
  const auto fill = [](int i) { return tp::kernel(concat("fill", i), [=](const tp::Buffer<int, 1>& y) { y(0) = i; }); };
  // NVRTC keeps a little of each compilation, so it runs alone first.
  const Growth alone = growth(1000, [&](int i) {
    if (test::device().is_simulator()) return;
    const auto& nvrtc = tp::detail::cuda::NvrtcRelease::get().open();
    const std::string target = concat("-arch=", std::getenv("CUDA_FORCE_PTX_JIT") != nullptr ? "compute_80" : "sm_80");
    const std::array options{target.c_str(), "--minimal", "--no-cache"};
    void* program = nullptr;
    nvrtc.nvrtcCreateProgram(&program, tp::emit_cuda(fill(i)).c_str(), "kernel.cu", 0, nullptr, nullptr);
    REQUIRE(nvrtc.nvrtcCompileProgram(program, nvrtc.major >= 13 ? 3 : 1, options.data()) == 0);
    nvrtc.nvrtcDestroyProgram(&program);
  });
  const Vector x(test::device(), {1});
  const Growth each = growth(1000, [&](int i) {
    tp::compile(fill(i), x.device())(x);
    REQUIRE(x.to_vector()[0] == i);
  });
  MESSAGE("bytes for each compilation: ", each.heap, " of the heap, beside ", alone.heap, " for NVRTC alone");
  CHECK(each.heap - alone.heap < no_block);
  CHECK(each.device < 4096);
}
#else
CASES_NEED("nvrtc.h")
#endif

// The memory that tirpp asks the driver about: workspaces and their pool, a graph's allocations, and tensor maps.
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "process.hpp"
#include "runtime/exported.hpp"
#include "runtime/own_stream.hpp"
#include "tirpp/detail/toolkit/shared_library.hpp"

namespace {

using Ints = std::vector<int>;
using std::int64_t;
using test::check_has;
using test::mock;
using test::Setting;

/// Adds one to `x`, and reverses it through a workspace of `bytes`. Another comes before that one.
constexpr auto reverse =
    tp::kernel("reverse(bytes, x)", [](const tp::Expr<int64_t>& bytes, const tp::Buffer<int, 4>& x) {
      const auto first = tp::alloc_buffer<int>({4}, "first");
      const auto second = tp::alloc_buffer<int>({bytes / 4}, "second");
      tp::device_entry([&] {
        x(tp::thread_id(4)) += 1;
        first(tp::thread_id(4)) = x(tp::thread_id(4));
      });
      tp::device_entry([&] { second(3 - tp::thread_id(4)) = first(tp::thread_id(4)); });
      tp::device_entry([&] { x(tp::thread_id(4)) = second(tp::thread_id(4)); });
    });

}  // namespace

DEVICE_TEST("a workspace that cannot be had is named, and no output is touched") {
  const tp::Tensor<int> x(test::device(), {4}, {1, 2, 3, 4});
  const auto run = tp::compile(reverse, test::device());
  const auto refused = [&](int64_t bytes, const std::string& size) {
    const std::string what = "reverse: its workspace 'second' needs " + size;
    test::check_throws<tp::LaunchError>({"device_memory_test.cpp:", what}, [&] { run(bytes, x); });
    if (!test::device().is_simulator()) check_has(test::Exported(reverse)(bytes, x), {what});
  };
  refused(int64_t{1} << 50, "1 TB or more");
  // A host may promise memory that it does not have.
  if (!test::device().is_simulator()) refused(1'000'000'000'000, "1000000000000 bytes");
  run(16, x);
  CHECK(x.to_vector() == Ints{5, 4, 3, 2});
}

#if __has_include(<nvrtc.h>)
namespace {

/// A kernel, compiled and exported. Each gives its message, which is empty if it was launched.
template <class... Arguments>
auto both_ways(const tp::ir::Source& kernel) {
  const tp::Device device = tp::Device::cuda();
  const auto compiled = [run = tp::compile(kernel, device)](CUstream stream, const Arguments&... arguments) {
    try {
      run.on(stream)(arguments...);
    } catch (const tp::LaunchError& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  const auto exported = [run = std::make_shared<test::Exported>(kernel, std::vector{device.target()})](
                            CUstream stream, const Arguments&... arguments) {
    return run->on(0, stream, arguments...);
  };
  return std::array<std::function<std::string(CUstream, const Arguments&...)>, 2>{compiled, exported};
}

auto reversers() { return both_ways<int64_t, tp::Tensor<int>>(reverse); }

/// The first workspace of the process is taken during a capture, in the mode that allows the least.
void check_workspaces_in_a_graph() {
  for (const auto& run : reversers()) {
    const tp::Tensor<int> x(test::device(), {4}, {10, 20, 30, 40});
    const test::OwnStream stream;
    CUgraph graph = nullptr;
    CUgraphExec replay = nullptr;
    DRIVER(cuStreamBeginCapture_v2, stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK(run(stream.handle, 4096, x).empty());
    DRIVER(cuStreamEndCapture, stream.handle, &graph);
    DRIVER(cuGraphInstantiateWithFlags, &replay, graph, 0);
    DRIVER(cuGraphLaunch, replay, stream.handle);
    CHECK(run(stream.handle, 4096, x).empty());
    DRIVER(cuGraphLaunch, replay, stream.handle);
    CHECK(x.to_vector() == Ints{43, 33, 23, 13});
    DRIVER(cuGraphExecDestroy, replay);
    DRIVER(cuGraphDestroy, graph);
  }
}

}  // namespace

DEVICE_TEST("workspaces serve streams and graphs on a device with pools") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  if (test::is_alone("workspaces serve streams and graphs on a device with pools")) check_workspaces_in_a_graph();
}

DEVICE_TEST("workspaces serve streams and graphs on an emulated device with none") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  if (test::is_alone("workspaces serve streams and graphs on an emulated", "export PTXRUN_POOLS=0"))
    check_workspaces_in_a_graph();
}

DEVICE_TEST("memory that is allocated during a capture can be borrowed for it") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const auto fill = tp::kernel("fill(x)", [](const tp::Buffer<int, 2>& x) { x(tp::thread_id(2)) = 7; });
  for (const auto& run : both_ways<tp::Tensor<int>>(fill)) {
    const tp::Tensor<int> out(test::device(), {2});
    const test::OwnStream stream;
    CUdeviceptr address = 0;
    CUgraph graph = nullptr;
    CUgraphExec replay = nullptr;
    DRIVER(cuStreamBeginCapture_v2, stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
    DRIVER(cuMemAllocAsync, &address, 16, stream.handle);
    CHECK(run(stream.handle, tp::borrow(test::device(), std::bit_cast<int*>(address), {4}).view({2}, {}, 2)).empty());
    DRIVER(cuMemcpyDtoDAsync_v2, std::bit_cast<CUdeviceptr>(out.data()), address + 8, 8, stream.handle);
    DRIVER(cuMemFreeAsync, address, stream.handle);
    DRIVER(cuStreamEndCapture, stream.handle, &graph);
    DRIVER(cuGraphInstantiateWithFlags, &replay, graph, 0);
    DRIVER(cuGraphLaunch, replay, stream.handle);
    CHECK(out.to_vector() == Ints{7, 7});
    DRIVER(cuGraphExecDestroy, replay);
    DRIVER(cuGraphDestroy, graph);
  }
}

DEVICE_TEST("a graph keeps the tensors that it has captured") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const auto add =
      tp::kernel("add(x, y)", [](const tp::Buffer<const int, 1>& x, const tp::Buffer<int, 1>& y) { y(0) += x(0); });
  const auto run = tp::compile(add, test::device());
  const tp::Tensor<int> y(test::device(), {1});
  const test::OwnStream stream;
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  {
    const tp::Tensor<int> x(test::device(), {2}, {4, 5});
    DRIVER(cuStreamBeginCapture_v2, stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
    run.on(stream.handle)(x.view({1}, {}, 1), y);
  }
  DRIVER(cuStreamEndCapture, stream.handle, &graph);
  DRIVER(cuGraphInstantiateWithFlags, &replay, graph, 0);
  DRIVER(cuGraphDestroy, graph);
  const tp::Tensor<int> successor(test::device(), {2}, {100, 100});
  DRIVER(cuGraphLaunch, replay, stream.handle);
  CHECK(y.to_vector() == Ints{5});
  DRIVER(cuGraphExecDestroy, replay);
}

TEST_CASE("a captured tensor is freed at the first wait after its graph has ended") {
  if (!test::is_on_mock("a captured tensor is freed", "MOCK_CAPTURE=1")) return;
  const tp::Device device = tp::Device::cuda();
  const auto run = tp::compile(reverse, device);
  for (CUstream stream : {CU_STREAM_PER_THREAD, CU_STREAM_LEGACY}) run.on(stream)(16, tp::Tensor<int>(device, {4}));
  for (std::uint64_t held = 32; CUstream stream : {CU_STREAM_PER_THREAD, CU_STREAM_LEGACY}) {
    device.synchronize();
    CHECK(mock().plain_bytes == std::exchange(held, held - 16));
    // The mock's handles are plain pointers, and its graph is the stream itself.
    CHECK(tp::detail::cuda::SharedLibrary({"libcuda.so.1"}).find<int(void*)>("cuGraphDestroy")(stream) == 0);
  }
  device.synchronize();
  CHECK(mock().plain_bytes == 0);
}

TEST_CASE("a pointer that the driver does not know goes only into a graph and only if it is not the host's") {
  if (!test::is_on_mock("a pointer that the driver does not know")) return;
  const tp::Tensor<int> x(tp::Device::cuda(), {4});
  std::array<int, 4> on_host{};
  const auto runs = reversers();
  const auto known_before = tp::borrow(x.device(), on_host.data(), {4});
  const Setting unmapped("MOCK_UNMAPPED", "1");
  const auto unknown = tp::borrow(x.device(), x.data(), {4}).view({4});
  for (const auto& run : runs) check_has(run(CU_STREAM_PER_THREAD, 16, unknown), {"'x' is not memory of"});
  const Setting capture("MOCK_CAPTURE", "1");
  check_has(runs[1](CU_STREAM_PER_THREAD, 16, known_before), {"'x' is not memory of"});
  test::check_throws<tp::LaunchError>({"not memory of"}, [&] { tp::borrow(x.device(), on_host.data(), {4}); });
  {
    const Setting foreign("MOCK_OWNER", "1");
    check_has(runs[1](CU_STREAM_PER_THREAD, 16, unknown), {"'x' is not memory of"});
    test::check_throws<tp::LaunchError>({"not memory of"}, [&] { tp::borrow(x.device(), x.data(), {4}); });
  }
  CHECK(mock().launches == 0);
  for (const auto& run : runs) CHECK(run(CU_STREAM_PER_THREAD, 16, unknown).empty());
  const Setting graph_has_run("MOCK_UNMAPPED", "0");
  for (const auto& run : runs) CHECK(run(nullptr, 16, unknown).empty());
}

TEST_CASE("one pool keeps a bounded share of the memory and gives it up for a tensor") {
  if (!test::is_on_mock("one pool keeps a bounded share")) return;
  const tp::Tensor<int> x(tp::Device::cuda(), {4});
  constexpr int64_t most = MockLog::memory_bytes / 4 * 3;
  for (long pools = 0; const auto& run : reversers()) {
    CHECK((run(nullptr, most, x).empty() && run(nullptr, 16, x).empty() && !run(nullptr, 2 * most, x).empty()));
    CHECK((mock().pools == ++pools && mock().pooled_bytes == 0 && mock().kept_bytes == most + 16));
    CHECK(mock().release_threshold == MockLog::memory_bytes / 32);
  }
  CHECK(tp::Tensor<std::uint8_t>(x.device(), {most}).size() == most);
  test::check_throws<tp::LaunchError>({"allocating"}, [&] { tp::Tensor<std::uint8_t>(x.device(), {2 * most}); });
}

TEST_CASE("the default pool serves if no other can be made") {
  if (!test::is_on_mock("the default pool serves", "MOCK_POOLS=1")) return;
  const tp::Tensor<int> x(tp::Device::cuda(), {4});
  for (const auto& run : reversers()) CHECK(run(nullptr, 16, x).empty());
  CHECK((mock().launches == 6 && mock().pools == 0 && mock().pooled_bytes == 0));
}

TEST_CASE("with no pools a workspace is freed unless a graph has it") {
  if (!test::is_on_mock("with no pools a workspace", "MOCK_POOLS=0 MOCK_CAPTURE=1")) return;
  const tp::Tensor<int> x(tp::Device::cuda(), {4});
  for (const auto& run : reversers()) {
    const std::uint64_t before = mock().plain_bytes;
    CHECK((run(nullptr, 64, x).empty() && mock().plain_bytes == before));
    CHECK((run(CU_STREAM_PER_THREAD, 64, x).empty() && mock().plain_bytes == before + 80));
  }
}

namespace {

/// Whether bit 85 of a tensor map is cleared, compiled and exported, for spans just below 128 KB and of that size.
Ints cleared_bits() {
  const auto load = tp::kernel("load(x)", [](const tp::Strided<const float, "m", "n">& x) {
    const auto box = tp::alloc_shared<float>({2, 4}, "box");
    const auto arrived = tp::alloc_shared<std::uint64_t>({1}, "arrived");
    tp::tma_load(box(0, 0), x(0, 0), {{2, 4}}, arrived(0));
  });
  const tp::Tensor<float> memory(tp::Device::cuda(), {32'768});
  Ints cleared;
  for (const auto& run : both_ways<tp::Tensor<float>>(load)) {
    for (const int columns : {7, 8}) {
      CHECK(run(nullptr, memory.view({2, columns}, {32'760, 1})) == "");
      CHECK((mock().map_word | 1 << 21) == UINT64_MAX);
      cleared.push_back(mock().map_word != UINT64_MAX ? 1 : 0);
    }
  }
  return cleared;
}

}  // namespace

TEST_CASE("the map of a small tensor is mended for a driver up to CUDA 13.1") {
  if (test::is_on_mock("the map of a small tensor is mended", "MOCK_VERSION=13010"))
    CHECK(cleared_bits() == Ints{1, 0, 1, 0});
}

TEST_CASE("the maps of a later driver are left as they are") {
  if (test::is_on_mock("the maps of a later driver", "MOCK_VERSION=13020")) CHECK(cleared_bits() == Ints(4));
}
#else
CASES_NEED("nvrtc.h")
#endif

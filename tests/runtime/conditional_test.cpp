// Launches that have a condition, and the rare ones among them, which a GPU gets only when a call needs one.
#include "runtime/conditional.hpp"

#include <array>
#include <filesystem>
#include <future>
#include <random>
#include <string>
#include <vector>

#include "process.hpp"
#include "runtime/own_stream.hpp"
#include "tirpp/autotune.hpp"
#include "tirpp/detail/lower/lower.hpp"

namespace {

namespace ir = tp::ir;
using Floats = tp::Tensor<float>;
using test::by_vectors_or_elements;
using test::check_throws;
using test::fast_if;
using tp::detail::index_op;

Floats counted(const tp::Device& device = test::device()) { return {device, {200}, test::counting<float>(200)}; }

/// What has been added to each element of `x` to give that of `y`.
float added(const Floats& x, const Floats& y) {
  const std::vector<float> before = x.to_vector();
  const std::vector<float> after = y.to_vector();
  for (std::size_t i = 0; i < before.size(); ++i) REQUIRE(after[i] - before[i] == after[0] - before[0]);
  return after[0] - before[0];
}

/// The dumps in `folder` whose names end so, one after another.
std::string dumped(const test::TemporaryFolder& folder, const std::string& ending) {
  std::string all;
  for (const auto& file : std::filesystem::directory_iterator(folder.path)) {
    if (file.path().native().ends_with(ending)) all += test::text_of(file.path());
  }
  return all;
}

}  // namespace

DEVICE_TEST("each call takes the launch whose condition holds, also if only an address has changed") {
  const auto run = tp::compile(by_vectors_or_elements(), test::device());
  const Floats memory = counted();
  std::mt19937 random(1);
  // parts, the columns, the stride, and where x and y start. Each round changes one.
  const std::array<std::array<int, 4>, 5> choices{
      {{1, 2, 2, 0}, {4, 8, 8, 7}, {8, 12, 16, 10}, {0, 4, 8, 2}, {100, 104, 108, 101}}};
  std::array now{1, 4, 8, 0, 100};
  int fast_calls = 0;
  for (int round = 0; round < 200; ++round) {
    const std::size_t changed = random() % now.size();
    now[changed] = choices[changed][random() % 4];
    const auto [parts, n, stride, x_start, y_start] = now;
    const Floats x = memory.view({3, n}, {stride, 1}, x_start);
    const Floats y = memory.view({3, n}, {stride, 1}, y_start);
    const bool fast = parts > 0 && n % 4 == 0 && stride % 4 == 0 && x_start % 4 == 0 && y_start % 4 == 0;
    run(parts, x, y);
    REQUIRE(added(x, y) == (fast ? 1000 : 2000));
    fast_calls += fast ? 1 : 0;
  }
  CHECK(fast_calls > 20);
  CHECK(fast_calls < 180);
}

DEVICE_TEST("nothing is asked of the arguments for a launch whose condition is false") {
  const auto run = tp::compile(by_vectors_or_elements(), test::device());
  const Floats memory = counted();
  const auto only_when_fast = [&](const char* why, int parts, int n) {
    const Floats x = memory.view({2, n});
    check_throws<tp::LaunchError>({why}, [&] { run(parts, x, memory.view({2, n}, {}, 100)); });
    const Floats y = memory.view({2, n}, {}, 101);
    run(parts, x, y);
    CHECK(added(x, y) == 2000);
  };
  only_when_fast("not twelve columns", 1, 12);
  only_when_fast("with 'kept', a CTA needs", 1 << 20, 4);
  // Its grid and its workspace would divide by zero, and then have negative extents.
  for (const int parts : {0, -1}) run(parts, memory.view({2, 4}), memory.view({2, 4}, {}, 100));
  for (const int start : {4, 5})
    check_throws<tp::LaunchError>({"overlaps 'x'"},
                                  [&] { run(1, memory.view({2, 4}), memory.view({2, 4}, {}, start)); });
}

DEVICE_TEST("only a launch that is chosen has tensor maps") {
  for (const tp::Device& device : test::devices(90)) {
    const auto run = tp::compile(test::by_tma_or_elements(), device);
    const Floats memory = counted(device);
    const auto with = [&](int parts, int n, int stride, int start) {
      const Floats x = memory.view({5, n}, {stride, 1}, start);
      const Floats y = memory.view({5, n}, {8, 1}, 100);
      run(parts, x, y);
      return added(x, y);
    };
    CHECK(with(1, 8, 8, 4) == 0);
    CHECK(with(1, 8, 8, 3) == 2000);
    CHECK(with(1, 8, 9, 4) == 2000);
    // The condition vouches for alignment alone.
    CHECK(with(0, 8, 0, 4) == 2000);
    check_throws<tp::LaunchError>({"'x' has a stride of 0"}, [&] { with(1, 8, 0, 4); });
    CHECK(with(0, 7, 8, 4) == 2000);
    check_throws<tp::LaunchError>({"tma_store needs each row of 'y'"}, [&] { with(1, 7, 8, 4); });
  }
}

TEST_CASE("the simulator takes a condition as written too, and reports what it vouches for wrongly") {
  const std::vector<float> x(9, 1);
  std::vector<float> y(8);
  tp::simulate(by_vectors_or_elements(), 1, tp::view(x, {2, 4}), tp::view(y, {2, 4}));
  CHECK(y == std::vector<float>(8, 1001));
  tp::simulate(by_vectors_or_elements(), 0, tp::view(x, {2, 4}), tp::view(y, {2, 4}));
  CHECK(y == std::vector<float>(8, 2001));

  const auto careless = tp::compile(fast_if(test::two_ways.ir(), ir::constant(true, {})), tp::Device::simulator());
  const Floats memory = counted(tp::Device::simulator());
  check_throws<tp::SimulationError>({"misaligned"},
                                    [&] { careless(1, memory.view({2, 4}, {}, 1), memory.view({2, 4}, {}, 100)); });
}

TEST_CASE("a condition is well formed after every pass, and leaves no trace in the CUDA") {
  const ir::PrimFunc plain = test::two_ways.ir();
  tp::detail::lower(by_vectors_or_elements(), {}, tp::detail::Pipeline::optimized,
                    [](std::string_view /*pass*/, const ir::PrimFunc& result) { ir::verify(result); });
  const ir::PrimFunc conditional = fast_if(plain, tp::detail::is_aligned(plain.params()[1].var, 8));
  CHECK(tp::emit_cuda(conditional) == tp::emit_cuda(plain));
  test::check_has(tp::to_script(conditional), {R"(T.attr({"launch_if": )", R"(T.attr({"rare_launch_if": )"});
}

TEST_CASE("a condition that the host cannot evaluate, or that holds only a part of a launch, is refused") {
  const ir::PrimFunc plain = test::two_ways.ir();
  const ir::Buffer& x = plain.params()[1].buffer;
  const auto refused = [](const char* why, const ir::Source& kernel) {
    check_throws<tp::CompileError>({"conditional", why}, [&] { tp::emit_cuda(kernel); });
  };
  const ir::Expr first = ir::make<ir::BufferLoad>(tp::Span{}, x, std::vector(2, ir::constant(0, {})));
  for (const ir::Expr& condition : {ir::Expr(ir::make<ir::EQ>(first, first)), tp::detail::is_aligned(x->data, 32),
                                    tp::detail::is_aligned(x->data, 12)})
    refused("may depend only on the kernel's parameters", fast_if(plain, condition));
  const ir::Expr positive = index_op(ir::Kind::GT, plain.params()[0].var, 0);
  refused("a second condition", fast_if(fast_if(plain, positive), positive));
  const auto marked = [](const char* key) {
    return tp::kernel("", [=](const tp::Expr<int>& n, const tp::Buffer<int, 1>& out) {
      out(0) = 0;
      tp::attr(key, n > 0, [&] { out(0) = 1; });
    });
  };
  const auto with_value = [&](const ir::Expr& value) -> ir::PrimFunc {
    return ir::rewrite(marked("mark").ir(), [&](const ir::AttrStmt& mark) -> ir::Stmt {
      return ir::make<ir::AttrStmt>(mark.span, ir::AttrKey::launch_if, value ? value : mark.value, mark.body);
    });
  };
  refused("is not a bool", with_value(ir::constant(1, {})));
  refused("does not hold all of its launch", with_value(nullptr));
  check_throws<tp::BuildError>({"the compiler's own"}, [&] { (void)marked("launch_if").ir(); });
}

DEVICE_TEST("the tuner runs the launch that the arguments' alignment picks") {
  const Floats memory = counted();
  const Floats x = memory.view({2, 4}, {}, 1);
  const Floats y = memory.view({2, 4}, {}, 100);
  const auto candidate = [](bool picks) { return picks ? by_vectors_or_elements() : test::two_ways.ir(); };
  const auto reference = [&] { y.copy_from(test::counting<float>(8, 2001)); };
  CHECK(tp::autotune(candidate, std::vector{0, 1}, {1, x, y}, reference).config == 1);
}

DEVICE_TEST("a rare launch is compiled when a call first needs it, and a failure of that can be retried") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const test::TemporaryFolder folder;
  const test::Setting dump("TIRPP_DUMP", folder.path);
  const auto run = tp::compile(by_vectors_or_elements(), test::device());
  const Floats memory = counted();
  const Floats x = memory.view({2, 4});
  const Floats y = memory.view({2, 4}, {}, 100);
  const auto names = [&](int parts) {
    return tp::detail::join(run.resources(parts, x, y), [](const tp::Resources& each) { return each.name; });
  };
  run(1, x, y);
  run(0, x.view({0, 4}), y.view({0, 4}));
  CHECK(names(1) == "two_ways_kernel");
  CHECK(test::contains(dumped(folder, ".cu"), "1000"));
  CHECK(!test::contains(dumped(folder, ".cu"), "2000"));
  {
    const test::Setting unwritable("TIRPP_DUMP", "/dev/null/folder");
    check_throws<tp::CompileError>({"cannot write"}, [&] { run(0, x, y); });
    run(1, x, y);
    CHECK(added(x, y) == 1000);
  }
  CHECK(names(0) == "two_ways_kernel_1");
  CHECK(test::contains(dumped(folder, "rare.cu"), "2000"));
  CHECK(!test::contains(dumped(folder, "rare.cu"), "1000"));
  for (const int parts : {0, 1}) {
    run(parts, x, y);
    CHECK(added(x, y) == (parts == 0 ? 2000 : 1000));
  }
}

DEVICE_TEST("several threads can be the first to need a rare launch") {
  const auto run = tp::compile(by_vectors_or_elements(), test::device());
  const Floats memory = counted();
  const Floats x = memory.view({2, 4});
  const auto y = [&](int thread) { return memory.view({2, 4}, {}, 100 + 10 * thread); };
  std::array<std::future<void>, 4> calls;
  for (int i = 0; i < 4; ++i) calls[i] = std::async(std::launch::async, [&, i] { run(1, x, y(i)); });
  for (std::future<void>& call : calls) call.get();
  for (int i = 0; i < 4; ++i) CHECK(added(x, y(i)) == (i % 2 == 0 ? 1000 : 2000));
}

DEVICE_TEST("the shared memory of a rare launch's own CUDA is counted before anything runs") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const ir::PrimFunc plain =
      tp::kernel("both(n, out)", [](const tp::Expr<int>& n, const tp::Buffer<int, 1>& out) {
        const tp::DeviceFunction<int(int)> next(
            "next", "int next(int i) { __shared__ volatile int a[64]; a[i] = i; return a[i] + 1; }");
        tp::device_entry([&] { out(0) = -1; });
        tp::device_entry([&] { out(0) += 1; });
        tp::device_entry([&] {
          const auto kept = tp::alloc_shared<int>({n}, "kept");
          kept(n - 1) = next(out(0));
          out(0) = kept(n - 1);
        });
      }).ir();
  const auto run = tp::compile(fast_if(plain, index_op(ir::Kind::EQ, plain.params()[0].var, 0)), test::device());
  const tp::Tensor<int> out(test::device(), {1});
  const std::int64_t most = test::device().target().max_shared_bytes() / 4;
  check_throws<tp::LaunchError>({"beside the 256"}, [&] { run(most, out); });
  run(most - 64, out);
  CHECK(out.to_vector()[0] == 2);
}

#if __has_include(<nvrtc.h>)
DEVICE_TEST("a graph can capture the first call that needs a rare launch") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const Floats memory = counted();
  const Floats x = memory.view({2, 4}, {}, 1);
  const Floats y = memory.view({2, 4}, {}, 100);
  const test::OwnStream stream;
  CUgraph graph = nullptr;
  {
    const auto run = tp::compile(by_vectors_or_elements(), test::device()).on(stream.handle);
    // The cache alone holds this one, and is then too full. To unload it would spoil the capture.
    (void)tp::compile(tp::kernel("spare", [] {}), test::device());
    const test::Setting no_cache("TIRPP_CACHE_SIZE", "0");
    DRIVER(cuStreamBeginCapture_v2, stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
    run(1, x, y);
  }
  DRIVER(cuStreamEndCapture, stream.handle, &graph);
  CHECK(added(x, y) == 99);
  CUgraphExec replay = nullptr;
  DRIVER(cuGraphInstantiateWithFlags, &replay, graph, 0);
  DRIVER(cuGraphLaunch, replay, stream.handle);
  CHECK(added(x, y) == 2000);
  DRIVER(cuGraphExecDestroy, replay);
  DRIVER(cuGraphDestroy, graph);
}
#endif

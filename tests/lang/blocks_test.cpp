// Blocks: their axes, clauses and regions, and the loops that are bound to threads.
#include <cstdint>
#include <string>
#include <vector>

#include "devices.hpp"

namespace {

namespace ir = tp::ir;
using Ints = std::vector<int>;
using Line = tp::BufferOf<int, 1>;
using test::counting;

/// `A`, which starts as 0, 1, 2 and so on, and `B`, which starts as zeros, after `body(A, B)`.
template <class Body>
Ints output(int count, int results, Body body, tp::Span at = tp::Span::here()) {
  Ints a = counting<int>(count);
  Ints b(results);
  test::run(tp::kernel("k(A, B)", [=](const tp::BufferOf<const int, 1>& A, const Line& B) { body(A, B); }), {a, b}, at);
  return b;
}

template <class Body>
ir::PrimFunc traced(Body body) {
  return tp::kernel("k(A, B)", [=](const tp::Buffer<int, 8, 8>& A, const tp::Buffer<int, 8>& B) { body(A, B); });
}

/// The script of the function's first block inside its root.
template <class Body>
std::string block_script(Body body) {
  std::string script;
  ir::visit(traced(body), [&](const ir::BlockRealize& realize) {
    if (script.empty() && realize.block->name != "root") script = tp::to_script(ir::Stmt(&realize));
  });
  return script;
}

template <class Body>
void check_refused(std::initializer_list<std::string_view> parts, Body body, tp::Span at = tp::Span::here()) {
  const auto error = test::thrown<tp::BuildError>([&] { (void)traced(body); }, at);
  test::check_has(error.what(), parts, at);
  test::check_has(error.what(), {"blocks_test.cpp"}, at);
}

}  // namespace

DEVICE_TEST("a block's init runs before its terms, and a where on its results guards it too") {
  CHECK(output(12, 4, [](auto A, auto B) {
          const auto T = tp::alloc_buffer<int>({3}, "T");
          for (auto [i, k] : tp::grid(4, 3)) {
            tp::block("T", [&] {
              const auto vi = tp::axis::spatial(3, i);
              const auto vk = tp::axis::reduce(1, 4, k + 1);
              tp::where(i < 3);
              tp::init([&] { T(vi) = 100; });
              T(vi) += A(vi * 4 + vk);
            });
          }
          for (auto i : tp::serial(3)) {
            tp::block("B", [&] {
              const auto [vi] = tp::axis::remap<"S">(i);
              B(vi) = T(vi);
            });
          }
        }) == Ints{106, 118, 130, 0});
}

DEVICE_TEST("axes have any range, kind and width, and a block owns its buffers") {
  CHECK(output(6, 6, [](auto A, auto B) {
          for (auto i : tp::serial(1, A.extent64(0))) {
            tp::block("scan", [&] {
              const auto vi = tp::axis::scan(1, A.extent64(0), i);
              static_assert(std::same_as<decltype(vi), const tp::Expr<std::int64_t>>);
              const auto own = tp::alloc_buffer<int>({1}, "own", {.scope = "local"});
              own(0) = A(tp::axis::opaque(6, i));
              tp::block("inner", [&] { B(vi) = B(vi - 1) + own(0); }, {.realize = false});
            });
          }
        }) == Ints{0, 1, 3, 6, 10, 15});
}

DEVICE_TEST("a matched region is a buffer of its own, and defines the sizes that it names") {
  CHECK(output(24, 6, [](auto A, auto B) {
          const auto cube = tp::decl_buffer<const int>({2, 3, 4}, A.data());
          for (auto i : tp::serial(2)) {
            tp::block("tile", [&] {
              const auto vi = tp::axis::remap<"S">(i);
              const auto rows = tp::var("rows");
              const auto stride = tp::var<std::int64_t>("stride");
              const auto offset = tp::var("offset");
              const auto tile = tp::match_buffer(cube(vi, tp::slice(1, 3), tp::slice(vi, vi + 2)), {rows, 2}, "tile",
                                                 {.strides = {stride, 1}, .elem_offset = offset});
              const auto out = tp::match_buffer(B(tp::slice(vi * 3, vi * 3 + 3)), {3});
              const auto again = tp::decl_buffer<const int>({24}, tile.data());
              out(0) = tile(1, 1);
              out(1) = rows * 10 + tp::cast<int>(stride);
              out(2) = again(offset);
            });
          }
        }) == Ints{9, 24, 4, 22, 24, 17});
}

TEST_CASE("regions are inferred as boxes over the loops inside a block, unless they are given") {
  test::check_has(block_script([](auto A, auto B) {
                    for (auto i : tp::serial(4)) {
                      tp::block("b", [&] {
                        const auto vi = tp::axis::remap<"S">(i);
                        const auto row = tp::let(vi * 2);
                        for (auto j : tp::serial(1, 4)) B(vi) = A(row, 7 - j) + A(row + 1, 2);
                      });
                    }
                  }),
                  {"T.reads(A[vi * 2:", " + 2, 2:7])", "T.writes(B[vi])"});
  test::check_has(block_script([](auto A, auto B) {
                    for (auto [i, k] : tp::grid(8, 8)) {
                      tp::block("b", [&] {
                        const auto [vi, vk] = tp::axis::remap<"SR">(i, k);
                        tp::init([&] { B(vi) = 0; });
                        B(vi) += A(vi, A(0, 0) + vk);
                      });
                    }
                  }),
                  {"T.reads(A[0:8, 0:8])", "T.writes(B[vi])", "T.axis.reduce(8, "});
  test::check_has(block_script([](auto A, auto B) {
                    B(1) = 0;
                    tp::block("b", [&] {
                      tp::reads(A(1, tp::slice(2, 5)), B);
                      tp::writes();
                      tp::block_attr("note", "text");
                      B(0) = 0;
                    });
                  }),
                  {"T.reads(A[1, 2:5], B[0:8])", "T.writes()", R"("note": "text")"});
  test::check_has(block_script([](auto A, auto B) {
                    for (auto i : tp::serial(2)) {
                      tp::block("outer", [&] {
                        const auto vi = tp::axis::remap<"S">(i);
                        const auto row = tp::match_buffer(A(vi, tp::slice(0, 4)), {4});
                        for (auto j : tp::serial(4)) {
                          tp::block("inner", [&] {
                            const auto vj = tp::axis::remap<"S">(j);
                            tp::atomic_add(B(vj + 4), row(vj));
                          });
                        }
                      });
                    }
                  }),
                  {"T.writes(B[4:8])", "A[vi, 0:4]"});
}

DEVICE_TEST("loops that are bound to threads become launches, which share a workspace") {
  const auto stages = [](auto A, auto B) {
    const auto T = tp::alloc_buffer<int>({A.extent(0)}, "T");
    for (auto cta : tp::thread_binding(tp::ceildiv(A.extent(0), 32), "blockIdx.x")) {
      for (auto t : tp::thread_binding(32, "threadIdx.x")) {
        tp::block("T", [&] {
          const auto vi = tp::axis::spatial(A.extent(0), cta * 32 + t);
          tp::where(cta * 32 + t < A.extent(0));
          T(vi) = A(vi) * 2;
        });
      }
    }
    B(0) += 7;
    for (auto t : tp::thread_binding(1, 4, "threadIdx.y")) B(t) = T(A.extent(0) - t) + B(0);
  };
  CHECK(output(100, 4, stages) == Ints{7, 205, 203, 201});
}

DEVICE_TEST("thread loops side by side share one CTA, in which a store outside them happens once") {
  CHECK(output(8, 9, [](auto A, auto B) {
          const auto S = tp::alloc_shared<int>({8});
          for (auto t : tp::thread_binding(8, "threadIdx.x")) S(t) = A(t);
          B(8) += 1;
          tp::cta_sync();
          tp::launch_thread("threadIdx.x", 4, [&](auto t) { B(t) += S(7 - t); });
        }) == Ints{7, 6, 5, 4, 0, 0, 0, 0, 1});
}

DEVICE_TEST("launch_thread declares an axis by its tag, or by what env_thread gave") {
  CHECK(output(0, 6, [](auto /*A*/, auto B) {
          const auto t = tp::env_thread("threadIdx.y");
          const auto cta = tp::launch_thread("blockIdx.x", 2);
          tp::launch_thread(t, 3);
          B(cta * 3 + t) = cta * 10 + tp::thread_id();
        }) == Ints{0, 1, 2, 10, 11, 12});
  CHECK(output(0, 3, [](auto /*A*/, auto B) {
          const auto t = tp::env_thread("threadIdx.x");
          tp::launch_thread(t, 3, [&] { B(t) = t + 1; });
          tp::launch_thread(t, 1, [&] { B(t) = B(1) + B(2); });
        }) == Ints{5, 2, 3});
}

TEST_CASE("what threads could only race over is refused by lowering") {
  const auto refused = [](std::string_view why, auto body, tp::Span at = tp::Span::here()) {
    test::check_throws<tp::CompileError>({why, "blocks_test.cpp"}, [&] { (void)tp::emit_cuda(traced(body)); }, at);
  };
  refused("is not one update", [](auto A, auto B) {
    for (auto k : tp::thread_binding(8, "threadIdx.x")) tp::block("b", [&] { B(0) = A(0, tp::axis::remap<"R">(k)); });
  });
  refused("might race", [](auto A, auto B) {
    for (auto k : tp::thread_binding(8, "blockIdx.x")) tp::block("b", [&] { B(0) += A(0, tp::axis::remap<"R">(k)); });
  });
  refused("reduces or scans across threads", [](auto A, auto B) {
    const auto k = tp::thread_id(8);
    tp::block("b", [&] { B(0) += A(0, tp::axis::reduce(8, k)); });
  });
  refused("more than once", [](auto A, auto /*B*/) {
    for (auto i : tp::serial(8)) {
      for (auto j : tp::thread_binding(8, "blockIdx.x")) A(i, j) = 0;
    }
  });
  refused("load outside", [](auto /*A*/, auto B) {
    const auto first = B(0);
    tp::cta_sync();
    for (auto j : tp::thread_binding(8, "blockIdx.x")) B(j) += first;
  });
  refused("break", [](auto /*A*/, auto /*B*/) {
    for (auto t : tp::thread_binding(8, "threadIdx.x")) tp::if_(t == 1, [] { tp::break_(); });
  });
  refused("no realize",
          [](auto /*A*/, auto B) { tp::block("b", [&] { B(tp::axis::spatial(8)) = 0; }, {.realize = false}); });
  refused("each thread would allocate", [](auto /*A*/, auto B) {
    for (auto t : tp::thread_binding(8, "threadIdx.x")) B(t) = tp::alloc_buffer<int>({1})(0);
  });
}

TEST_CASE("a misused clause is refused at its line, and tracing works afterwards") {
  const auto in_block = [](auto clause) {
    return [=](auto A, auto /*B*/) {
      for (auto i : tp::serial(8)) tp::block("b", [&] { clause(A, i); });
    };
  };
  check_refused({"init", "tp::block"}, [](auto /*A*/, auto B) { tp::init([&] { B(0) = 0; }); });
  check_refused({"axis", "tp::block"}, [](auto /*A*/, auto /*B*/) { tp::axis::spatial(8, 0); });
  check_refused({"where", "tp::block"}, [](auto /*A*/, auto /*B*/) { tp::where(true); });
  check_refused({"\"SS\"", "one letter for each"}, in_block([](auto /*A*/, auto i) { tp::axis::remap<"SS">(i); }));
  check_refused({"\"X\"", "R for reduce"}, in_block([](auto /*A*/, auto i) { tp::axis::remap("X", {i}); }));
  check_refused({"variables of loops"}, in_block([](auto /*A*/, auto i) { tp::axis::remap<"S">(i + 1); }));
  check_refused({"loops' variables"}, in_block([](auto /*A*/, auto i) { tp::where(tp::axis::spatial(8, i) < 3); }));
  check_refused({"needs a value"}, in_block([](auto /*A*/, auto /*i*/) { tp::axis::spatial(8); }));
  check_refused({"init runs first"}, in_block([](auto A, auto i) {
                  A(i, 0) = 1;
                  tp::init([&] { A(i, 0) = 0; });
                }));
  check_refused({"does not match", "extent 4", "must have 3"},
                in_block([](auto A, auto i) { tp::match_buffer(A(0, tp::slice(i, i + 4)), {3}); }));
  check_refused({"does not match", "extent 2", "must have 1"},
                in_block([](auto A, auto /*i*/) { tp::match_buffer(A(tp::slice(0, 2), tp::slice(0, 4)), {4}); }));
  check_refused({"does not match", "int32"},
                in_block([](auto A, auto /*i*/) { tp::match_buffer(A, tp::dtype_of<float>, {8, 8}); }));
  check_refused({"backwards"}, in_block([](auto A, auto /*i*/) { tp::reads(A(0, tp::slice(3, 1))); }));
  check_refused({"\"threadIdx.w\"", "threadIdx.x"}, [](auto /*A*/, auto B) {
    for (auto t : tp::thread_binding(8, "threadIdx.w")) B(t) = 0;
  });
  check_refused({"\"warp\"", "blockIdx.x"}, [](auto /*A*/, auto /*B*/) { tp::launch_thread("warp", 8); });
  check_refused({"disagrees"}, [](auto /*A*/, auto B) { B(tp::thread_id(8)) = tp::launch_thread("threadIdx.x", 4); });
  check_refused({"'tx'", "outside the scope"}, [](auto /*A*/, auto B) { B(tp::env_thread("threadIdx.x")) = 0; });
  CHECK(output(2, 1, [](auto A, auto B) { tp::block("b", [&] { B(0) = A(1); }); }) == Ints{1});
}

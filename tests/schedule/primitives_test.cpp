// The primitives that reshape loops, move blocks, cache buffers and take reductions apart, and the trace of them.
#include <optional>
#include <string>

#include "schedule/programs.hpp"

namespace {

using namespace test;
using tp::Refusal;
using tp::Schedule;

const std::vector<Sizes> ragged{
    {{"m", 5}, {"n", 7}, {"k", 9}}, {{"m", 8}, {"n", 1}, {"k", 4}}, {{"m", 2}, {"n", 3}, {"k", 0}}};

tp::ir::PrimFunc matmul() {
  return tp::kernel("f(A, B, Y)", [](In<"m", "k"> A, In<"k", "n"> B, Out<"m", "n"> Y) {
    stage("Y", "SSR", {Y.extent(0), Y.extent(1), A.extent(1)}, [&](const Axes& v) {
      tp::init([&] { Y(v[0], v[1]) = 0U; });
      Y(v[0], v[1]) += A(v[0], v[2]) * B(v[2], v[1]);
    });
  });
}

tp::ir::PrimFunc two_stages() {
  return tp::kernel("f(A, C)", [](In<"m", "n"> A, Out<"m", "n"> C) {
    const Axes shape{A.extent(0), A.extent(1)};
    const auto B = tp::alloc_buffer<Word>({shape[0], shape[1]}, "B");
    stage("B", "SS", shape, [&](const Axes& v) { B(v[0], v[1]) = A(v[0], v[1]) * 2U; });
    stage("C", "SS", shape, [&](const Axes& v) { C(v[0], v[1]) = B(v[0], v[1]) + 1U; });
  });
}

/// A 6 by 6 buffer in which each inner element gains the one that is `down` rows and `right` columns away.
tp::ir::PrimFunc wave(int down, int right) {
  return tp::kernel("f(A)", [=](Out<6, 6> A) {
    stage("A", "SS", {4, 4},
          [&](const Axes& v) { A(v[0] + 1, v[1] + 1) += A(v[0] + 1 + down, v[1] + 1 + right) * 3U; });
  });
}

void swap_loops(Schedule& s, const char* block) { s.reorder({s.get_loops(block)[1], s.get_loops(block)[0]}); }

}  // namespace

DEVICE_TEST("a loop that is split again by a factor that does not divide runs each iteration once") {
  const tp::ir::PrimFunc function =
      tp::kernel("f(F)", [](Out<32> F) { stage("F", "S", {32}, [&](const Axes& v) { F(v[0]) += 1U; }); });
  const Schedule s = kept(function, [](Schedule& own) { own.split(own.split(own.get_loops("F")[0], 4)[1], 6); });
  CHECK(outputs(s.func(), {}, &device())[0] == counting<Word>(32, 2));
  CHECK(count_of(tp::to_script(s.func()), "T.where") == 1);
}

DEVICE_TEST("a guard covers the init too, when a loop of one iteration is split into twenty") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, S)", [](In<10> A, Out<1> S) {
    stage("S", "SR", {1, 10}, [&](const Axes& v) {
      tp::init([&] { S(0) = 0U; });
      S(0) += A(v[1]) - 1U;
    });
  });
  for (const bool decomposed : {false, true}) {
    const Schedule s = kept(function, [&](Schedule& own) {
      const auto loops = own.split(own.get_loops("S")[0], {20, std::nullopt});
      if (decomposed) own.decompose_reduction("S", loops[0]);
    });
    CHECK(outputs(s.func(), {}, &device())[1] == Words{45});
  }
}

DEVICE_TEST("split and fuse take any start, step and run-time extent, and count in 64 bits where 32 might not do") {
  const tp::ir::PrimFunc function = tp::kernel("f(A)", [](Out<"m", "n"> A) {
    for (auto i : tp::serial(1, A.extent(0), 2)) {
      for (auto j : tp::serial(2, A.extent(1)))
        tp::block("A", [&] { A(tp::axis::spatial(A.extent(0), i), tp::axis::spatial(A.extent(1), j)) *= 3U; });
    }
  });
  kept(
      function,
      [](Schedule& s) {
        const tp::LoopHandle fused = s.fuse(s.get_loops("A"));
        CHECK(s.get(fused)->var->dtype == tp::dtype_of<std::int64_t>);
        s.split(fused, {2, std::nullopt, 3});
      },
      ragged);
  kept(
      two_stages(),
      [](Schedule& s) {
        CHECK(s.get(s.split(s.get_loops("B")[0], 4)[0])->var->dtype == tp::dtype_of<int>);
        CHECK(s.get(s.split(s.get_loops("C")[0], 3)[0])->var->dtype == tp::dtype_of<std::int64_t>);
      },
      ragged);
}

TEST_CASE("loops that cannot be reshaped are refused") {
  const Schedule triangle(tp::kernel("f(A)", [](Out<4, 4> A) {
    for (auto i : tp::serial(4)) {
      for (auto j : tp::serial(i)) tp::block("A", [&] { A(tp::axis::spatial(4, i), tp::axis::spatial(4, j)) = 0U; });
    }
  }));
  check_refused(triangle, Refusal::dependent_bounds, [](Schedule& s) { s.fuse(s.get_loops("A")); });
  check_refused(triangle, Refusal::dependent_bounds, [](Schedule& s) { swap_loops(s, "A"); });

  Schedule s(two_stages());
  const std::vector<tp::LoopHandle> b = s.get_loops("B");
  const std::vector<tp::LoopHandle> c = s.get_loops("C");
  for (const std::int64_t factor : {std::int64_t{0}, std::int64_t{-4}, std::int64_t{1} << 62})
    check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.split(b[0], factor); });
  check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.split(b[0], {4, 4}); });
  check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.split(b[0], {std::nullopt, std::nullopt}); });
  check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.fuse({}); });
  check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.reorder({b[1], b[1]}); });
  check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.bind(b[1], "threadIdx.w"); });
  check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.cache_read("B", 1, "shared"); });
  check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.cache_write("B", 0, "texture"); });
  check_refused(s, Refusal::bad_argument, [&](Schedule& own) { own.storage_align("B", 0, 2, 32, 1); });
  check_refused(s, Refusal::output_buffer, [&](Schedule& own) { own.set_scope("C", 0, "shared"); });
  check_refused(s, Refusal::not_nested, [&](Schedule& own) { own.fuse({b[1], b[0]}); });
  check_refused(s, Refusal::not_nested, [&](Schedule& own) { own.reorder({c[0], b[0]}); });
  check_refused(s, Refusal::not_nested, [&](Schedule& own) { own.compute_at("B", b[0]); });
  check_refused(s, Refusal::not_a_reduction, [&](Schedule& own) { own.decompose_reduction("B", b[0]); });
  check_refused(s, Refusal::not_a_reduction, [&](Schedule& own) { own.rfactor(b[0], 0); });
  check_refused(s, Refusal::stale_handle, [&](Schedule& own) { own.unroll(tp::LoopHandle()); });
  check_refused(Schedule(s.func()), Refusal::stale_handle, [&](Schedule& other) { other.unroll(b[0]); });
  check_refused(Schedule(s.func()), Refusal::stale_handle,
                [&](Schedule& other) { other.compute_inline(s.get_block("B")); });
  s.bind(b[0], "blockIdx.x");
  check_refused(s, Refusal::loop_kind, [&](Schedule& own) { own.split(b[0], 2); });
  check_refused(s, Refusal::loop_kind, [&](Schedule& own) { own.vectorize(b[0]); });
}

DEVICE_TEST("iterations change their order, or run at once, only if no element notices") {
  kept(wave(-1, -1), [](Schedule& s) { swap_loops(s, "A"); });
  kept(wave(-1, 1), [](Schedule& s) { s.vectorize(s.get_loops("A")[1]); });
  kept(wave(-1, 1), [](Schedule& s) { s.bind(s.get_loops("A")[1], "threadIdx.x"); });
  kept(wave(0, -1), [](Schedule& s) { s.parallel(s.get_loops("A")[0]); });
  kept(wave(-1, 0), [](Schedule& s) { s.bind(s.get_loops("A")[1], "blockIdx.x"); });
  check_refused(Schedule(wave(-1, 1)), Refusal::dependence, [](Schedule& s) { swap_loops(s, "A"); });
  check_refused(Schedule(wave(-1, 1)), Refusal::dependence,
                [](Schedule& s) { s.bind(s.get_loops("A")[1], "blockIdx.x"); });
  check_refused(Schedule(wave(0, 1)), Refusal::dependence, [](Schedule& s) { s.vectorize(s.get_loops("A")[1]); });
  check_refused(Schedule(wave(1, 0)), Refusal::dependence, [](Schedule& s) { s.parallel(s.get_loops("A")[0]); });
  check_refused(Schedule(matmul()), Refusal::dependence,
                [](Schedule& s) { s.bind(s.get_loops("Y")[2], "blockIdx.x"); });
  check_refused(Schedule(matmul()), Refusal::dependence, [](Schedule& s) { s.vectorize(s.get_loops("Y")[2]); });
}

DEVICE_TEST("a producer that is computed at a stencil's loop stays inside its shrunken buffer") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, Y)", [](In<4> A, Out<4> Y) {
    const auto T = tp::alloc_buffer<Word>({4}, "T");
    stage("T", "S", {4}, [&](const Axes& v) { T(v[0]) = A(v[0]); });
    stage("Y", "S", {4}, [&](const Axes& v) {
      const Index& i = v[0];
      Y(i) = tp::max(tp::max(tp::if_then_else(i > 0, T(i - 1), 0U), T(i)), tp::if_then_else(i < 3, T(i + 1), 0U));
    });
  });
  const Schedule s = kept(function, [](Schedule& own) { own.compute_at("T", own.get_loops("Y")[0]); });
  CHECK(outputs(s.func(), {}, &device())[1] == Words{2, 3, 4, 4});
  check_has(lowered(s.func()), {"T.alloc_local((3,),"});
}

DEVICE_TEST("blocks move under each other's tiles, of constant or run-time size") {
  for (const bool reverse : {false, true}) {
    for (const bool chunks : {false, true}) {
      const Schedule s = kept(
          two_stages(),
          [&](Schedule& own) {
            const std::vector<tp::LoopHandle> loops = own.get_loops(reverse ? "B" : "C");
            const auto parts = chunks && !reverse ? own.split(loops[1], {2, std::nullopt}) : own.split(loops[1], 4);
            reverse ? own.reverse_compute_at("C", parts[0], {.preserve_unit_loops = chunks})
                    : own.compute_at("B", parts[0]);
          },
          ragged);
      CHECK(s.get_loops("B")[1] == s.get_loops("C")[1]);
      CHECK(s.get_loops(reverse ? "C" : "B").size() == (reverse && chunks ? 4 : 3));
    }
  }
}

DEVICE_TEST("an accumulator is written back only once its reduction has ended") {
  const auto tiled = [](Schedule& s, bool k_outside) {
    const std::vector<tp::LoopHandle> loops = s.get_loops("Y");
    const auto [i0, i1] = s.split(loops[0], 2);
    const auto [j0, j1] = s.split(loops[1], 2);
    const auto [k0, k1] = s.split(loops[2], 2);
    s.reorder({i0, k_outside ? k0 : j0, k_outside ? j0 : k0, i1, k1, j1});
    s.cache_write("Y", 0, "local");
    return j0;
  };
  Schedule early(matmul());
  const tp::LoopHandle j0 = tiled(early, true);
  check_refused(early, Refusal::not_covered, [&](Schedule& s) { s.reverse_compute_at("Y_local", j0); });
  const Schedule s =
      kept(matmul(), [&](Schedule& own) { own.reverse_compute_at("Y_local", tiled(own, false)); }, ragged);
  check_has(lowered(s.func()), {"T.alloc_local((2, 2),"});
}

DEVICE_TEST("a cache holds the values that its readers saw") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, X)", [](Out<8> A, Out<3, 8> X) {
    stage("first", "S", {8}, [&](const Axes& v) { X(0, v[0]) = A(v[0]); });
    stage("second", "S", {6}, [&](const Axes& v) { X(1, v[0]) = A(v[0] + 2); });
    stage("change", "S", {8}, [&](const Axes& v) { A(v[0]) *= 3U; });
    stage("third", "S", {8}, [&](const Axes& v) { X(2, v[0]) = A(v[0]); });
  });
  const auto readers = [&](const std::function<tp::BlockHandle(Schedule&)>& step) {
    std::size_t count = 0;
    kept(function, [&](Schedule& s) { count = s.get_consumers(step(s)).size(); });
    return count;
  };
  CHECK(readers([](Schedule& s) { return s.cache_read("second", 0, "shared"); }) == 2);
  CHECK(readers([](Schedule& s) { return s.cache_read("second", 0, "local", {"second"}); }) == 1);
  CHECK(readers([](Schedule& s) { return s.cache_read("third", 0, "global"); }) == 1);
  kept(function, [](Schedule& s) { s.cache_write("second", 0, "shared"); });
  check_refused(Schedule(function), Refusal::overwritten,
                [](Schedule& s) { s.cache_read("first", 0, "shared", {"third"}); });
  check_refused(Schedule(function), Refusal::reads_own_output,
                [](Schedule& s) { s.cache_read("change", 0, "shared"); });
  check_refused(Schedule(function), Refusal::reads_own_output,
                [](Schedule& s) { s.cache_write("change", 0, "local"); });
}

DEVICE_TEST("a reduction is taken apart at any of its loops, and one with no iterations still runs its init") {
  for (const int depth : {0, 1, 2, 3}) {
    kept(
        matmul(),
        [&](Schedule& s) {
          const tp::BlockHandle update = s.get_block("Y");
          s.split(s.get_loops(update)[2], 4);
          const tp::BlockHandle init = s.decompose_reduction(update, s.get_loops(update)[depth]);
          CHECK(init == s.get_block("Y_init"));
          CHECK(update == s.get_block("Y_update"));
        },
        ragged);
  }
  for (const int factored : {0, 1}) {
    for (const int axis : {0, -1}) {
      const Schedule s = kept(
          matmul(), [&](Schedule& own) { own.rfactor(own.split(own.get_loops("Y")[2], 4).at(factored), axis); },
          ragged);
      const tp::ir::Buffer parts = s.get("Y_rf")->writes.at(0).buffer;
      CHECK(tp::detail::is_integer(parts->shape.at(axis == 0 ? 0 : 2), 4) == (factored == 1));
    }
  }
}

TEST_CASE("only an update that is proved to allow any order is reordered or shared out") {
  const Schedule horner(tp::kernel("f(A, S)", [](In<4, 4> A, Out<1> S) {
    stage("S", "RR", {4, 4}, [&](const Axes& v) { S(0) = S(0) * 3U + A(v[0], v[1]); });
  }));
  check_refused(horner, Refusal::dependence, [](Schedule& s) { swap_loops(s, "S"); });
  check_refused(horner, Refusal::not_a_reduction, [](Schedule& s) { s.rfactor(s.get_loops("S")[1], 0); });
  check_refused(horner, Refusal::not_a_reduction, [](Schedule& s) { s.bind(s.get_loops("S")[1], "threadIdx.x"); });
}

DEVICE_TEST("a trace is the C++ of its steps, and replays whole or not at all") {
  // The same text is compiled, and expected.
#define STEPS(STEP)                                                                      \
  STEP(s.split(s.get_loops("Y")[2], 4);)                                                 \
  STEP(s.rfactor(s.get_loops("Y")[3], -1);)                                              \
  STEP(s.split(s.get_loops("Y_rf")[0], {std::nullopt, 2, 2});)                           \
  STEP(s.reorder({s.get_loops("Y_rf")[2], s.get_loops("Y_rf")[1]});)                     \
  STEP(s.fuse({s.get_loops("Y")[0], s.get_loops("Y")[1]});)                              \
  STEP(s.cache_read("Y_rf", 0, "shared", {"Y_rf"});)                                     \
  STEP(s.compute_at("A_shared", s.get_loops("Y_rf")[0], {.preserve_unit_loops = true});) \
  STEP(s.storage_align("A_shared", 0, 0, 32, 1);)                                        \
  STEP(s.bind(s.get_loops("A_shared")[0], "blockIdx.x");)                                \
  STEP(s.unroll(s.get_loops("Y")[1]);)                                                   \
  STEP(s.annotate("Y", "say \"hi\"", "a\\b");)                                           \
  STEP(s.annotate(s.get_loops("Y")[0], "depth", 3);)
#define RUN(...) __VA_ARGS__
#define TEXT(...) #__VA_ARGS__ "\n"
  const Schedule done = kept(matmul(), [](Schedule& s) { STEPS(RUN) }, ragged);
  CHECK(done.trace().to_string() == STEPS(TEXT));

  Schedule other(matmul());
  other.cache_read("Y", 0, "shared");
  other.unroll(other.get_loops("Y")[0]);
  other.bind(other.get_loops("A_shared")[0], "threadIdx.x");
  check_refused(other, Refusal::another_consumer, [&](Schedule& s) { done.trace().apply_to(s); });
}

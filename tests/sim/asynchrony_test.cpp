// The faults of asynchrony. Each kernel is right until it is given one mistake.
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "devices.hpp"

namespace {

using tp::f16;
using tp::Fault;
using Matrix = tp::Buffer<f16, 384, 16>;
using Out = tp::Buffer<float, 256>;
using Body = std::function<void(const Matrix&, const Out&)>;

enum class Mistake : std::uint8_t {
  none,
  no_wait,
  short_wait,
  no_commit,
  no_barrier,
  no_second_barrier,
  no_first_barrier,
  no_empty_wait,
  early_release,
  few_bytes,
  many_bytes,
  first_parity,
  fixed_parity,
  few_arrivals,
  many_arrivals,
  read_in_flight,
  write_in_flight,
  change_a,
  no_wgmma_fence,
  no_proxy_fence,
  early_proxy_fence,
  late_proxy_fence,
  early_exit,
  local_release,
  three_warps,
  own_matrix,
};

void run(const Body& body, bool optimized) {
  std::vector<f16> x(384 * 16, f16(1));
  std::vector<float> out(256);
  tp::simulate({.optimized = optimized},
               tp::kernel("async(x, out)", [&](const Matrix& in, const Out& to) { body(in, to); }),
               tp::view(x, {384, 16}), out);
}

void check_right(const Body& body) {
  for (const bool optimized : {false, true}) CHECK_NOTHROW(run(body, optimized));
}

void check_fault(const Body& body, Fault kind, std::initializer_list<std::string_view> parts,
                 tp::Span at = tp::Span::here()) {
  for (const bool optimized : {false, true}) {
    const auto error = test::thrown<tp::SimulationError>([&] { run(body, optimized); }, at);
    CHECK_MESSAGE(error.kind() == kind, "line ", at.line, ": ", std::string(error.what()));
    test::check_has(error.what(), parts, at);
    test::check_has(error.what(), {"asynchrony_test.cpp:", "thread ("}, at);
  }
}

/// Each thread copies a chunk two steps ahead, and reads that of a thread in the other warp.
Body copies(Mistake mistake) {
  return [=](const Matrix& x, const Out& out) {
    const auto t = tp::thread_id(64);
    auto stages = tp::alloc_shared<f16>({2, 64, 8}, "stages");
    const auto start = [&](const tp::Expr<int>& step) {
      tp::if_(step < 6, [&] { tp::cp_async(stages(step % 2, t, 0), x(step * 64 + t, 0), 16); });
      if (mistake != Mistake::no_commit) tp::cp_async_commit();
    };
    start(0);
    start(1);
    for (auto step : tp::serial(6)) {
      if (mistake != Mistake::no_wait) tp::cp_async_wait(mistake == Mistake::short_wait ? 2 : 1);
      if (mistake != Mistake::no_barrier) tp::cta_sync();
      out(t) += tp::cast<float>(stages(step % 2, 63 - t, 0));
      if (mistake != Mistake::no_second_barrier) tp::cta_sync();
      start(step + 2);
    }
  };
}

/// One thread loads a ring of two stages, for the whole cluster, and a warpgroup of each CTA multiplies them.
Body ring(Mistake mistake, int cluster = 1) {
  return [=](const Matrix& x, const Out& out) {
    const auto is = [&](Mistake one) { return mistake == one; };
    const auto cta = tp::cta_id(cluster);
    const auto t = tp::thread_id(160);
    const auto rank = tp::cluster_rank(cluster);
    const int rows = 64 / cluster;
    auto stages = tp::alloc_shared<f16>({2, 64, 16}, "stages");
    auto full = tp::alloc_shared<std::uint64_t>({2}, "full");
    auto empty = tp::alloc_shared<std::uint64_t>({2}, "empty");
    tp::if_(t < 2, [&] {
      tp::mbarrier_init(full(t), 1);
      tp::mbarrier_init(empty(t), is(Mistake::local_release) ? 1 : is(Mistake::few_arrivals) ? 2 : cluster);
    });
    if (!is(Mistake::no_first_barrier)) tp::cluster_sync();
    tp::if_(t == 128, [&] {
      for (auto step : tp::serial(is(Mistake::early_exit) ? 6 : 8)) {
        if (!is(Mistake::no_empty_wait)) tp::mbarrier_wait(empty(step % 2), (step / 2 + 1) % 2);
        if (is(Mistake::no_empty_wait)) tp::mbarrier_wait(full(step % 2), (step / 2 + 1) % 2);
        tp::if_(step < 6, [&] {
          tp::mbarrier_arrive_expect(full(step % 2), 2048 + (is(Mistake::few_bytes)    ? -16
                                                             : is(Mistake::many_bytes) ? 16
                                                                                       : 0));
          tp::tma_multicast(stages(step % 2, rank * rows, 0), x(step * 64 + rank * rows, 0), {{rows, 16}, 32},
                            full(step % 2), (1 << cluster) - 1);
        });
      }
    });
    tp::if_(t < (is(Mistake::three_warps) ? 96 : 128), [&] {
      auto d = tp::alloc_local<float>({4}, "d");
      for (auto step : tp::serial(6)) {
        const auto release = [&] {
          tp::if_(is(Mistake::local_release) ? t == rank : t < (is(Mistake::many_arrivals) ? 2 : cluster),
                  [&] { tp::mbarrier_arrive_remote(empty(step % 2), t % cluster); });
        };
        const auto parity = is(Mistake::fixed_parity) ? step * 0 : (step / 2 + (is(Mistake::first_parity) ? 1 : 0)) % 2;
        if (!is(Mistake::no_wait)) tp::mbarrier_wait(full(step % 2), parity);
        const tp::SharedMatrix matrix{stages(step % 2, is(Mistake::own_matrix) ? t / 96 * 8 : t * 0, 0), 32, 256};
        tp::wgmma_fence();
        tp::wgmma(8, d(0), {stages(step % 2, 0, 0), 32, 256}, matrix, step > 0);
        tp::wgmma_commit();
        if (is(Mistake::early_release)) release();
        tp::wgmma_wait(0);
        if (!is(Mistake::early_release)) release();
      }
      out(cta * 128 + t) = d(0);
    });
  };
}

/// Threads write a tile, which wgmma then multiplies twice, and TMA stores twice.
Body written_tile(Mistake mistake) {
  return [=](const Matrix& x, const Out& out) {
    const auto is = [&](Mistake one) { return mistake == one; };
    const auto t = tp::thread_id(128);
    auto tile = tp::alloc_shared<f16>({64, 16}, "tile");
    auto a = tp::alloc_local<unsigned>({4}, "a");
    auto d = tp::alloc_local<float>({4}, "d");
    a(tp::lanes<4>(0)) = 0;
    d(tp::lanes<4>(0)) = 0;
    for (auto step : tp::serial(2)) {
      if (is(Mistake::early_proxy_fence)) tp::fence_proxy_async();
      tile(t / 2, tp::lanes<8>(t % 2 * 8)) = 1;
      if (!is(Mistake::no_proxy_fence) && !is(Mistake::early_proxy_fence) && !is(Mistake::late_proxy_fence))
        tp::fence_proxy_async();
      tp::cta_sync();
      if (is(Mistake::late_proxy_fence)) tp::fence_proxy_async();
      if (is(Mistake::no_wgmma_fence)) tp::if_(step == 0, [] { tp::wgmma_fence(); });
      if (!is(Mistake::no_wgmma_fence)) tp::wgmma_fence();
      tp::wgmma(8, d(0), a(0), {tile(0, 0), 32, 256});
      if (!is(Mistake::no_commit)) tp::wgmma_commit();
      if (is(Mistake::read_in_flight)) out(t) = d(1);
      if (is(Mistake::write_in_flight)) d(2) = 0;
      if (is(Mistake::change_a)) a(3) = 1;
      out(t) = tp::cast<float>(a(0));
      tp::wgmma_wait(is(Mistake::short_wait) ? 1 : 0);
      d(0) *= 2;
      tp::if_(t == 0, [&] {
        tp::tma_store(x(step * 64, 0), tile(0, 0), {{64, 16}, 32});
        tp::tma_commit();
        tp::if_(!is(Mistake::no_wait) && (step == 0 || !is(Mistake::early_exit)), [] { tp::tma_wait_read(0); });
      });
      tp::cta_sync();
    }
  };
}

}  // namespace

TEST_CASE("right pipelines have no fault") {
  check_right(copies(Mistake::none));
  for (const int cluster : {1, 2}) check_right(ring(Mistake::none, cluster));
  check_right(written_tile(Mistake::none));
  check_right(written_tile(Mistake::late_proxy_fence));
}

TEST_CASE("two warpgroups that take tiles in turn skip each other's phases, and one thread speaks for each") {
  for (const int steps : {1, 3}) {
    check_right([&](const Matrix& x, const Out& out) {
      const auto t = tp::thread_id(288);
      const auto group = t / 128;
      auto stages = tp::alloc_shared<f16>({2, 64, 16}, "stages");
      auto barriers = tp::alloc_shared<std::uint64_t>({3, 2}, "barriers");
      constexpr int full = 0, empty = 1, turn = 2;
      tp::if_(t < 6, [&] { tp::mbarrier_init(barriers(t / 2, t % 2), tp::select(t / 2 == turn, 128, 1)); });
      tp::cta_sync();
      for (auto i : tp::serial(tp::select(t == 256, 4 * steps, 0))) {
        tp::mbarrier_wait(barriers(empty, i % 2), (i / 2 + 1) % 2);
        tp::mbarrier_arrive_expect(barriers(full, i % 2), 2048);
        tp::tma_load(stages(i % 2, 0, 0), x(0, 0), {{64, 16}, 32}, barriers(full, i % 2));
      }
      auto d = tp::alloc_local<float>({4}, "d");
      for (auto round : tp::serial(tp::select(group < 2, 2, 0))) {
        const auto first = (2 * round + group) * steps;
        const auto release = [&](const tp::Expr<int>& i) {
          tp::if_(t % 128 == 0 && i >= first, [&] { tp::mbarrier_arrive(barriers(empty, i % 2)); });
        };
        tp::mbarrier_wait(barriers(turn, group), (round + 1 + group) % 2);
        for (auto i : tp::serial(first, first + steps)) {
          const tp::SharedMatrix matrix{stages(i % 2, 0, 0), 32, 256};
          tp::mbarrier_wait(barriers(full, i % 2), i / 2 % 2);
          tp::wgmma_fence();
          tp::wgmma(8, d(0), matrix, matrix, i > first);
          tp::wgmma_commit();
          tp::wgmma_wait(1);
          release(i - 1);
        }
        tp::mbarrier_arrive(barriers(turn, 1 - group));
        tp::wgmma_wait(0);
        release(first + steps - 1);
        out(t) = d(0);
      }
    });
  }
}

TEST_CASE("a read before the wait is a fault") {
  for (const Mistake mistake : {Mistake::no_wait, Mistake::short_wait, Mistake::no_commit, Mistake::no_barrier})
    check_fault(copies(mistake), Fault::read_before_wait, {"a read before the wait", "'stages'[0, ", "by cp_async"});
  check_fault(
      [](const Matrix& x, const Out& out) {
        auto tile = tp::alloc_shared<f16>({8, 16}, "tile");
        auto full = tp::alloc_shared<std::uint64_t>({1}, "full");
        tp::mbarrier_init(full(0), 1);
        tp::mbarrier_arrive_expect(full(0), 256);
        tp::tma_load(tile(0, 0), x(0, 0), {{8, 16}}, full(0));
        tp::cta_sync();
        out(0) = tp::cast<float>(tile(7, 15));
      },
      Fault::read_before_wait, {"'tile'[7, 15]", "by tma_load"});
  // Having read its source, a store has not yet written its goal.
  const auto stored = [](bool in_full) -> Body {
    return [=](const Matrix& x, const Out& out) {
      auto tile = tp::alloc_shared<f16>({8}, "tile");
      tile(tp::lanes<8>(0)) = 0;
      tp::fence_proxy_async();
      tp::tma_store(x(0, 0), tile(0), {{1, 8}});
      tp::tma_commit();
      tp::tma_wait_read(0);
      if (in_full) tp::tma_wait(0);
      out(0) = tp::cast<float>(x(0, 3));
    };
  };
  check_right(stored(true));
  check_fault(stored(false), Fault::read_before_wait, {"'x'[0, 3]", "by tma_store"});
}

TEST_CASE("refilling a stage that is in use is a fault") {
  check_fault(copies(Mistake::no_second_barrier), Fault::stage_in_use, {"'stages'[0, "});
  check_fault(ring(Mistake::early_release), Fault::stage_in_use, {"by tma_multicast here", "by wgmma"});
  check_fault(ring(Mistake::no_empty_wait), Fault::stage_in_use, {"'full'[0]", "nobody had read"});
  check_fault(written_tile(Mistake::no_wait), Fault::stage_in_use, {"'tile'", "by tma_store"});
  CHECK_THROWS_AS(run(ring(Mistake::local_release, 2), false), tp::SimulationError);
}

TEST_CASE("a wrong byte count is a fault, too high or too low") {
  for (const int cluster : {1, 2}) {
    check_fault(ring(Mistake::few_bytes, cluster), Fault::wrong_byte_count,
                {"'full'[0] expects 2032 bytes", "bring 2048"});
    check_fault(ring(Mistake::many_bytes, cluster), Fault::wrong_byte_count, {"expects 2064 bytes", "bring 2048"});
  }
}

TEST_CASE("a wrong phase is a fault") {
  check_fault(ring(Mistake::fixed_parity), Fault::wrong_phase, {"parity 0", "phase 1 of 'full'[0]"});
  check_fault(ring(Mistake::many_arrivals), Fault::wrong_phase, {"'empty'[0] has had all its 1 arrivals"});
  check_fault(ring(Mistake::few_arrivals), Fault::deadlock, {"mbarrier_wait", "arrivals"});
  // Whichever of the two comes first.
  for (const int waiter : {0, 32}) {
    check_fault(
        [&](const Matrix&, const Out&) {
          const auto t = tp::thread_id(64);
          auto ready = tp::alloc_shared<std::uint64_t>({1}, "ready");
          tp::if_(t == 0, [&] { tp::mbarrier_init(ready(0), 1); });
          tp::cta_sync();
          tp::if_(t == waiter, [&] { tp::mbarrier_wait(ready(0), 1); });
          tp::if_(t == 32 - waiter, [&] { tp::mbarrier_arrive(ready(0)); });
        },
        Fault::wrong_phase, {"parity 1", "'ready'[0]"});
  }
  const auto second_phase = [](bool knows_of_first) -> Body {
    return [=](const Matrix&, const Out&) {
      const auto t = tp::thread_id(64);
      auto ready = tp::alloc_shared<std::uint64_t>({1}, "ready");
      const auto run_phase = [&](int parity) {
        tp::if_(t == 0, [&] {
          tp::mbarrier_arrive(ready(0));
          tp::mbarrier_wait(ready(0), parity);
        });
      };
      tp::if_(t == 0, [&] { tp::mbarrier_init(ready(0), 1); });
      if (!knows_of_first) tp::cta_sync();
      run_phase(0);
      if (knows_of_first) tp::cta_sync();
      run_phase(1);
      tp::if_(t == 32, [&] { tp::mbarrier_wait(ready(0), 1); });
    };
  };
  check_right(second_phase(true));
  // Two threads wait for the first phase, and only one of them holds up the second.
  for (const int arriver : {0, 32}) {
    check_fault(
        [&](const Matrix&, const Out&) {
          const auto t = tp::thread_id(64);
          auto ready = tp::alloc_shared<std::uint64_t>({1}, "ready");
          tp::if_(t == 0, [&] {
            tp::mbarrier_init(ready(0), 1);
            tp::mbarrier_arrive(ready(0));
          });
          tp::cta_sync();
          tp::mbarrier_wait(ready(0), 0);
          tp::if_(t == arriver, [&] { tp::mbarrier_arrive(ready(0)); });
        },
        Fault::wrong_phase, {"parity 0", "'ready'[0]", "phase 1"});
  }
  check_fault(second_phase(false), Fault::wrong_phase, {"nothing orders it after phase 0"});
  check_fault(ring(Mistake::first_parity), Fault::wrong_phase, {"parity 1", "'full'[0]"});
}

TEST_CASE("touching the registers of a wgmma in flight is a fault") {
  constexpr Fault kind = Fault::accumulator_in_flight;
  check_fault(written_tile(Mistake::read_in_flight), kind, {"'d'[1] is read"});
  check_fault(written_tile(Mistake::write_in_flight), kind, {"'d'[2] is written"});
  check_fault(written_tile(Mistake::change_a), kind, {"'a'[3] is written"});
  check_fault(written_tile(Mistake::short_wait), kind, {"'d'[0] is read"});
  check_fault(written_tile(Mistake::no_commit), kind, {"wgmma_commit"});
  check_fault(written_tile(Mistake::no_wgmma_fence), Fault::missing_wgmma_fence, {"'d'[0]"});
}

TEST_CASE("a missing proxy fence is a fault, and so is one in the wrong place") {
  for (const Mistake mistake : {Mistake::no_proxy_fence, Mistake::early_proxy_fence})
    check_fault(written_tile(mistake), Fault::missing_proxy_fence, {"by wgmma_registers here", "writes 'tile'"});
  const auto forwarded = [](bool fences) -> Body {
    return [=](const Matrix& x, const Out&) {
      auto tile = tp::alloc_shared<f16>({8}, "tile");
      tp::cp_async(tile(0), x(1, 0), 16);
      tp::cp_async_commit();
      tp::cp_async_wait(0);
      if (fences) tp::fence_proxy_async();
      tp::tma_store(x(0, 0), tile(0), {{1, 8}});
      tp::tma_commit();
      tp::tma_wait(0);
    };
  };
  check_right(forwarded(true));
  check_fault(forwarded(false), Fault::missing_proxy_fence, {"by tma_store here", "by cp_async"});
}

TEST_CASE("a CTA may not end while its shared memory is needed") {
  check_fault(written_tile(Mistake::early_exit), Fault::exit_in_flight, {"tma_store"});
  check_right(ring(Mistake::early_exit, 1));
  check_fault(ring(Mistake::early_exit, 2), Fault::exit_in_flight, {"mbarrier_arrive_remote"});
}

TEST_CASE("warps that must work together are held to it") {
  CHECK_THROWS_AS(run(ring(Mistake::no_first_barrier), false), tp::SimulationError);
  CHECK_THROWS_AS(run(ring(Mistake::no_wait), false), tp::SimulationError);
  check_fault(ring(Mistake::three_warps), Fault::deadlock, {"warp 3 never commits"});
  check_fault(ring(Mistake::own_matrix), Fault::invalid_instruction, {"all four give the same matrices"});
  const auto in_warps = [](int threads, const std::function<void(const tp::Expr<int>&)>& body) -> Body {
    return [=](const Matrix&, const Out&) { body(tp::thread_id(threads)); };
  };
  check_fault(in_warps(16, [](auto&) { tp::elect(); }), Fault::barrier_divergence, {"only 16"});
  check_fault(in_warps(32, [](auto& t) { tp::if_(t < 16, [] { tp::elect(); }); }), Fault::barrier_divergence,
              {"this elect"});
  check_fault(in_warps(64, [](auto&) { tp::barrier_sync(1, 96); }), Fault::deadlock, {"only 64 of 96"});
  check_fault(in_warps(64, [](auto& t) { tp::if_(t < 32, [] { tp::cluster_sync(); }); }), Fault::barrier_divergence,
              {"cluster_sync"});
  check_fault(in_warps(384,
                       [](auto& t) {
                         tp::if_(t < 128, [] { tp::setmaxnreg_dec(40); }).else_([] { tp::setmaxnreg_inc(240); });
                       }),
              Fault::deadlock, {"wants 72 more registers"});
  const auto shares = [](int givers) {
    return [=](auto& t) { tp::if_(t < givers, [] { tp::setmaxnreg_dec(24); }).else_([] { tp::setmaxnreg_inc(240); }); };
  };
  check_right(in_warps(256, shares(128)));
  check_fault(in_warps(256, shares(32)), Fault::invalid_instruction, {"differs between the warps"});
  check_fault(in_warps(160, shares(128)), Fault::invalid_instruction, {"whole warpgroup"});
  check_fault(in_warps(32,
                       [](auto& t) {
                         auto barrier = tp::alloc_shared<std::uint64_t>({32}, "barrier");
                         tp::mbarrier_init(barrier(t), 1);
                         barrier(t) = 0;
                         tp::mbarrier_arrive(barrier(t));
                       }),
              Fault::invalid_instruction, {"has been overwritten"});
}

TEST_CASE("a named barrier orders those that wait after those that arrive, and nobody else") {
  const auto handed = [](int reader) -> Body {
    return [=](const Matrix&, const Out& out) {
      const auto t = tp::thread_id(96);
      tp::if_(t == 0, [&] { out(0) = 1; });
      tp::if_(t < 32, [] { tp::barrier_arrive(3, 64); });
      tp::if_(t >= 64, [] { tp::barrier_sync(3, 64); });
      tp::if_(t == reader, [&] { out(1) = out(0); });
    };
  };
  check_right(handed(70));
  check_fault(handed(40), Fault::data_race, {"'out'[0]"});
}

TEST_CASE("an instruction's memory is checked like any other") {
  const auto on_tile = [](const std::function<void(const Matrix&, const tp::BufferOf<f16, 1>&)>& body) -> Body {
    return [=](const Matrix& x, const Out&) {
      tp::thread_id(32);
      body(x, tp::alloc_shared<f16>({128}, "tile"));
    };
  };
  check_fault(on_tile([](auto&, auto& s) { tp::ldmatrix<1>(s(4)); }), Fault::misaligned, {"'tile'[4:12]"});
  check_fault(on_tile([](auto&, auto& s) { tp::ldmatrix<4>(s(tp::lane_id() * 8)); }), Fault::out_of_bounds,
              {"'tile'[128:136]"});
  check_fault(on_tile([](auto&, auto& s) { tp::ldmatrix<1>(s(0)); }), Fault::uninitialized_read, {"'tile'[0:8]"});
  check_fault(on_tile([](auto& x, auto& s) { tp::cp_async(s(tp::lane_id() * 4), x(384, 0), 8); }), Fault::out_of_bounds,
              {"'x'[384, 0:4]"});
  check_fault(on_tile([](auto& x, auto& s) { tp::tma_store(x(0, 0), s(8), {{1, 8}}); }), Fault::misaligned,
              {"multiple of 128"});
  check_fault(on_tile([](auto& x, auto& s) { tp::tma_store(x(0, 0), s(64), {{8, 16}}); }), Fault::out_of_bounds,
              {"byte 384"});
  check_fault(on_tile([](auto& x, auto& s) { tp::tma_store(x(0, tp::lane_id() + 4), s(0), {{1, 8}}); }),
              Fault::invalid_instruction, {"'x'[0, 4]"});
  // A column that the launch can know is refused before that.
  test::check_throws<tp::LaunchError>({"'x'", "multiple of 16 bytes"}, [&] {
    run(on_tile([](auto& x, auto& s) { tp::tma_store(x(0, 4), s(0), {{1, 8}}); }), false);
  });
  check_fault(on_tile([](auto& x, auto& s) { tp::tma_store(x(-1, 0), s(0), {{1, 8}}); }), Fault::invalid_instruction,
              {"before the buffer"});
}

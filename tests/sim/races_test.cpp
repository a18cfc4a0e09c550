// Data races are found in whatever order the threads run, and the idioms that synchronise correctly stay silent.
#include <algorithm>
#include <cstdint>
#include <optional>

#include "devices.hpp"
#include "race_oracle.hpp"

namespace {

using Ints = std::vector<int>;
using Memory = tp::Buffer<int, "n">;
using Body = std::function<void(const Memory&)>;
using test::wait_for;
using tp::MemoryOrder;
using tp::MemoryScope;
using enum tp::MemoryOrder;

tp::ir::PrimFunc traced(const Body& body) {
  return tp::kernel("threads(x)", [&](const Memory& x) { body(x); });
}

/// What `body` leaves in `size` zeros. On the simulator, a false alarm throws.
Ints output(int size, const Body& body, tp::Span at = tp::Span::here()) {
  Ints values(size);
  test::run(traced(body), {values}, at);
  return values;
}

void check_race(std::initializer_list<std::string_view> parts, const Body& body, tp::Span at = tp::Span::here()) {
  for (const bool optimized : {false, true}) {
    const auto error =
        test::thrown<tp::SimulationError>([&] { tp::simulate({.optimized = optimized}, traced(body), Ints(256)); }, at);
    CHECK_MESSAGE(error.kind() == tp::Fault::data_race, "line ", at.line, ": ", std::string(error.what()));
    test::check_has(error.what(), parts, at);
  }
}

/// How one side of a hand-over is ordered: by its atomic, or else by a fence.
struct Side {
  MemoryOrder order;
  MemoryScope scope = MemoryScope::device;
  bool by_fence = false;
};

/// One thread hands `x(1)` to another through the flag `x(0)`. Threads from 64 on are in a second CTA.
Body hand_over(int from, int to, Side send, Side receive) {
  return [=](const Memory& x) {
    const auto t = tp::cta_id(2) * 64 + tp::thread_id(64);
    tp::if_(t == to, [&] {
      if (!receive.by_fence) return wait_for([&] { return tp::atomic_load(x(0), receive.order, receive.scope) == 1; });
      wait_for([&] { return tp::atomic_load(x(0)) == 1; });
      tp::fence(receive.order, receive.scope);
    }).else_([&] {
      tp::if_(t == from, [&] {
        x(1) = 7;
        if (!send.by_fence) return tp::atomic_store(x(0), 1, send.order, send.scope);
        tp::fence(send.order, send.scope);
        tp::atomic_store(x(0), 1);
      });
    });
    tp::if_(t == to, [&] { x(2) = x(1); });
  };
}

Body locked_sum(MemoryOrder take, MemoryOrder give) {
  return [=](const Memory& x) {
    const auto t = tp::cta_id(3) * 40 + tp::thread_id(40);
    wait_for([&] { return tp::atomic_cas(x(0), 0, 1, take) == 0; });
    x(1) += t;
    tp::atomic_store(x(0), 0, give);
  };
}

/// Each thread leaves a part, and the CTA that ends last adds them up and resets the counter. It lacks the
/// synchronisation that has the number `missing`.
Body last_block_sum(int missing = -1) {
  return [=](const Memory& x) {
    const auto [cta, t] = std::pair(tp::cta_id(5), tp::thread_id(40));
    const auto is_last = tp::alloc_shared<bool>({1});
    x(2 + cta * 40 + t) = t;
    tp::if_(t != (missing == 0 ? 33 : -1), [] { tp::fence(); });
    if (missing != 1) tp::cta_sync();
    tp::if_(t == 0, [&] { is_last(0) = tp::atomic_add(x(0), 1) == 4; });
    tp::cta_sync();
    tp::if_(is_last(0), [&] {
      if (missing != 2) tp::fence();
      for (const auto i : tp::serial(t, 200, 40)) tp::atomic_add(x(1), x(2 + i));
      tp::if_(t == 1, [&] { x(0) = 0; });
    });
  };
}

/// Each CTA adds its ticket to those before it. `x` has the counter, and then a state, a part and a sum for each.
Body look_back_scan(int ctas, MemoryOrder publish) {
  return [=](const Memory& x) {
    tp::cta_id(ctas);
    const auto tiles = tp::decl_buffer<int>({ctas, 3}, x.data(), "tiles", {.elem_offset = 1});
    const auto own = tp::atomic_add(x(0), 1);
    tiles(own, 1) = own;
    tp::atomic_store(tiles(own, 0), 1, publish);
    auto sum = tp::local(own);
    for (const auto back : tp::serial(own - 1, -1, -1)) {
      auto state = tp::local(0);
      tp::while_([&] { return state == 0; }, [&] { state = tp::atomic_load(tiles(back, 0), acquire); });
      sum += tiles(back, state);
      tp::if_(state == 2, [] { tp::break_(); });
    }
    tiles(own, 2) = sum;
    tp::atomic_store(tiles(own, 0), 2, publish);
  };
}

Body double_buffer(int stages) {
  return [=](const Memory& x) {
    const auto t = tp::thread_id(64);
    const auto tile = tp::alloc_shared<int>({stages, 64}, "tile");
    for (const auto round : tp::serial(4)) {
      tile(round % stages, t) = t + round;
      tp::cta_sync();
      x(t) += tile(round % stages, 63 - t) + t;
    }
  };
}

}  // namespace

TEST_CASE("a race gives both accesses") {
  const int line = tp::Span::here().line;
  const Body crossed = [](const Memory& x) {
    const auto [column, row] = tp::thread_id(32, 2);
    const auto tile = tp::alloc_shared<int>({2, 32}, "tile");
    tile(row, column) = 1;
    tp::if_(row == 1, [&] { x(column) = tp::decl_buffer<int>({64}, tile.data(), "flat")(column + 5); });
  };
  check_race({tp::detail::concat("races_test.cpp:", line + 5, ": a data race"),
              "block (0, 0, 0), thread (0, 1, 0) reads 'flat'[5]", "thread (5, 0, 0) writes 'tile'[0, 5]",
              tp::detail::concat("races_test.cpp:", line + 4), "cta_sync"},
             crossed);
}

TEST_CASE("two threads race in a warp, across warps and across CTAs, whichever comes first") {
  for (const auto& [a, b] : {std::pair{0, 1}, {1, 0}, {3, 40}, {40, 3}, {5, 69}, {69, 5}}) {
    const auto between = [&](const Body& first, const Body& second) -> Body {
      return [=](const Memory& x) {
        const auto t = tp::cta_id(2) * 64 + tp::thread_id(64);
        tp::if_(t == a, [&] { first(x); });
        tp::if_(t == b, [&] { second(x); });
      };
    };
    const Body write = [](const Memory& x) { x(0) = 1; };
    const Body read = [](const Memory& x) { x(1) = x(0); };
    const Body add = [](const Memory& x) { tp::atomic_add(x(0), 1); };
    const std::string_view remedy = a / 64 != b / 64 ? "two CTAs" : a / 32 != b / 32 ? "cta_sync" : "warp_sync";
    check_race({remedy}, between(write, write));
    check_race({"reads", "writes"}, between(write, read));
    check_race({"atomically"}, between(add, read));
    check_race({"atomically"}, between(add, write));
  }
}

TEST_CASE("threads that all add to one element are told of atomics") {
  check_race({"atomic_add"}, [](const Memory& x) { x(0) += tp::thread_id(32); });
}

TEST_CASE("a missing barrier is a race even where the reader runs first, and finds nothing written") {
  for (const int shift : {32, 64}) {
    check_race({"'tile'"}, [&](const Memory& x) {
      const auto t = tp::thread_id(96);
      const auto tile = tp::alloc_shared<int>({96}, "tile");
      tile(t) = t;
      x(t) = tile((t + shift) % 96);
    });
  }
}

TEST_CASE("a shuffle orders no memory, and a warp_sync only that of its own lanes") {
  const auto exchange = [](int distance, void (*between)(const tp::Expr<int>&)) -> Body {
    return [=](const Memory& x) {
      const auto t = tp::thread_id(64);
      x(t) = t;
      between(t);
      x(64 + t) = x(t ^ distance);
    };
  };
  const auto halves = [](const tp::Expr<int>& t) { tp::warp_sync(0xffffU << (t & 16)); };
  check_race({}, exchange(1, [](const tp::Expr<int>& t) { tp::shfl_xor(t, 1); }));
  check_race({}, exchange(32, [](const tp::Expr<int>&) { tp::warp_sync(); }));
  check_race({}, exchange(16, halves));
  CHECK(output(128, exchange(15, halves))[64] == 15);
}

TEST_CASE("views of the same bytes are the same memory, and neighbouring bytes are not") {
  const auto bytes_of = [](const Memory& x) { return tp::decl_buffer<std::uint8_t>({16}, x.data(), "bytes"); };
  check_race({"'bytes'[15]", "'x'[3]"}, [&](const Memory& x) {
    tp::if_(tp::thread_id(2) == 0, [&] { x(tp::lanes<4>(0)) = 1; }).else_([&] { bytes_of(x)(15) = 1; });
  });
  CHECK(output(4, [&](const Memory& x) { bytes_of(x)(tp::thread_id(16)) = 1; }) == Ints(4, 0x01010101));

  const auto copy =
      tp::kernel("copy(from, to)", [](const tp::Buffer<const int, 8>& from, const tp::Buffer<int, 8>& to) {
        tp::may_alias(from, to);
        to(tp::thread_id(8)) = from(tp::thread_id(8));
      });
  Ints memory(9);
  tp::simulate(copy, std::span(memory).first(8), std::span(memory).first(8));
  test::check_throws<tp::SimulationError>({"data race", "'to'[0]", "'from'[1]"}, [&] {
    tp::simulate(copy, std::span(memory).first(8), std::span(memory).last(8));
  });
}

TEST_CASE("a race is still found after much else has happened") {
  check_race({"'x'[0]", "thread (0, 0, 0) writes"}, [](const Memory& x) {
    const auto t = tp::thread_id(64);
    tp::if_(t < 32, [&] {
      x(t) = 1;
      for ([[maybe_unused]] const auto i : tp::serial(10'000)) {
        x(32 + t) = 1;
        tp::warp_sync();
      }
    }).else_([&] { x(64 + t) = x(t - 32); });
  });
}

TEST_CASE("a spin on a plain load is a race, and does not hang") {
  check_race({"two CTAs"}, [](const Memory& x) {
    tp::if_(tp::cta_id(2) == 0, [&] { wait_for([&] { return x(0) == 1; }); }).else_([&] { x(0) = 1; });
  });
}

DEVICE_TEST("launches, barriers and a return before a barrier order memory") {
  CHECK(output(3, [](const Memory& x) {
          const auto scratch = tp::alloc_buffer<int>({2});
          tp::device_entry([&] { scratch(tp::cta_id(2)) = 5; });
          tp::device_entry([&] {
            const auto t = tp::thread_id(40);
            tp::if_(t == 39, [&] {
              x(0) = scratch(0) + scratch(1);
              tp::return_();
            });
            tp::cta_sync();
            tp::if_(t < 2, [&] { x(1 + t) = x(0); });
          });
        }) == Ints(3, 10));
}

DEVICE_TEST("an atomic histogram is silent, unless its scope is too narrow") {
  const auto histogram = [](MemoryScope scope) -> Body {
    return [=](const Memory& x) {
      const auto [cta, t] = std::pair(tp::cta_id(3), tp::thread_id(64));
      const auto bins = tp::alloc_shared<int>({8});
      tp::if_(t < 8, [&] { bins(t) = 0; });
      tp::cta_sync();
      tp::atomic_add(bins((t + cta) % 8), 1, relaxed, MemoryScope::cta);
      tp::cta_sync();
      tp::if_(t < 8, [&] { tp::atomic_add(x(t), bins(t), relaxed, scope); });
    };
  };
  CHECK(output(8, histogram(MemoryScope::device)) == Ints(8, 24));
  check_race({"at CTA scope"}, histogram(MemoryScope::cta));
}

DEVICE_TEST("double buffering needs one barrier a round, and a single buffer two") {
  CHECK(output(64, double_buffer(2)) == Ints(64, 4 * 63 + 6));
  check_race({"'tile'"}, double_buffer(1));
}

DEVICE_TEST("a flag hands data over if it is released and acquired, in a scope that holds both threads") {
  constexpr MemoryScope cta = MemoryScope::cta;
  constexpr MemoryScope device = MemoryScope::device;
  for (const auto& [from, to] : {std::pair{1, 0}, {0, 40}, {70, 3}, {3, 70}}) {
    INFO(from, " to ", to);
    for (const bool by_fence : {false, true}) {
      const Side send{release, device, by_fence};
      const Side receive{acquire, device, by_fence};
      CHECK(output(3, hand_over(from, to, send, {acquire})) == Ints{1, 7, 7});
      CHECK(output(3, hand_over(from, to, {seq_cst, MemoryScope::system}, receive)) == Ints{1, 7, 7});
      check_race({"'x'[1]"}, hand_over(from, to, send, {relaxed}));
      check_race({"'x'[1]"}, hand_over(from, to, {relaxed}, receive));
      for (const Body& narrow : {hand_over(from, to, {release, cta, by_fence}, receive),
                                 hand_over(from, to, send, {acquire, cta, by_fence})}) {
        from / 64 == to / 64 ? void(output(3, narrow)) : check_race({}, narrow);
      }
    }
    check_race({"'x'[1]"}, hand_over(from, to, {acquire, device, true}, {acquire}));
    check_race({"'x'[1]"}, hand_over(from, to, {release}, {release, device, true}));
  }
}

TEST_CASE("a release covers only what came before it, and a store ends its sequence") {
  const auto after = [](const Body& send) -> Body {
    return [=](const Memory& x) {
      const auto cta = tp::cta_id(3);
      tp::if_(cta == 0, [&] { send(x); });
      tp::if_(cta == 2, [&] {
        wait_for([&] { return tp::atomic_load(x(0), acquire) == 2; });
        x(2) = x(1);
      });
    };
  };
  const auto passed_on = [&](const Body& pass) {
    return [=](const Memory& x) {
      after([](const Memory& y) {
        y(1) = 7;
        tp::atomic_store(y(0), 1, release);
      })(x);
      tp::if_(tp::cta_id() == 1, [&] {
        wait_for([&] { return tp::atomic_load(x(0)) == 1; });
        pass(x);
      });
    };
  };
  CHECK(output(3, passed_on([](const Memory& x) { tp::atomic_add(x(0), 1); })) == Ints{2, 7, 7});
  check_race({"'x'[1]"}, passed_on([](const Memory& x) { tp::atomic_store(x(0), 2); }));
  check_race({"'x'[1]"}, after([](const Memory& x) {
               tp::fence();
               tp::atomic_add(x(1), 7);
               tp::atomic_store(x(0), 2);
             }));
}

TEST_CASE("an acquire that waits for nothing orders nothing, even if the release happens to run first") {
  check_race({"'x'[1]"}, [](const Memory& x) {
    const auto cta = tp::cta_id(2);
    tp::atomic_load(x(0), acquire);
    x(1) += cta;
    tp::atomic_store(x(0), 1, release);
  });
}

DEVICE_TEST("a spin lock is silent, unless it is taken or given relaxed") {
  CHECK(output(2, locked_sum(acquire, release)) == Ints{0, 120 * 119 / 2});
  check_race({"'x'[1]"}, locked_sum(relaxed, release));
  check_race({"'x'[1]"}, locked_sum(acquire, relaxed));
}

DEVICE_TEST("the last block may finish a reduction, given both its fences and its barrier") {
  const Ints result = output(202, last_block_sum());
  CHECK((result[0] == 0 && result[1] == 5 * 40 * 39 / 2));
  for (const int missing : {0, 1, 2}) check_race({"two CTAs"}, last_block_sum(missing));
}

DEVICE_TEST("a look-back scan is silent, unless it publishes relaxed") {
  CHECK(output(1 + 3 * 300, look_back_scan(300, release)).back() == 300 * 299 / 2);
  check_race({"'tiles'"}, look_back_scan(3, relaxed));
}

DEVICE_TEST("a for loop may wait for a later CTA") {
  CHECK(output(2, [](const Memory& x) {
          tp::if_(tp::cta_id(3) == 2, [&] { tp::atomic_store(x(0), 1); });
          for ([[maybe_unused]] const auto tries : tp::serial(INT32_MAX))
            tp::if_(tp::atomic_load(x(0)) == 1, [] { tp::break_(); });
          tp::atomic_add(x(1), 1);
        }) == Ints{1, 3});
}

TEST_CASE("a random program has a race exactly if two of its conflicting accesses are unordered") {
  constexpr int programs = 1000;
  int racy = 0;
  for (unsigned seed = 0; seed < programs; ++seed) {
    const test::RaceOracle program(seed, seed % 2 == 0);
    racy += program.has_race() ? 1 : 0;
    for (const int flip : {0, 127}) {
      std::optional<tp::Fault> found;
      try {
        tp::simulate(traced([&](const Memory& x) { program.trace(x, flip); }), Ints(256));
      } catch (const tp::SimulationError& error) {
        found = error.kind();
      }
      REQUIRE_MESSAGE(found == (program.has_race() ? std::optional(tp::Fault::data_race) : std::nullopt), "seed ",
                      seed);
    }
  }
  CHECK((racy > programs / 5 && racy < programs * 4 / 5));
}

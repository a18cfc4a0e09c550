// Which code runs, and where: assertions, threads and launches.
#include <cstddef>

#include "lang/one_buffer.hpp"

using test::check_refused;
using test::expect;
using test::Ints;
using test::traced;

TEST_CASE("an assertion on parameters refuses the launch, and any other is a fault of the run") {
  const auto function = traced([](const Ints& A) {
    A(0) = 0;
    tp::assert_(tp::let(A.extent(0)) % 2 == 0, "whole pairs");
    tp::assert_(A(1) > 0, "positive");
  });
  std::vector<int> odd{7, 7, 7};
  test::check_throws<tp::LaunchError>({"whole pairs"}, [&] { tp::simulate(function, odd); });
  CHECK(odd[0] == 7);
  test::check_throws<tp::SimulationError>({"positive"}, [&] { tp::simulate(function, std::vector{1, 0}); });
}

DEVICE_TEST("indices count through three axes, x fastest") {
  std::vector<int> expected;
  for (int cta = 0; cta < 12; ++cta) {
    for (int t = 0; t < 24; ++t) {
      expected.push_back(cta / 6 * 100000 + cta / 2 % 3 * 10000 + cta % 2 * 1000 + t / 12 * 100 + t / 4 % 3 * 10 +
                         t % 4);
    }
  }
  expect(expected, [](const Ints& A) {
    const auto flat = tp::cta_id() * tp::cta_size() + tp::thread_id();
    const auto [bx, by, bz] = tp::cta_id(2, 3, A.extent(0) / 144);
    const auto [tx, ty, tz] = tp::thread_id(4, std::size_t{3}, 2);
    A(flat) = bz * 100000 + by * 10000 + bx * 1000 + tz * 100 + ty * 10 + tx;
  });
}

DEVICE_TEST("warps, warpgroups and lanes follow from the CTA, or declare it") {
  std::vector<int> expected(256);
  for (int t = 0; t < 256; ++t) expected[t] = t / 128 * 1000 + t / 32 * 100 + t % 32;
  const auto write = [](const Ints& A) {
    A(tp::thread_id()) = tp::warpgroup_id() * 1000 + tp::warp_id() * 100 + tp::lane_id(32);
  };
  for (const auto& declare : std::vector<std::function<void()>>{[] { tp::thread_id(16, 16); }, [] { tp::warp_id(8); },
                                                                [] { tp::warpgroup_id(2); }}) {
    expect(expected, [&](const Ints& A) {
      write(A);
      declare();
    });
  }
  expected.resize(32);
  expect(expected, write);
  expect({2, 1}, [](const Ints& A) {
    A(0) += 1 + tp::thread_id() + tp::cta_id() + tp::lane_id();
    A(1) = tp::cta_size();
  });
}

DEVICE_TEST("the size of a declared CTA can shape the grid and shared memory") {
  std::vector<int> expected(64);
  for (int i = 0; i < 64; ++i) expected[i] = (i ^ 31) + 1;
  for (const bool by_warps : {false, true}) {
    expect(expected, [&](const Ints& A) {
      const auto tx = by_warps ? tp::warp_id(1) + tp::lane_id() : tp::thread_id(32);
      const auto i = tp::cta_id(tp::ceildiv(A.extent(0), tp::cta_size())) * 32 + tx;
      const auto stage = tp::alloc_shared<int>({tp::cta_size()});
      stage(tx) = A(i);
      tp::cta_sync();
      A(i) = stage(31 - tx);
    });
  }
  check_refused(__LINE__, {"only on the kernel's parameters"}, [](const Ints&) { tp::thread_id(tp::cta_size()); });
}

TEST_CASE("a second declaration must agree with the first") {
  expect({2, 4}, [](const Ints& A) { A(tp::cta_id(A.extent(0))) += A(tp::cta_id(A.extent(0))); });
  check_refused(__LINE__ + 2, {"thread_id(64) disagrees with thread_id(32)"}, [](const Ints& /*A*/) {
    tp::thread_id(32);
    tp::thread_id(64);
  });
  check_refused(__LINE__ + 2, {"cta_id(n + 1) disagrees with cta_id(n)"}, [](const Ints& A) {
    tp::cta_id(A.extent(0));
    tp::cta_id(A.extent(0) + 1);
  });
  check_refused(__LINE__ + 2, {"64 threads", "32"}, [](const Ints& /*A*/) {
    tp::thread_id(32);
    tp::warp_id(2);
  });
  check_refused(__LINE__ + 2, {"disagrees"}, [](const Ints& /*A*/) {
    tp::min_ctas_per_sm(2);
    tp::min_ctas_per_sm(3);
  });
}

TEST_CASE("a shape that no launch can have is refused") {
  check_refused(__LINE__, {"at most 1024", "2048"}, [](const Ints& /*A*/) { tp::thread_id(64, 32); });
  check_refused(__LINE__, {"thread_id cannot be 0"}, [](const Ints& /*A*/) { tp::thread_id(0); });
  check_refused(__LINE__, {"cta_id cannot be -1"}, [](const Ints& /*A*/) { tp::cta_id(-1); });
  check_refused(__LINE__, {"only on the kernel's parameters"}, [](const Ints& A) { tp::cta_id(A(0)); });
  check_refused(__LINE__, {"32 lanes, not 16"}, [](const Ints& /*A*/) { tp::lane_id(16); });
  check_refused(__LINE__, {"1 to 32 warps"}, [](const Ints& /*A*/) { tp::warp_id(33); });
}

DEVICE_TEST("device_entry makes launches that run in order, each with its own shape") {
  expect({20, 4, 6, 8}, [](const Ints& A) {
    const auto n = A.extent(0);
    tp::device_entry([&] { A(tp::cta_id(n)) *= 2; });
    tp::device_entry([&] { tp::atomic_add(A(0), A(tp::thread_id(3) + 1)); });
  });
  expect({1, 0}, [](const Ints& A) {
    tp::device_entry([&] { tp::atomic_add(A(1), 1 + 0 * tp::cta_id(tp::sm_count())); });
    tp::device_entry([&] { A(1) -= tp::sm_count() + 2; });
  });
}

TEST_CASE("a launch stands at the top of its kernel, and keeps its threads to itself") {
  check_refused(__LINE__, {"top of the kernel"}, [](const Ints& A) { tp::if_(A(0), [] { tp::device_entry([] {}); }); });
  check_refused(__LINE__ + 1, {"inside one"}, [](const Ints& A) {
    const auto tx = tp::thread_id(4);
    tp::device_entry([&] { A(tx) = 0; });
  });
  check_refused(__LINE__ + 1, {"inside one"}, [](const Ints& A) {
    const auto tx = tp::thread_id();
    tp::device_entry([&] { A(tx) = tp::thread_id(4); });
  });
}

// Two kernels for sm_90 that between them use each instruction in earnest.
#pragma once

#include <cstdint>

#include "tirpp/lang.hpp"

namespace test {

/// Two CTAs each fetch `x` by every kind of copy, and multiply it by every kind of instruction. If `x` is all ones,
/// each thread's row of `out` gets {16, 32, 16, 16, 8, 0.25, the lanes elected in its warp, 0}, and `copies` gets two
/// `x`.
inline constexpr auto every_instruction =
    tirpp::kernel("every_instruction(x, copies, out)", [](tirpp::Buffer<const tirpp::f16, 64, 16> x,
                                                          tirpp::Buffer<tirpp::f16, 128, 16> copies,
                                                          tirpp::Buffer<float, 256, 8> out) {
      namespace tp = tirpp;
      using tp::lanes;
      const auto cta = tp::cta_id(2);
      const auto t = tp::thread_id(256);
      const auto rank = tp::cluster_rank(2);
      tp::min_ctas_per_sm(2);
      const tp::TmaBox whole{{64, 16}, 32};
      auto tiles = tp::alloc_shared<tp::f16>({4, 64, 16}, "tiles");
      auto barriers = tp::alloc_shared<std::uint64_t>({2}, "barriers");
      tp::if_(t == 0, [&] {
        tp::mbarrier_init(barriers(0), 1);
        tp::mbarrier_init(barriers(1), 2);
      });
      tp::cluster_sync();
      tp::if_(t >= 128, [&] {
        tp::setmaxnreg_dec(64);
        tp::if_(t == 128, [&] {
          tp::mbarrier_arrive_expect(barriers(0), 2 * 64 * 16 * 2);
          tp::tma_load(tiles(0, 0, 0), x(0, 0), whole, barriers(0));
          tp::tma_multicast(tiles(1, rank * 32, 0), x(rank * 32, 0), {{32, 16}, 32}, barriers(0), 3);
        });
        tp::cp_async(tiles(2, (t - 128) / 2, t % 2 * 8), x((t - 128) / 2, t % 2 * 8), 16);
        tp::cp_async_commit();
        tp::cp_async_wait(0);
        tp::barrier_arrive(1, 256);
      }).else_([&] {
        tp::setmaxnreg_inc(192);
        tp::barrier_sync(1, 256);
        tp::mbarrier_wait(barriers(0), 0);
        const auto row = cta * 128 + t;
        const auto ones = tp::ldmatrix<4>(tiles(2, t / 32 * 16 + t % 16, t % 32 / 16 * 8));
        tp::stmatrix(tiles(3, t / 32 * 16 + t % 16, t % 32 / 16 * 8), ones);
        auto a = tp::alloc_local<unsigned>({4}, "a");
        auto d = tp::alloc_local<float>({4}, "d");
        a(lanes<4>(0)) = ones;
        for (int round = 0; round < 2; ++round) {
          const tp::SharedMatrix b{tiles(1, 0, 0), 32, 256};
          tp::wgmma_fence();
          round == 0 ? tp::wgmma(8, d(0), {tiles(0, 0, 0), 32, 256}, b, false) : tp::wgmma(8, d(0), a(0), b);
          tp::wgmma_commit();
          tp::wgmma_wait(0);
          out(row, round) = d(0);
        }
        const auto multiply = [&]<class T>(T /*type*/, const tp::Expr<unsigned>& word) {
          return tp::mma_sync<T>(tp::broadcast<4>(word), tp::broadcast<2>(word), 0)[0];
        };
        out(row, 2) = multiply(tp::f16{}, ones[0]);
        out(row, 3) = multiply(tp::bf16{}, 0x3F803F80U);
        out(row, 4) = multiply(0.0F, 0x3F800000U);
        out(row, 5) = tp::ex2(d(1) - 34);
        auto elected = tp::local(tp::cast<float>(tp::elect()));
        for (int distance = 1; distance < 32; distance *= 2) elected += tp::shfl_xor(elected, distance);
        out(row, 6) = elected;
        out(row, 7) = tp::ex2(d(1) - 170);
        tp::fence_proxy_async();
        tp::barrier_sync(2, 128);
        tp::if_(t == 0, [&] {
          tp::tma_store(copies(cta * 64, 0), tiles(3, 0, 0), whole);
          tp::tma_commit();
          tp::tma_wait_read(0);
          tp::tma_wait(0);
          tp::mbarrier_arrive(barriers(1));
          tp::mbarrier_arrive_remote(barriers(1), 1 - rank);
          tp::mbarrier_wait(barriers(1), 0);
        });
      });
    });

/// Each lane's row of `out` gets a sum of products of ones, from each narrow `mma_sync` and each `dp4a`, then a
/// `prmt` and a `lop3`, and then each `redux` of the numbers from 1 to 32.
inline constexpr auto word_instructions = tirpp::kernel("word_instructions(out)", [](tirpp::Buffer<int, 32, 19> out) {
  namespace tp = tirpp;
  using s8 = std::int8_t;
  using u8 = std::uint8_t;
  const auto lane = tp::thread_id(32);
  constexpr unsigned ones = 0x01010101;
  int column = 0;
  const auto put = [&](const auto&... value) { ((out(lane, column++) = tp::cast<int>(value)), ...); };
  put(tp::mma_sync<s8>(ones, ones, 0)[0], tp::mma_sync<u8>(ones, ones, 0)[0]);
  put(tp::mma_sync<tp::f8e4m3>(ones * 0x38, ones * 0x38, 0)[0],
      tp::mma_sync<tp::f8e5m2>(ones * 0x3C, ones * 0x3C, 0)[0]);
  put(tp::mma_sync<tp::f16, 8>(0x3C003C00U, 0x3C003C00U, 0)[0]);
  put(tp::mma_sync<s8, 16>(ones, ones, 0)[0], tp::mma_sync<u8, 16>(ones, ones, 0)[0]);
  put(tp::dp4a<s8>(ones, ones, 0), tp::dp4a<u8>(ones, ones, 0), tp::dp4a<s8, u8>(ones, ones, 0),
      tp::dp4a<u8, s8>(ones, ones, 0));
  put(tp::prmt(7, 9, 0x1114), tp::lop3(12, 6, 1, (0xF0 & 0xCC) | 0xAA));
  const tp::Expr<int> x = lane + 1;
  put(tp::redux_add(x), tp::redux_min(x), tp::redux_max(x), tp::redux_and(x), tp::redux_or(x), tp::redux_xor(x));
});

}  // namespace test

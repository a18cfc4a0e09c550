// One row for each PTX instruction that the IR has. The enumerator, the verifier's rules and the emitted code all come
// from that row, and the simulator needs more only where the meaning is new.
#pragma once

// clang-format off

// The variants of `mma.sync`: X(name, m, n, k, operand type, sum type, feature, the types as PTX spells them).
#define TIRPP_MMA_VARIANTS(X) \
  X(mma_f16, 16, 8, 16, f16, float, mma_ampere, "f32.f16.f16.f32") \
  X(mma_bf16, 16, 8, 16, bf16, float, mma_ampere, "f32.bf16.bf16.f32") \
  X(mma_tf32, 16, 8, 8, float, float, mma_ampere, "f32.tf32.tf32.f32") \
  X(mma_s8, 16, 8, 32, std::int8_t, int, mma_ampere, "s32.s8.s8.s32") \
  X(mma_u8, 16, 8, 32, std::uint8_t, int, mma_ampere, "s32.u8.u8.s32") \
  X(mma_e4m3, 16, 8, 32, f8e4m3, float, mma_fp8, "f32.e4m3.e4m3.f32") \
  X(mma_e5m2, 16, 8, 32, f8e5m2, float, mma_fp8, "f32.e5m2.e5m2.f32") \
  X(mma_f16_k8, 16, 8, 8, f16, float, mma_turing, "f32.f16.f16.f32") \
  X(mma_s8_k16, 8, 8, 16, std::int8_t, int, mma_turing, "s32.s8.s8.s32") \
  X(mma_u8_k16, 8, 8, 16, std::uint8_t, int, mma_turing, "s32.u8.u8.s32")

// The others: X(name, effect, descriptor), which instruction_table.hpp explains. In the PTX, `$x` is the operand `x`.
#define TIRPP_INSTRUCTIONS(X) \
  X(ex2, writes, arithmetic("ex2.approx.ftz.f32 $result, $x;", dtype_of<float>, {value("x", dtype_of<float>)})) \
  X(dp4a_s8, none, dot_product("dp4a.s32.s32 $result, $a, $b, $c;")) \
  X(dp4a_u8, none, dot_product("dp4a.u32.u32 $result, $a, $b, $c;")) \
  X(dp4a_s8_u8, none, dot_product("dp4a.s32.u32 $result, $a, $b, $c;")) \
  X(dp4a_u8_s8, none, dot_product("dp4a.u32.s32 $result, $a, $b, $c;")) \
  X(prmt, none, arithmetic("prmt.b32 $result, $a, $b, $c;", dtype_of<unsigned>, {word("a"), word("b"), word("c")})) \
  X(lop3, none, arithmetic("lop3.b32 $result, $a, $b, $c, $table;", dtype_of<unsigned>, \
                           {word("a"), word("b"), word("c"), truth_table})) \
  X(redux_add, synchronizes, warp_reduction("redux.sync.add.$type $result, $x, $mask;")) \
  X(redux_min, synchronizes, warp_reduction("redux.sync.min.$type $result, $x, $mask;")) \
  X(redux_max, synchronizes, warp_reduction("redux.sync.max.$type $result, $x, $mask;")) \
  X(redux_and, synchronizes, warp_reduction("redux.sync.and.b32 $result, $x, $mask;")) \
  X(redux_or, synchronizes, warp_reduction("redux.sync.or.b32 $result, $x, $mask;")) \
  X(redux_xor, synchronizes, warp_reduction("redux.sync.xor.b32 $result, $x, $mask;")) \
  X(ldmatrix, writes, matrix_move(Feature::ldmatrix, "ldmatrix.sync.aligned.m8n8$form.shared.b16 $result, [$row];", \
                                  {shared("row", 16), transposed}, matrix_words)) \
  X(stmatrix, writes, matrix_move(Feature::stmatrix, "stmatrix.sync.aligned.m8n8$form.shared.b16 [$row], $words;", \
                                  {written(shared("row", 16)), matrix_words, transposed})) \
  X(cp_async, writes, async_copy("cp.async.$cache.shared.global [$to], [$from], $bytes, $valid;")) \
  X(cp_async_commit, writes, plain(Feature::cp_async, "cp.async.commit_group;")) \
  X(cp_async_wait, writes, plain(Feature::cp_async, "cp.async.wait_group $groups;", {groups})) \
  X(wgmma, writes, warpgroup_mma(shared_matrix("a"))) \
  X(wgmma_registers, writes, warpgroup_mma({local("a", dtype_of<unsigned>)})) \
  X(wgmma_fence, writes, plain(Feature::wgmma, "wgmma.fence.sync.aligned;")) \
  X(wgmma_commit, writes, plain(Feature::wgmma, "wgmma.commit_group.sync.aligned;")) \
  X(wgmma_wait, writes, plain(Feature::wgmma, "wgmma.wait_group.sync.aligned $groups;", {groups})) \
  X(setmaxnreg_inc, writes, plain(Feature::setmaxnreg, "setmaxnreg.inc.sync.aligned.u32 $registers;", {registers})) \
  X(setmaxnreg_dec, writes, plain(Feature::setmaxnreg, "setmaxnreg.dec.sync.aligned.u32 $registers;", {registers})) \
  /* TMA must see the new barrier too. */ \
  X(mbarrier_init, writes, plain(Feature::mbarrier, \
      "mbarrier.init.shared::cta.b64 [$barrier], $count; fence.proxy.async.shared::cta;", {barrier, value("count")})) \
  X(mbarrier_arrive, writes, plain(Feature::mbarrier, "mbarrier.arrive.shared::cta.b64 _, [$barrier];", {barrier})) \
  X(mbarrier_arrive_expect, writes, plain(Feature::mbarrier, \
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$barrier], $bytes;", {barrier, value("bytes")})) \
  /* A release at the cluster's scope would be a fence for the whole device. */ \
  X(mbarrier_arrive_remote, writes, plain(Feature::clusters, \
      "{ .reg .b32 at; mapa.shared::cluster.u32 at, $barrier, $rank; mbarrier.arrive.shared::cluster.b64 _, [at]; }", \
      {barrier, value("rank")})) \
  X(mbarrier_wait, writes, plain(Feature::mbarrier, \
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [$barrier], $parity; @!p bra again; }", \
      {barrier, value("parity")})) \
  X(tma_load, writes, tensor_copy( \
      "cp.async.bulk.tensor.$rank.shared::cluster.global.mbarrier::complete_tx::bytes [$tile], $box, [$barrier];", \
      {written(tile), box, barrier, swizzle})) \
  X(tma_multicast, writes, tensor_copy( \
      "cp.async.bulk.tensor.$rank.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster " \
      "[$tile], $box, [$barrier], $ctas;", {written(tile), box, barrier, cta_mask, swizzle})) \
  X(tma_store, writes, tensor_copy("cp.async.bulk.tensor.$rank.global.shared::cta.bulk_group $box, [$tile];", \
      {tile, written(box), swizzle})) \
  X(tma_commit, writes, plain(Feature::tma, "cp.async.bulk.commit_group;")) \
  X(tma_wait, writes, plain(Feature::tma, "cp.async.bulk.wait_group $groups;", {groups})) \
  X(tma_wait_read, writes, plain(Feature::tma, "cp.async.bulk.wait_group.read $groups;", {groups})) \
  X(fence_proxy_async, writes, proxy_fence("fence.proxy.async$space;")) \
  X(cluster_sync, writes, plain(Feature::clusters, "barrier.cluster.arrive; barrier.cluster.wait;")) \
  X(elect, writes, plain(Feature::elect, "{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 $result, 1, 0, p; }", \
      {}, dtype_of<bool>)) \
  X(barrier_sync, writes, named_barrier("bar.sync $id, $threads;")) \
  X(barrier_arrive, writes, named_barrier("bar.arrive $id, $threads;"))

// clang-format on

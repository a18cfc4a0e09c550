// One row for each PTX instruction that the IR has. The enumerator, the verifier's rules and the emitted code all come
// from that row, and the simulator needs more only where the meaning is new.
#pragma once

// clang-format off

// The variants of `mma.sync`: X(name, m, n, k, operand type, sum type, feature, the types as PTX spells them).
#define TIRPP_MMA_VARIANTS(X) \
  X(mma_f16, 16, 8, 16, f16, float, mma_ampere, "f32.f16.f16.f32") \
  X(mma_bf16, 16, 8, 16, bf16, float, mma_ampere, "f32.bf16.bf16.f32") \
  X(mma_tf32, 16, 8, 8, float, float, mma_ampere, "f32.tf32.tf32.f32")

// The others: X(name, effect, descriptor), which instruction_table.hpp explains. In the PTX, `$x` is the operand `x`.
#define TIRPP_INSTRUCTIONS(X) \
  X(ex2, writes, arithmetic("ex2.approx.ftz.f32 $result, $x;", dtype_of<float>, {value("x", dtype_of<float>)})) \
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

// cp.async, TMA, mma and wgmma, each with a correct form and with planted bugs.
#include "harness.hpp"

enum Bug : u8 { None, NoWait, NoMultiplyWait, WrongSwizzle, TooManyBytes, WrongParity, NoInit, NoFence, NoStoreWait };

#ifdef __CUDACC__
#include <cuda_fp16.h>
#include <mma.h>

struct alignas(64) Map {
  char bytes[128];
};
#define MAP const __grid_constant__ Map

__device__ u32 shared(const void* p) { return __cvta_generic_to_shared(p); }
__device__ void set_up(u64* barrier, u32 bytes) {
  if (threadIdx.x == 0)
    asm volatile(
        "mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(barrier)),
        "r"(bytes)
        : "memory");
  __syncthreads();
}
__device__ void wait(u64* barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra AGAIN; }" ::"r"(shared(barrier)),
      "r"(parity)
      : "memory");
}
__device__ void load2d(void* to, const Map* map, int x, int y, u64* barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          shared(to)),
      "l"(map), "r"(x), "r"(y), "r"(shared(barrier))
      : "memory");
}
__device__ void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

KERNEL copy_async(const int* in, int* out, Bug bug) {
  __shared__ int4 tile[32];
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.commit_group;" ::"r"(shared(tile + threadIdx.x)),
               "l"(in + 4 * threadIdx.x), "r"(min(16, max(0, 4 * 102 - 16 * int(threadIdx.x))))
               : "memory");
  if (bug != NoWait) asm volatile("cp.async.wait_group 0;" ::: "memory");
  ((int4*)out)[threadIdx.x] = tile[threadIdx.x];
}

// Copies a box to `out` as it lies in shared memory.
KERNEL dump5d(MAP map, int* out, int words, int x, int y) {
  __shared__ alignas(1024) int tile[1024];
  __shared__ u64 barrier;
  set_up(&barrier, 4 * words);
  if (threadIdx.x == 0)
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, 0, 1, 0}], "
        "[%4];" ::"r"(shared(tile)),
        "l"(&map), "r"(x), "r"(y), "r"(shared(&barrier))
        : "memory");
  wait(&barrier, 0);
  for (int i = threadIdx.x; i < words; i += blockDim.x) out[i] = tile[i];
}

KERNEL add_tile(MAP map, Bug bug) {
  __shared__ alignas(128) int tile[32];
  for (int round = 1; round <= 2; ++round) {
    tile[threadIdx.x] = round;
    __syncthreads();
    if (threadIdx.x == 0) {
      asm volatile(
          "fence.proxy.async; cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {4, 1}], [%1]; "
          "cp.async.bulk.commit_group;" ::"l"(&map),
          "r"(shared(tile))
          : "memory");
      if (bug != NoStoreWait) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    __syncthreads();
  }
}

// Block 0 loads 32 words and forwards them to block 1, which stores them and then adds them on top.
KERNEL __cluster_dims__(2) relay(MAP map, float* out) {
  __shared__ alignas(128) float tile[32];
  __shared__ u64 barrier;
  u32 at = shared(tile), signal = shared(&barrier);
  set_up(&barrier, 128);
  cluster_sync();
  if (blockIdx.x == 0)
    asm volatile(
        "cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {4}], [%2];" ::"r"(at),
        "l"(&map), "r"(signal)
        : "memory");
  wait(&barrier, 0);
  if (blockIdx.x == 0)
    asm volatile(
        "{ .reg .b32 a, b; mapa.shared::cluster.u32 a, %0, 1; mapa.shared::cluster.u32 b, %1, 1;"
        "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [a], [%0], 128, [b]; }" ::"r"(at),
        "r"(signal)
        : "memory");
  else
    asm volatile(
        "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128; cp.async.bulk.commit_group; "
        "cp.async.bulk.wait_group 0;"
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 128; cp.async.bulk.commit_group; "
        "cp.async.bulk.wait_group 0;" ::"l"(out),
        "r"(at)
        : "memory");
  cluster_sync();
}

KERNEL transpose_matrices(const u16* in, u16* out) {
  __shared__ alignas(16) u16 tile[128];
  int t = threadIdx.x;
  for (int i = t; i < 128; i += 32) tile[i] = in[i];
  __syncwarp();
  asm volatile(
      "{ .reg .b32 a, b; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {a}, [%0]; ldmatrix.sync.aligned.m8n8.x1.shared.b16 "
      "{b}, [%0+128];"
      "stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {a, b}; }" ::"r"(shared(tile + 8 * t))
      : "memory");
  __syncwarp();
  for (int i = t; i < 128; i += 32) out[i] = tile[i];
}

// Copies a tensor map through shared memory, pointing it at other data on the way.
KERNEL redirect(const Map* from, Map* to, void* data) {
  __shared__ alignas(128) Map copy;
  ((int*)&copy)[threadIdx.x] = ((const int*)from)[threadIdx.x];
  __syncwarp();
  if (threadIdx.x == 0)
    asm volatile("tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%0], %1;" ::"r"(shared(&copy)), "l"(data)
                 : "memory");
  __syncwarp();
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;" ::"l"(
          to),
      "r"(shared(&copy))
      : "memory");
}

KERNEL __cluster_dims__(2) multicast(const int* in, int* out) {
  __shared__ alignas(16) int tile[36];
  __shared__ u64 barrier;
  set_up(&barrier, 132);
  cluster_sync();
  if (threadIdx.x == 0) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 64, [%2], "
        "3;" ::"r"(shared(tile + 16 * blockIdx.x)),
        "l"(in + 16 * blockIdx.x), "r"(shared(&barrier))
        : "memory");
    asm volatile(
        "{ .reg .b32 a, b; mapa.shared::cluster.u32 a, %0, %2; mapa.shared::cluster.u32 b, %1, %2;"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [a], %2, [b]; }" ::"r"(shared(tile + 32)),
        "r"(shared(&barrier)), "r"(blockIdx.x ^ 1)
        : "memory");
  }
  wait(&barrier, 0);
  out[32 * blockIdx.x + threadIdx.x] = tile[threadIdx.x] + 32 * tile[32];
  cluster_sync();
}

// C[64][8] = A[64][k] * B[8][k]^T, through TMA and wgmma. Rows of `span` bytes are swizzled.
KERNEL hopper_multiply(MAP a, MAP b, float* c, int span, Bug bug) {
  __shared__ alignas(1024) half tile_a[64 * 64], tile_b[8 * 64];
  __shared__ u64 barrier;
  if (bug != NoInit) set_up(&barrier, 72 * span + (bug == TooManyBytes ? 16 : 0));
  if (threadIdx.x == 0) load2d(tile_a, &a, 0, 0, &barrier), load2d(tile_b, &b, 0, 0, &barrier);
  if (bug != NoWait) wait(&barrier, bug == WrongParity);
  u64 mode = span == 128  ? 1
             : span == 64 ? 2
                          : 3,
      layout = (bug == WrongSwizzle ? mode % 3 + 1 : mode) << 62 | u64(8 * span / 16) << 32;
  float d[4] = {};
  if (bug != NoFence) asm volatile("wgmma.fence.sync.aligned;");
  for (int k = 0; k < span; k += 32)
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "l"(layout | (shared(tile_a) + k) / 16), "l"(layout | (shared(tile_b) + k) / 16));
  asm volatile("wgmma.commit_group.sync.aligned;");
  if (bug != NoMultiplyWait)
    asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])::"memory");
  for (int i = 0, t = threadIdx.x; i < 4; ++i) c[(t / 32 * 16 + t % 32 / 4 + i / 2 * 8) * 8 + t % 4 * 2 + i % 2] = d[i];
}

// C[16][8] = A[16][16] * B[16][8].
KERNEL ampere_multiply(const half* a, const half* b, float* c) {
  __shared__ alignas(16) half tile_a[256], tile_b[128];
  int t = threadIdx.x;
  for (int i = t; i < 256; i += 32) tile_a[i] = a[i], tile_b[i / 2] = b[i / 2];
  __syncwarp();
  float d[4];
  asm volatile(
      "{ .reg .b32 a<4>, b<2>; .reg .f32 z; mov.f32 z, 0.0; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, a1, a2, a3}, "
      "[%4];"
      "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {b0, b1}, [%5];"
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {a0, a1, a2, a3}, {b0, b1}, {z, z, z, z}; }"
      : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3])
      : "r"(shared(tile_a + t % 16 * 16 + t / 16 * 8)), "r"(shared(tile_b + t % 16 * 8))
      : "memory");
  for (int i = 0; i < 4; ++i) c[(t / 4 + i / 2 * 8) * 8 + t % 4 * 2 + i % 2] = d[i];
}

// The same, as C[32][8] = A[32][16] * B[16][8].
KERNEL fragment_multiply(const half* a, const half* b, float* c) {
  namespace wmma = nvcuda::wmma;
  wmma::fragment<wmma::matrix_a, 32, 8, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 32, 8, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 32, 8, 16, float> sum;
  wmma::load_matrix_sync(left, a, 16), wmma::load_matrix_sync(right, b, 8), wmma::fill_fragment(sum, 0);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, 8, wmma::mem_row_major);
}
#else
namespace {

using Sizes = std::vector<cuuint64_t>;

CUresult encode(CUtensorMap& map, CUtensorMapDataType type, CUdeviceptr data, Sizes sizes, Sizes strides,
                std::vector<u32> box, int span = 0) {
  auto steps = std::to_array<u32>({1, 1, 1, 1, 1});
  return cuTensorMapEncodeTiled(&map, type, sizes.size(), (void*)data, sizes.data(), strides.data(), box.data(),
                                steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                CUtensorMapSwizzle(span == 128 ? 3 : span / 32), CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

std::vector<_Float16> small_halves(size_t n) {
  return generate(n, [](int) { return _Float16(int(random_bits() % 7) - 3); });
}

bool copy_async_is_right(Bug bug) {
  Buffer<int> out(128);
  OK(run("copy_async", {1, 32}, Buffer(iota(102)), out, bug));
  return out.read() == generate(128, [](int i) { return i < 102 ? i : 0; });
}
TEST(copy_async_with_zero_fill) { CHECK(copy_async_is_right(None)); }
TEST(copy_async_without_wait, OnlyDefault) { CHECK(!copy_async_is_right(NoWait)); }

TEST(tensor_load_swizzles_and_fills) {
  Buffer<int> data(iota(20 * 6 * 2 * 3)), out(1024);
  for (int span : {0, 32, 64, 128}) {
    int width = span != 0 ? span / 4 : 12;
    CUtensorMap map;
    OK(encode(map, CU_TENSOR_MAP_DATA_TYPE_INT32, data.address, {20, 6, 2, 3, 1}, {80, 480, 960, 2880},
              {u32(width), 8, 2, 2, 1}, span));
    OK(run("dump5d", {1, 64}, map, out, 32 * width, -4, -1));
    auto got = out.read();
    for (int i = 0; i < 32 * width; ++i) {
      int x = i % width - 4, y = i / width % 8 - 1, plane = i / width / 8 + 2,
          chunk = span != 0 ? i / 32 % (span / 16) : 0;
      CHECK(got[i ^ 4 * chunk] == (x >= 0 && x < 20 && y >= 0 && y < 6 ? x + 20 * y + 120 * plane : 0));
    }
  }
}

TEST(tensor_map_rules) {
  Buffer<int> data(4096);
  CUtensorMap map;
  auto refused = [&](int offset, Sizes sizes, Sizes strides, std::vector<u32> box, int span = 0) {
    return encode(map, CU_TENSOR_MAP_DATA_TYPE_INT32, data.address + offset, sizes, strides, box, span) ==
           CUDA_ERROR_INVALID_VALUE;
  };
  CHECK(!refused(0, {64, 8}, {256}, {32, 8}, 128));
  CHECK(refused(4, {64, 8}, {256}, {32, 8}) && refused(0, {64, 8}, {260}, {32, 8}) &&
        refused(0, {64, 0}, {256}, {32, 8}));
  CHECK(refused(0, {64, 8}, {256}, {3, 8}) && refused(0, {64, 8}, {256}, {32, 257}) &&
        refused(0, {64, 8}, {256}, {32, 8}, 64));
}

bool reduction_is_right(Bug bug) {
  Buffer data(iota(8 * 4));
  CUtensorMap map;
  OK(encode(map, CU_TENSOR_MAP_DATA_TYPE_INT32, data.address, {8, 4}, {32}, {8, 4}));
  OK(run("add_tile", {1, 32}, map, bug));
  return data.read() == generate(32, [](int i) { return i + (i >= 8 && i % 8 >= 4 ? 3 : 0); });
}
TEST(tensor_reduction_is_clipped) { CHECK(reduction_is_right(None) && !printed("warning")); }
TEST(tensor_store_without_wait, OnlyDefault) { CHECK(!reduction_is_right(NoStoreWait) && printed("warning")); }

TEST(tensor_map_edited_in_a_kernel) {
  Buffer<int> first(32), second(32);
  Buffer<CUtensorMap> edited(1);
  CUtensorMap map;
  OK(encode(map, CU_TENSOR_MAP_DATA_TYPE_INT32, first.address, {8, 4}, {32}, {8, 4}));
  OK(run("redirect", {1, 32}, Buffer(std::vector{map}), edited, second)),
      OK(cuTensorMapReplaceAddress(&map, (void*)second.address));
  CHECK(!std::memcmp(edited.read().data(), &map, sizeof map));
}

TEST(bulk_copies_in_every_direction) {
  Buffer<float> data(generate(32, [](int i) { return float(i); })), out(32);
  CUtensorMap map;
  OK(encode(map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, data.address, {32}, {}, {32}));
  OK(run("relay", {2, 1}, map, out));
  CHECK(out.read() == generate(32, [](int i) { return i < 28 ? 2.f * (i + 4) : 0.f; }));
}

TEST(a_load_into_the_own_block_needs_ptx86_and_has_no_multicast) {
  std::string load = "cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes",
              operands = " [r0], [d0, {r1}], [r2]";
  CHECK(hand_written(load + operands + ";", "sm_90", "8.6") && !hand_written(load + operands + ";", "sm_90", "8.5"));
  CHECK(!hand_written(load + ".multicast::cluster" + operands + ", 3;"));
}

TEST(small_matrix_moves) {
  Buffer<u16> out(128);
  OK(run("transpose_matrices", {1, 32}, Buffer(generate(128, [](int i) { return u16(i); })), out));
  CHECK(out.read() == generate(128, [](int i) { return u16(i / 64 * 64 + i % 8 * 8 + i / 8 % 8); }));
}

TEST(multicast_and_remote_store) {
  Buffer<int> out(64);
  OK(run("multicast", {2, 32}, Buffer(iota(32)), out));
  CHECK(out.read() == iota(64));
}

// Returns CUDA_ERROR_UNKNOWN for a wrong product.
CUresult hopper_multiply(int span, Bug bug) {
  u32 k = span / 2;
  auto a = small_halves(64 * k), b = small_halves(8 * k);
  Buffer<float> c(512);
  CUtensorMap map_a, map_b;
  OK(encode(map_a, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, Buffer(a).address, {k, 64}, {2 * k}, {k, 64}, span));
  OK(encode(map_b, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, Buffer(b).address, {k, 8}, {2 * k}, {k, 8}, span));
  if (CUresult fault = run("hopper_multiply", {1, 128}, map_a, map_b, c, span, bug)) return fault;
  auto product = generate(512, [&](int i) {
    float sum = 0;
    for (u32 j = 0; j < k; ++j) sum += float(a[i / 8 * k + j]) * float(b[i % 8 * k + j]);
    return sum;
  });
  return c.read() == product ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}
TEST(wgmma_in_every_swizzle) {
  OK(hopper_multiply(32, None)), OK(hopper_multiply(64, None)), OK(hopper_multiply(128, None));
}
TEST(wrong_swizzle) { CHECK(hopper_multiply(128, WrongSwizzle) == CUDA_ERROR_UNKNOWN); }
TEST(tma_without_wait, OnlyDefault) { CHECK(hopper_multiply(128, NoWait) == CUDA_ERROR_UNKNOWN); }
TEST(wait_on_wrong_parity, OnlyDefault) { CHECK(hopper_multiply(128, WrongParity) == CUDA_ERROR_UNKNOWN); }
TEST(wgmma_without_wait) { CHECK(hopper_multiply(128, NoMultiplyWait) == CUDA_ERROR_UNKNOWN); }
TEST(wgmma_without_fence) { CHECK(hopper_multiply(128, NoFence) == CUDA_ERROR_ILLEGAL_INSTRUCTION); }
TEST(uninitialised_mbarrier) { CHECK(hopper_multiply(128, NoInit) == CUDA_ERROR_ILLEGAL_INSTRUCTION); }
TEST(expecting_too_many_bytes) {
  CHECK(hopper_multiply(128, TooManyBytes) == CUDA_ERROR_LAUNCH_TIMEOUT && printed("and 16 bytes"));
}

void check_warp_multiply(const char* name, int rows) {
  auto a = small_halves(rows * 16), b = small_halves(128);
  Buffer<float> c(rows * 8);
  OK(run(name, {1, 32}, Buffer(a), Buffer(b), c));
  auto product = generate(rows * 8, [&](int i) {
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += float(a[i / 8 * 16 + k]) * float(b[k * 8 + i % 8]);
    return sum;
  });
  CHECK(c.read() == product);
}
TEST(mma_with_ldmatrix) { check_warp_multiply("ampere_multiply", 16); }
TEST(wmma) { check_warp_multiply("fragment_multiply", 32); }

}  // namespace
#endif

// CUB, libcu++ and cooperative groups from the toolkit, against plain loops.
#include "harness.hpp"

#ifdef __CUDACC__
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;

template <class T, cub::BlockReduceAlgorithm A>
__device__ void reduce(const int* in, int* out) {
  T sum = cub::BlockReduce<T, 200, A>().Sum(T(in[threadIdx.x]), 187);
  if (threadIdx.x == 0) *out = sum;
}
KERNEL reduce_block(const int* in, int* out) {
  reduce<int, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out),
      reduce<float, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out + 1);
  reduce<double, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out + 2), reduce<s64, cub::BLOCK_REDUCE_RAKING>(in, out + 3);
}

KERNEL warp_operations(const int* in, int* out) {
  __shared__ cub::WarpReduce<int>::TempStorage a[2];
  __shared__ cub::WarpReduce<int, 8>::TempStorage b[8];
  __shared__ cub::WarpScan<s64, 16>::TempStorage c[4];
  int t = threadIdx.x, v = in[t];
  s64 prefix;
  out[t] = cub::WarpReduce<int>(a[t / 32]).Reduce(v, cuda::maximum<>{});
  out[64 + t] = cub::WarpReduce<int, 8>(b[t / 8]).Sum(v);
  cub::WarpScan<s64, 16>(c[t / 16]).InclusiveSum(v, prefix);
  out[128 + t] = prefix;
  out[192 + t] = cub::WarpReduce<int>(a[t / 32]).HeadSegmentedSum(v, t % 4 == 0);
}

template <class T, cub::BlockScanAlgorithm A>
__device__ void scan(const int* in, int* out) {
  int items[4];
  T wide[4];
  cub::BlockLoad<int, 96, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>().Load(in, items);
  for (int i = 0; i < 4; ++i) wide[i] = items[i];
  cub::BlockScan<T, 96, A>().ExclusiveSum(wide, wide);
  for (int i = 0; i < 4; ++i) items[i] = wide[i];
  cub::BlockStore<int, 96, 4, cub::BLOCK_STORE_VECTORIZE>().Store(out, items);
}
KERNEL scan_raking(const int* in, int* out) { scan<int, cub::BLOCK_SCAN_RAKING>(in, out); }
KERNEL scan_warps(const int* in, int* out) { scan<double, cub::BLOCK_SCAN_WARP_SCANS>(in, out); }

template <class T, class Sort>
__device__ void sort_with(int* data, Sort sort) {
  T keys[4];
  for (int i = 0; i < 4; ++i) keys[i] = data[4 * threadIdx.x + i];
  sort(keys);
  for (int i = 0; i < 4; ++i) data[4 * threadIdx.x + i] = keys[i];
}
KERNEL radix_int(int* data) {
  sort_with<int>(data, [](auto& k) { cub::BlockRadixSort<int, 128, 4>().Sort(k); });
}
KERNEL radix_double(int* data) {
  sort_with<double>(data, [](auto& k) { cub::BlockRadixSort<double, 128, 4>().Sort(k); });
}
KERNEL merge_sort(int* data) {
  sort_with<int>(data, [](auto& k) { cub::BlockMergeSort<int, 128, 4>().Sort(k, [](int a, int b) { return a < b; }); });
}

KERNEL histogram(const int* in, int* out) {
  __shared__ u32 bins[2][64];
  u8 items[2] = {u8(in[threadIdx.x] & 63), u8(in[128 + threadIdx.x] & 63)};
  cub::BlockHistogram<u8, 128, 2, 64, cub::BLOCK_HISTO_ATOMIC>().Histogram(items, bins[0]);
  cub::BlockHistogram<u8, 128, 2, 64, cub::BLOCK_HISTO_SORT>().Histogram(items, bins[1]);
  __syncthreads();
  out[threadIdx.x] = bins[threadIdx.x / 64][threadIdx.x % 64];
}

KERNEL groups(const int* in, int* out) {
  auto block = cg::this_thread_block();
  int t = threadIdx.x, v = in[t];
  out[t] = cg::reduce(cg::tiled_partition<64>(block), v, cg::plus<int>());
  out[128 + t] = cg::inclusive_scan(cg::tiled_partition<8>(block), v);
  out[256 + t] = cg::reduce(cg::labeled_partition(cg::tiled_partition<32>(block), t % 3), v, cg::plus<int>());
}

KERNEL grid_sync(int* data) {
  auto grid = cg::this_grid();
  for (int step = 0; step < 3; ++step) {
    int v = data[(grid.thread_rank() + 100) % grid.size()];
    grid.sync();
    data[grid.thread_rank()] = v;
    grid.sync();
  }
}

KERNEL __cluster_dims__(4) cluster_exchange(int* data) {
  __shared__ int mine[64];
  auto cluster = cg::this_cluster();
  int* at = data + blockIdx.x * 64 + threadIdx.x;
  mine[threadIdx.x] = *at;
  cluster.sync();
  *at = cluster.map_shared_rank(mine, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();
}

template <int Align>
__device__ void reverse_with_barrier(const int* in, int* out) {
  __shared__ alignas(16) int tile[128];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, 128);
  __syncthreads();
  for (int i = 0; i < 512; i += 128) {
    cuda::memcpy_async(cg::this_thread_block(), tile, in + i, cuda::aligned_size_t<Align>(512), barrier);
    barrier.arrive_and_wait();
    out[i + threadIdx.x] = tile[127 - threadIdx.x];
    barrier.arrive_and_wait();
  }
}
KERNEL barrier_bulk(const int* in, int* out) { reverse_with_barrier<16>(in, out); }
KERNEL barrier_small(const int* in, int* out) { reverse_with_barrier<4>(in, out); }

KERNEL pipelined(const int* in, int* out) {
  __shared__ alignas(16) int tile[2][128];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cg::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  for (int step = 0, fetched = 0; step < 4; ++step) {
    for (; fetched < 4 && fetched < step + 2; ++fetched) {
      pipe.producer_acquire();
      cuda::memcpy_async(block, tile[fetched % 2], in + 128 * fetched, 512, pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    out[128 * step + threadIdx.x] = tile[step % 2][127 - threadIdx.x];
    pipe.consumer_release();
  }
}

KERNEL atomic_refs(int* data) {
  cuda::atomic_ref<int, cuda::thread_scope_device> lock(data[0]), least(data[2]);
  for (int free = 0; !lock.compare_exchange_weak(free, 1, cuda::memory_order_acquire);) free = 0;
  ++data[1];
  lock.store(0, cuda::memory_order_release);
  least.fetch_min(-int(threadIdx.x));
}
#else
#include <numeric>

namespace {

std::vector<int> some_ints(size_t n) {
  return generate(n, [](int) { return int(random_bits() % 2001) - 1000; });
}
int sum(const std::vector<int>& v, int from, int to) { return std::accumulate(v.begin() + from, v.begin() + to, 0); }
std::vector<int> results(const char* name, u32 threads, const std::vector<int>& in, size_t count) {
  Buffer<int> out(count);
  OK(run(name, {1, threads}, Buffer(in), out));
  return out.read();
}

TEST(cub_block_reduce) {
  auto in = some_ints(200);
  CHECK(results("reduce_block", 200, in, 4) == std::vector(4, sum(in, 0, 187)));
}

TEST(cub_warp_reduce_and_scan) {
  auto in = some_ints(64), out = results("warp_operations", 64, in, 256);
  for (int t = 0; t < 64; ++t) {
    CHECK(t % 32 || out[t] == *std::max_element(&in[t], &in[t] + 32));
    CHECK(t % 8 || out[64 + t] == sum(in, t, t + 8));
    CHECK(out[128 + t] == sum(in, t & ~15, t + 1));
    CHECK(t % 4 || out[192 + t] == sum(in, t, t + 4));
  }
}

TEST(cub_block_scan) {
  auto in = some_ints(384);
  for (const auto* name : {"scan_raking", "scan_warps"})
    CHECK(results(name, 96, in, 384) == generate(384, [&](int i) { return sum(in, 0, i); }));
}

TEST(cub_block_sorts) {
  for (const auto* name : {"radix_int", "radix_double", "merge_sort"}) {
    auto in = generate(512, [](int) { return int(random_bits()); });
    Buffer data(in);
    OK(run(name, {1, 128}, data));
    std::ranges::sort(in);
    CHECK(data.read() == in);
  }
}

TEST(cub_histogram) {
  auto in = some_ints(256);
  auto count = [&](int bin) {
    return int(std::count_if(in.begin(), in.end(), [&](int v) { return (v & 63) == bin % 64; }));
  };
  CHECK(results("histogram", 128, in, 128) == generate(128, count));
}

TEST(cooperative_groups) {
  auto in = some_ints(128), out = results("groups", 128, in, 384);
  for (int t = 0; t < 128; ++t) {
    int labeled = 0;
    for (int u = t & ~31; u <= (t | 31); ++u) labeled += u % 3 == t % 3 ? in[u] : 0;
    CHECK(out[t] == sum(in, t & ~63, (t | 63) + 1) && out[128 + t] == sum(in, t & ~7, t + 1) &&
          out[256 + t] == labeled);
  }
}

TEST(cooperative_grid_sync) {
  Buffer data(iota(20 * 64));
  auto arguments = std::to_array<void*>({&data});
  OK(cuLaunchCooperativeKernel(kernel("grid_sync"), 20, 1, 1, 64, 1, 1, 0, nullptr, arguments.data()));
  CHECK(data.read() == generate(20 * 64, [](int i) { return (i + 300) % (20 * 64); }));
  CHECK(cuLaunchCooperativeKernel(kernel("grid_sync"), 9999, 1, 1, 64, 1, 1, 0, nullptr, arguments.data()) ==
        CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
}

TEST(cooperative_cluster) {
  Buffer data(iota(8 * 64));
  OK(run("cluster_exchange", {8, 64}, data));
  CHECK(data.read() == generate(8 * 64, [](int i) { return i ^ 64; }));
  CHECK(run("cluster_exchange", {6, 64}, data) == CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

TEST(libcuxx_barrier_and_pipeline) {
  for (const auto* name : {"barrier_bulk", "barrier_small", "pipelined"})
    CHECK(results(name, 128, iota(512), 512) == generate(512, [](int i) { return i ^ 127; }));
}

TEST(libcuxx_atomic_lock) {
  Buffer data(std::vector{0, 0, 0});
  OK(run("atomic_refs", {3, 70}, data));
  CHECK(data.read() == std::vector({0, 210, -69}));
}

}  // namespace
#endif

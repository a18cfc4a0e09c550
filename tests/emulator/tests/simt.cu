// Control flow, calls, address spaces, atomics, barriers; and the faults that go with them.
#include "harness.hpp"

namespace {

SHARED_CODE __attribute__((noinline)) int fibonacci(int n, const int* seed) {
  int local[2] = {seed[0], seed[1]};  // NOLINT(modernize-avoid-c-arrays): NVRTC has no std::array.
  return n < 2 ? local[n] : fibonacci(n - 1, local) + fibonacci(n - 2, local);
}

SHARED_CODE inline int collatz(int n) {
  int steps = 0;
  for (; n > 1; ++steps) n = (n & 1) != 0 ? 3 * n + 1 : n / 2;
  return steps;
}

}  // namespace

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct Triple {
  double a;
  char b;
  int c[3];
};
__constant__ int table[4] = {10, 20, 30, 40};
__device__ int counter = 5;
__device__ int* pointers[2] = {&counter, nullptr};
__noinline__ __device__ Triple change(Triple t, int i) { return t.c[i] += t.b, t; }
__noinline__ __device__ int twice(int v) { return 2 * v; }
__noinline__ __device__ int negate(int v) { return -v; }
__device__ int (*operations[2])(int) = {twice, negate};
__noinline__ __device__ int read_through(const int* p) { return *p + 100 * __isShared(p) + 1000 * __isLocal(p); }

KERNEL calls(int* out, Triple triple) {
  int t = threadIdx.x, seed[2] = {0, 1};
  out[t] =
      fibonacci(t % 12, seed) + operations[t & 1](t) + change(triple, t % 3).c[t % 3] + table[t & 3] + *pointers[0];
}
KERNEL generic(int* out) {
  __shared__ int shared;
  int t = threadIdx.x, local = 3;
  shared = 2;
  __syncthreads();
  out[t] = read_through(t % 3 == 0 ? &counter : t % 3 == 1 ? &shared : &local);
}
KERNEL reconverges(int* out) {
  int steps = collatz(threadIdx.x);
  out[threadIdx.x] = steps + __popc(__activemask());
}
KERNEL indices(u32* out) {
  u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x,
      thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * 105 + thread] = block * 105 + thread;
}
KERNEL split_shuffle(int* out) {
  int t = threadIdx.x;
  if (t & 1)
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // odd" : "=r"(out[t]) : "r"(t));
  else
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // even" : "=r"(out[t]) : "r"(t));
}
KERNEL votes(int* out) {
  int t = threadIdx.x;
  if (t >= 90) return;
  int count = __syncthreads_count(t % 3 == 0), all = __syncthreads_and(t < 90), any = __syncthreads_or(t == 77);
  out[t] = count + 100 * !!all + 1000 * !!any + 10000 * __popc(__match_any_sync(~0u, t / 4));
}
KERNEL named_barriers(int* out) {
  __shared__ int box[32];
  if (threadIdx.x >= 64) {
    box[threadIdx.x - 64] = threadIdx.x;
    asm volatile("bar.arrive 3, 64;" ::: "memory");
  } else if (threadIdx.x < 32) {
    asm volatile("bar.sync 3, 64;" ::: "memory");
    out[threadIdx.x] = box[threadIdx.x];
  }
}
KERNEL atomics(u32* n, float* f, half2* h, __nv_bfloat16* b) {
  atomicAdd(n, 2), atomicMax(n + 1, threadIdx.x), atomicInc(n + 2, 9), atomicXor(n + 3, 1u << threadIdx.x % 31),
      atomicDec(n + 4, 6);
  atomicAdd((float4*)f, make_float4(1, 2, 3, 4)), atomicAdd(h, half2(1, 2)), atomicAdd(b, __nv_bfloat16(1));
}
KERNEL waits_for_last_block(volatile int* flag) {
  if (blockIdx.x == gridDim.x - 1) *flag = 1;
  while (!*flag) {
  }
}
KERNEL rereads(int* out, const volatile int* in, int n) {
  int sum = 0;
  for (int i = 0; i < n; ++i) sum += *in;
  *out = sum;
}
KERNEL prints(int v) { printf("[%d %5.2f %s %llx %c%%]\n", v, 1.5, "text", 1ull << 40, 'x'); }
KERNEL far_apart(char* data, u64 stride) { data[blockIdx.x * stride] = blockIdx.x + 1; }
KERNEL heap(int* out) {
  volatile int* p = (int*)malloc(8);
  p[1] = 7, *out = p[1];
  free((void*)p);
}

KERNEL store_at(int* p, int i) { p[i] = 1; }
KERNEL vector_load(const float* p, float4* out) { *out = *(const float4*)(p + 1); }
KERNEL shared_at(int* out, int i) {
  extern __shared__ int dynamic[];
  *out = dynamic[i];
}
KERNEL local_at(int* out, int i) {
  volatile int local[4] = {};
  *out = local[i];
}
KERNEL missing_barrier(int* out, bool synchronise) {
  __shared__ volatile int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  if (synchronise) __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x];
}
KERNEL missing_warp_barrier(int* out, bool synchronise) {
  __shared__ volatile int tile[32];
  tile[threadIdx.x] = threadIdx.x;
  if (synchronise) __syncwarp();
  out[threadIdx.x] = tile[threadIdx.x ^ 1];
}
KERNEL divergent_barrier() {
  if (threadIdx.x & 1)
    asm volatile("bar.sync 0; // odd");
  else
    asm volatile("bar.sync 0; // even");
}
KERNEL short_barrier() { asm volatile("bar.sync 1, 128;"); }
KERNEL asserts(int v) { assert(v == 1); }
KERNEL traps() { __trap(); }
KERNEL strided(const float* in, float* out) {
  __shared__ float tile[1024];
  tile[32 * threadIdx.x] = in[8 * threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[0];
}
#else
namespace {

struct Triple {
  double a;
  char b;
  std::array<int, 3> c;
};

template <class F, class... A>
void expect(const char* name, u32 threads, F f, A... arguments) {
  Buffer<int> out(threads);
  OK(run(name, {1, threads}, out, arguments...));
  CHECK(out.read() == generate(threads, f));
}

TEST(recursion_indirect_calls_and_tables) {
  std::array<int, 2> seed = {0, 1};
  expect(
      "calls", 50,
      [&](int t) {
        return fibonacci(t % 12, seed.data()) + (t & 1 ? -t : 2 * t) + (t % 3 + 1 + 9) + 10 * (t % 4 + 1) + 5;
      },
      Triple{0, 9, {1, 2, 3}});
}
TEST(generic_addressing) {
  expect("generic", 40, [](int t) { return t % 3 == 0 ? 5 : t % 3 == 1 ? 102 : 1003; });
}
TEST(reconvergence, OnlyDefault) {
  expect("reconverges", 64, [](int t) { return collatz(t) + 32; });
}
TEST(shuffle_from_two_branches) {
  expect("split_shuffle", 32, [](int t) { return t ^ 1; });
}
TEST(device_heap) {
  expect("heap", 1, [](int) { return 7; });
}

TEST(three_dimensional_indices) {
  Buffer<int> out(24 * 105);
  auto arguments = std::to_array<void*>({&out});
  OK(cuLaunchKernel(kernel("indices"), 2, 3, 4, 3, 5, 7, 0, nullptr, arguments.data(), nullptr));
  CHECK(out.read() == iota(24 * 105));
}

TEST(barrier_reductions_after_exits) {
  Buffer<int> out(90);
  OK(run("votes", {1, 160}, out));
  CHECK(out.read() == generate(90, [](int t) { return 1130 + (t < 88 ? 40000 : 20000); }));
}

TEST(named_barriers) {
  Buffer<int> out(32);
  OK(run("named_barriers", {1, 96}, out));
  CHECK(out.read() == generate(32, [](int t) { return t + 64; }));
}

TEST(indexed_branch_and_scopes) {
  Buffer<int> out(3);
  OK(start(hand_written("mov.u32 r0, %tid.x; T: .branchtargets A, B, C; brx.idx r0, T;\n"
                        "A: { .reg .b32 r0; mov.b32 r0, 7; bra C; C: st.u32 [d0], r0; } ret;\n"
                        "B: st.u32 [d0+4], r0; ret; C: st.u32 [d0+8], r0;"),
           {1, 3}, out));
  CHECK(out.read() == std::vector({7, 1, 2}));
}

// Instructions that compilers rarely choose, with answers worked out from the PTX manual.
TEST(rare_instructions) {
  auto cases = std::to_array<std::pair<const char*, u32> >({
      {"cnot.b32 r0, 0;", 1},
      {"fns.b32 r0, 0xAAAAAAAA, 2, 2;", 5},
      {"fns.b32 r0, 0xAAAAAAAA, 2, -1;", 1},
      {"mul24.hi.s32 r0, 0x800000, 0x200;", 0xFFFF0000},
      {"mad24.lo.u32 r0, 0x1000003, 5, 1;", 16},
      {"szext.clamp.s32 r0, 0x1F8, 4;", 0xFFFFFFF8},
      {"slct.u32.s32 r0, 1, 2, -1;", 2},
      {"prmt.b32.f4e r0, 0x33221100, 0x77665544, 1;", 0x44332211},
      {"prmt.b32 r0, 0x80, 0, 0x4480;", 0xFF80},
      {"shf.r.clamp.b32 r0, 1, 2, 99;", 2},
      {"bfe.s32 r0, 0x80000000, 28, 8;", 0xFFFFFFF8},
      {"vabsdiff2.u32.u32.u32.add r0, r1, r2, r1;", 0x00050001 + 6},
      {"testp.subnormal.f32 q0, 0f00000001; selp.u32 r0, 1, 2, q0;", 1},
      {"setp.lt.and.s32 q0|q1, 2, 1, 1; selp.u32 r0, 1, 2, q1;", 1},
      {"add.ftz.f32 r0, 0f00000001, 0f00000001;", 0},
      {"cos.approx.f32 r0, 0f00000000;", 0x3F800000},
      {"cvt.rna.tf32.f32 r0, 0f3F801000;", 0x3F802000},
      {"cvt.rn.relu.satfinite.f16x2.f32 r0, 1e9, -1.0;", 0x7BFF0000},
      {"cvt.sat.s8.s32 r0, -300;", 0xFFFFFF80},
      {"mov.u32 r3, %laneid; movmatrix.sync.aligned.m8n8.trans.b16 r0, r3;", 4 << 16},
      {"createpolicy.fractional.L2::evict_last.b64 d1, 1.0; nanosleep.u32 1; st.global.L2::cache_hint.u32 [d0], 9, d1; "
       "ldu.global.u32 r0, [d0];",
       9},
  });
  Buffer<u32> out(1);
  for (auto [text, expected] : cases) {
    std::printf("%s\n", text);
    OK(start(hand_written(std::string("mov.b32 r1, 0x50001; mov.b32 r2, 0x10003;") + text +
                          "elect.sync _|q2, -1; @q2 st.u32 [d0], r0;"),
             {1, 32}, out));
    CHECK(out.read()[0] == expected);
  }
}

TEST(atomics) {
  Buffer n(std::vector<u32>(5)), h(std::vector<u32>(1)), b(std::vector<u32>(1));
  Buffer f(std::vector<float>(4));
  OK(run("atomics", {1, 64}, n, f, h, b));
  CHECK(n.read() == std::vector<u32>({128, 63, 4, 3, 6}) && f.read() == std::vector<float>({64, 128, 192, 256}));
  CHECK(h.read()[0] == 0x58005400 && b.read()[0] == 0x4280);
}

TEST(blocks_wait_for_each_other) { OK(run("waits_for_last_block", {100, 64}, Buffer(std::vector{0}))); }
TEST(long_loop_is_not_a_deadlock) {
  expect("rereads", 1, [](int) { return 300000; }, Buffer(std::vector{3}), 100000);
}
TEST(device_printf) { OK(run("prints", {1, 1}, -3)), CHECK(printed("[-3  1.50 text 10000000000 x%]\n")); }

TEST(huge_allocation_is_lazy) {
  Buffer<char> data(40ull << 30);
  OK(run("far_apart", {8, 1}, data, 5ull << 30));
  std::array<char, 2> pair;
  OK(cuMemcpyDtoH(pair.data(), data.address + (35ull << 30), 2));
  CHECK(pair[0] == 8 && pair[1] != 0);
  OK(cuMemsetD8(data.address + 1, 0, data.count - 1));
  OK(cuMemcpyDtoH(pair.data(), data.address, 2));
  CHECK(pair[0] == 1 && pair[1] == 0);
}

TEST(fresh_state_is_junk) {
  Buffer<int> out(2);
  OK(run("shared_at", {1, 1, 4}, out, 0));
  CHECK(out.read()[0] != 0 && out.read()[1] != 0);
  OK(start(hand_written("st.u32 [d0], r5;"), {1, 1}, out));
  CHECK(out.read()[0] != 0);
}

TEST(statistics, NoContext | OnlyDefault) {
  setenv("PTXRUN_STATS", "1", 1);
  CUcontext c;
  OK(cuInit(0)), OK(cuCtxCreate(&c, nullptr, 0, 0));
  OK(run("strided", {1, 32}, Buffer<float>(256), Buffer<float>(32)));
  CHECK(printed("global_bytes=256 global_sectors=36") && printed("shared_accesses=2 shared_replays=31"));
}

// ---- Planted bugs ----

TEST(overrun_by_one) {
  CHECK(run("store_at", {1, 1}, Buffer<int>(10), 10) == CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK(printed("offset 40 in the 40-byte allocation") &&
        printed("kernel store_at, block (0,0,0) thread (0,0,0), PTX line") && printed("simt.cu:"));
}
TEST(underrun) { CHECK(run("store_at", {1, 1}, Buffer<int>(10), -1) == CUDA_ERROR_ILLEGAL_ADDRESS); }
TEST(null_pointer) { CHECK(run("store_at", {1, 1}, nullptr, 0) == CUDA_ERROR_ILLEGAL_ADDRESS); }
TEST(host_pointer) {
  int host;
  CHECK(run("store_at", {1, 1}, &host, 0) == CUDA_ERROR_ILLEGAL_ADDRESS && printed("host pointer"));
}
TEST(use_after_free) {
  Buffer<int> gone(4);
  OK(cuMemFree(gone.address));
  Buffer<int> other(4);
  CHECK(run("store_at", {1, 1}, gone, 0) == CUDA_ERROR_ILLEGAL_ADDRESS && printed("freed"));
}
TEST(misaligned_vector_load) {
  CHECK(run("vector_load", {1, 1}, Buffer<float>(8), Buffer<float>(4)) == CUDA_ERROR_MISALIGNED_ADDRESS);
}
TEST(shared_overrun) { CHECK(run("shared_at", {1, 1, 64}, Buffer<int>(1), 16) == CUDA_ERROR_ILLEGAL_ADDRESS); }
TEST(local_overrun) { CHECK(run("local_at", {1, 1}, Buffer<int>(1), 4) == CUDA_ERROR_ILLEGAL_ADDRESS); }
TEST(missing_barrier) {
  expect("missing_barrier", 64, [](int t) { return 63 - t; }, true);
  Buffer<int> out(64);
  OK(run("missing_barrier", {1, 64}, out, false));
  CHECK(out.read() != generate(64, [](int t) { return 63 - t; }));
}
TEST(missing_warp_barrier, NoContext) {
  setenv("PTXRUN_LANES", "apart", 1);
  CUcontext c;
  OK(cuInit(0)), OK(cuCtxCreate(&c, nullptr, 0, 0));
  Buffer<int> out(32);
  for (bool synchronise : {true, false}) {
    OK(run("missing_warp_barrier", {1, 32}, out, synchronise));
    CHECK((out.read() == generate(32, [](int t) { return t ^ 1; })) == synchronise);
  }
}
TEST(divergent_barrier) { CHECK(run("divergent_barrier", {1, 32}) == CUDA_ERROR_ILLEGAL_INSTRUCTION); }
TEST(barrier_deadlock) { CHECK(run("short_barrier", {1, 96}) == CUDA_ERROR_LAUNCH_TIMEOUT && printed("96 threads")); }
TEST(spin_deadlock) {
  CHECK(start(hand_written("L: ld.volatile.u32 r0, [d0]; setp.eq.u32 q0, r0, 0; @q0 bra L;"), {2, 64},
              Buffer(std::vector{0})) == CUDA_SUCCESS);
  CHECK(cuCtxSynchronize() == CUDA_ERROR_LAUNCH_TIMEOUT && printed("deadlock"));
}
TEST(lane_outside_its_mask) {
  OK(start(hand_written("bar.warp.sync 0xFFFF;"), {1, 32}, nullptr));
  CHECK(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_INSTRUCTION);
}
TEST(assertion) {
  CHECK(run("asserts", {1, 1}, 1) == CUDA_SUCCESS && run("asserts", {1, 1}, 2) == CUDA_ERROR_ASSERT &&
        printed("v == 1"));
}
TEST(trap) { CHECK(run("traps", {1, 1}) == CUDA_ERROR_LAUNCH_FAILED); }
TEST(refused_ptx) {
  CHECK(!hand_written("frobnicate.u32 r0, r1;") && printed("'frobnicate'"));
  CHECK(!hand_written("add.bogus.u32 r0, r1, r2;") && printed("'.bogus'"));
  CHECK(!hand_written("add.u32 r0, r1, d1;") && !hand_written("add.u32 r0, r1;") && !hand_written("mov.u32 r9, 1;") &&
        !hand_written("bra nowhere;"));
  CHECK(!hand_written("wgmma.fence.sync.aligned;") && printed("sm_90a") &&
        hand_written("wgmma.fence.sync.aligned;", "sm_90a"));
  CHECK(!hand_written("ret;", "sm_100"));
}

}  // namespace
#endif

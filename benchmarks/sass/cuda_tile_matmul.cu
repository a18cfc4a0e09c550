// A matmul in NVIDIA's CUDA Tile C++. The compiler picks the threads, and spills if the tile is 128 by 256.
#include <cuda_bf16.h>
#include <cuda_tile.h>

namespace ct = cuda::tiles;
using namespace ct::literals;

extern "C" __tile_global__ void matmul(const __nv_bfloat16* __restrict__ a, const __nv_bfloat16* __restrict__ b,
                                       __nv_bfloat16* __restrict__ c, int m, int n, int k) {
  a = ct::assume_aligned(a, 16_ic);
  b = ct::assume_aligned(b, 16_ic);
  c = ct::assume_aligned(c, 16_ic);
  n = ct::assume_divisible(n, 8_ic);
  k = ct::assume_divisible(k, 8_ic);
  ct::partition_view left{ct::tensor_span{a, ct::extents{m, k}}, ct::shape<128, 64>{}};
  ct::partition_view right{ct::tensor_span{b, ct::extents{k, n}}, ct::shape<64, 128>{}};
  ct::partition_view out{ct::tensor_span{c, ct::extents{m, n}}, ct::shape<128, 128>{}};
  auto [i, j, unused] = ct::bid();
  auto sums = ct::full<ct::tile<float, ct::shape<128, 128>>>(0.0F);
  for (auto step : ct::irange(0, (k + 63) / 64))
    sums = ct::mma(left.load_masked(i, step), right.load_masked(step, j), sums);
  out.store_masked(ct::element_cast<__nv_bfloat16>(sums), i, j);
}

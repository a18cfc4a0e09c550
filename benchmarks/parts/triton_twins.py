"""The benchmarks' kernels in Triton."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + columns
    values = tl.load(x + at, mask=columns < n, other=-float("inf"))
    weights = tl.exp(values - tl.max(values))
    tl.store(out + at, weights / tl.sum(weights), mask=columns < n)


@triton.jit
def gemm(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """As tirpp's does, it takes the tiles in bands of eight."""
    in_band = 8 * tl.cdiv(n, N)
    first = tl.program_id(0) // in_band * 8
    height = tl.minimum(tl.cdiv(m, M) - first, 8)
    place = tl.program_id(0) % in_band
    rows = ((first + place % height) * M + tl.arange(0, M))[:, None]
    columns = (place // height * N + tl.arange(0, N))[None, :]
    sums = tl.zeros((M, N), tl.float32)
    for step in range(tl.cdiv(k, K)):
        inner = step * K + tl.arange(0, K)
        left = tl.load(a + rows * k + inner[None, :], mask=(rows < m) & (inner[None, :] < k), other=0.0)
        right = tl.load(b + inner[:, None] * n + columns, mask=(inner[:, None] < k) & (columns < n), other=0.0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums.to(tl.float16), mask=(rows < m) & (columns < n))

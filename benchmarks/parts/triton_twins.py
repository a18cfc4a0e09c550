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


@triton.jit
def matmul(a, b, c, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    top, left = tl.program_id(0) * M, tl.program_id(1) * N
    sums = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        sums = tl.dot(a.load([top, start]), b.load([left, start]).T, sums)
    c.store([top, left], sums.to(tl.bfloat16))


@triton.jit
def attention(q, k, v, out, length, scale, SIDE: tl.constexpr):
    """It masks every step, which compiles sooner than a second loop for the diagonal would."""
    base, row = tl.program_id(1) * length, tl.program_id(0) * SIDE
    queries = q.load([base + row, 0])
    sums, total = tl.zeros(queries.shape, tl.float32), tl.zeros((SIDE,), tl.float32)
    top = total - float("inf")
    for left in range(0, row + SIDE, SIDE):
        seen = left + tl.arange(0, SIDE)[None, :] <= row + tl.arange(0, SIDE)[:, None]
        scores = tl.where(seen, tl.dot(queries, k.load([base + left, 0]).T) * scale, -float("inf"))
        risen = tl.maximum(top, tl.max(scores, 1))
        powers, shrink = tl.exp(scores - risen[:, None]), tl.exp(top - risen)
        total = total * shrink + tl.sum(powers, 1)
        sums = tl.dot(powers.to(tl.bfloat16), v.load([base + left, 0]), sums * shrink[:, None])
        top = risen
    out.store([base + row, 0], (sums / total[:, None]).to(tl.bfloat16))


@triton.jit
def softmax_rows(x, out, m, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None], tl.arange(0, BLOCK)[None, :]
    inside = (rows < m) & (columns < n)
    values = tl.load(x + rows * n + columns, mask=inside, other=-float("inf"))
    weights = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(out + rows * n + columns, weights / tl.sum(weights, 1, keep_dims=True), mask=inside)

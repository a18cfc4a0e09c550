"""gemm and attention in Triton, each in a few configurations, of which the benchmark takes the fastest."""

# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from collections.abc import Sequence
from functools import partial

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from timing import Call


@triton.jit
def corner(index, m, n, M: tl.constexpr, N: tl.constexpr):
    in_band = 8 * tl.cdiv(n, N)
    first = index // in_band * 8
    height = tl.minimum(tl.cdiv(m, M) - first, 8)
    return (first + index % in_band % height) * M, index % in_band // height * N


@triton.jit
def gemm_by_pointers(a, b, c, m, n, k, a_down, b_down, b_across, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    top, left = corner(tl.program_id(0), m, n, M, N)
    rows = top + tl.arange(0, M)[:, None]
    columns = left + tl.arange(0, N)[None, :]
    sums = tl.zeros([M, N], tl.float32)
    for start in range(0, k, K):
        depth = start + tl.arange(0, K)
        x = tl.load(a + rows * a_down + depth[None, :], mask=(rows < m) & (depth[None, :] < k), other=0.0)
        in_b = (depth[:, None] < k) & (columns < n)
        y = tl.load(b + depth[:, None] * b_down + columns * b_across, mask=in_b, other=0.0)
        sums = tl.dot(x, y, sums)
    tl.store(c + rows * n + columns, sums, mask=(rows < m) & (columns < n))


@triton.jit
def gemm_persistent(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, TRANSPOSED: tl.constexpr):
    for index in tl.range(tl.program_id(0), tl.cdiv(m, M) * tl.cdiv(n, N), tl.num_programs(0), flatten=True):
        top, left = corner(index, m, n, M, N)
        sums = tl.zeros([M, N], tl.float32)
        for start in range(0, k, K):
            y = b.load([left, start]).T if TRANSPOSED else b.load([start, left])
            sums = tl.dot(a.load([top, start]), y, sums)
        c.store([top, left], sums.to(c.dtype))


@triton.jit
def weigh(sums, total, largest, queries, k, v, base, top, first, last, scale, N: tl.constexpr, MASKED: tl.constexpr):
    for left in range(first, last, N):
        scores = tl.dot(queries, k.load([base + left, 0]).T)
        if MASKED:
            seen = top + tl.arange(0, queries.shape[0])[:, None] >= left + tl.arange(0, N)[None, :]
            scores = tl.where(seen, scores, -float("inf"))
        risen = tl.maximum(largest, tl.max(scores, 1) * scale)
        powers = tl.exp2(scores * scale - risen[:, None])
        shrink = tl.exp2(largest - risen)
        total = total * shrink + tl.sum(powers, 1)
        sums = tl.dot(powers.to(queries.dtype), v.load([base + left, 0]), sums * shrink[:, None])
        largest = risen
    return sums, total, largest


@triton.jit
def attention_kernel(q, k, v, out, length, scale, M: tl.constexpr, N: tl.constexpr, CAUSAL: tl.constexpr):
    base = tl.program_id(1) * length
    top = (tl.num_programs(0) - 1 - tl.program_id(0)) * M
    queries = q.load([base + top, 0])
    sums = tl.zeros(queries.shape, tl.float32)
    total = tl.zeros([M], tl.float32)
    largest = total - float("inf")
    unmasked = top if CAUSAL else length
    sums, total, largest = weigh(sums, total, largest, queries, k, v, base, top, 0, unmasked, scale, N, False)
    if CAUSAL:
        sums, total, largest = weigh(sums, total, largest, queries, k, v, base, top, top, top + M, scale, N, True)
    out.store([base + top, 0], (sums / total[:, None]).to(out.dtype))


def gemms(
    a: torch.Tensor,
    b: torch.Tensor,
    c: torch.Tensor,
    transposed: bool,
    has_tma: bool,
    configurations: Sequence[tuple[int, int, int, int]] = ((128, 256, 8, 3), (128, 128, 4, 4), (64, 64, 4, 5)),
) -> dict[str, Call]:
    """A configuration is a tile's rows and columns, the warps and the stages."""
    (m, k), n = a.shape, c.shape[1]
    strides = a.stride(0), *(b.stride()[::-1] if transposed else b.stride())
    with_tma = has_tma and all(x.stride(0) % 8 == 0 for x in (a, b, c))
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    boxes = TensorDescriptor.from_tensor
    calls: dict[str, Call] = {}
    for rows, columns, warps, stages in configurations:
        name = f"Triton {rows}x{columns} warps {warps} stages {stages}"
        tiles = triton.cdiv(m, rows) * triton.cdiv(n, columns)
        shape = {"M": rows, "N": columns, "K": 64, "num_warps": warps, "num_stages": stages}
        calls[name] = partial(gemm_by_pointers[(tiles,)], a, b, c, m, n, k, *strides, **shape)
        if with_tma:
            b_box = [columns, 64] if transposed else [64, columns]
            maps = boxes(a, [rows, 64]), boxes(b, b_box), boxes(c, [rows, columns])
            calls[f"{name} with TMA"] = partial(
                gemm_persistent[(min(tiles, sms),)], *maps, m, n, k, TRANSPOSED=transposed, **shape
            )
    return calls


def attentions(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    causal: bool,
    configurations: Sequence[tuple[int, int, int]] = ((128, 128, 2), (128, 64, 3), (64, 64, 2)),
) -> dict[str, Call]:
    """A configuration is a tile's queries and keys, and the stages. The length must be a multiple of 128."""
    batch, heads, length, size = q.shape
    scale = math.log2(math.e) / math.sqrt(size)

    def boxes(x: torch.Tensor, rows: int) -> TensorDescriptor:
        return TensorDescriptor.from_tensor(x.view(-1, size), [rows, size])

    return {
        f"Triton {rows}x{keys} stages {stages}": partial(
            attention_kernel[(length // rows, batch * heads)],
            *(boxes(q, rows), boxes(k, keys), boxes(v, keys), boxes(out, rows), length, scale),
            **{"M": rows, "N": keys, "CAUSAL": causal, "num_warps": rows // 16, "num_stages": stages},
        )
        for rows, keys, stages in configurations
    }

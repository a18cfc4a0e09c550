# mypy: allow-untyped-defs, allow-incomplete-defs
"""The ready kernels as Triton's users would write them, compiled for sm_90 with no GPU."""

from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def corner(tile, in_band, down):
    first = tile // in_band * 8
    height = min(down - first, 8)
    return first + tile % height, tile % in_band // height


@triton.jit
def gemm(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, TRANSPOSED: tl.constexpr):
    down, across = tl.cdiv(m, M), tl.cdiv(n, N)
    stored = tl.program_id(0) - 132
    for tile in tl.range(tl.program_id(0), down * across, 132, flatten=True):
        i, j = corner(tile, 8 * across, down)
        sums = tl.zeros((M, N), tl.float32)
        for step in range(tl.cdiv(k, K)):
            right = b.load([j * N, step * K]).T if TRANSPOSED else b.load([step * K, j * N])
            sums = tl.dot(a.load([i * M, step * K]), right, sums)
        stored += 132
        i, j = corner(stored, 8 * across, down)
        first, second = tl.split(tl.permute(tl.reshape(sums, (M, 2, N // 2)), (0, 2, 1)))
        c.store([i * M, j * N], first.to(tl.bfloat16))
        c.store([i * M, j * N + N // 2], second.to(tl.bfloat16))


@triton.jit
def weigh(sums, total, top, q, k, v, base, row, first, last, scale, N: tl.constexpr, MASKED: tl.constexpr):
    for left in tl.range(first, last, N):
        scores = tl.dot(q, k.load([base + left, 0]).T)
        if MASKED:
            seen = (row + tl.arange(0, q.shape[0]))[:, None] >= left + tl.arange(0, N)[None, :]
            scores = scores * scale + tl.where(seen, 0, -1.0e6)
            risen = tl.maximum(top, tl.max(scores, 1))
            scores -= risen[:, None]
        else:
            risen = tl.maximum(top, tl.max(scores, 1) * scale)
            scores = scores * scale - risen[:, None]
        powers = tl.math.exp2(scores)
        shrink = tl.math.exp2(top - risen)
        sums = tl.dot(powers.to(tl.bfloat16), v.load([base + left, 0]), sums * shrink[:, None])
        total = total * shrink + tl.sum(powers, 1)
        top = risen
    return sums, total, top


@triton.jit
def attention(q, k, v, out, length, scale, M: tl.constexpr, N: tl.constexpr, CAUSAL: tl.constexpr):
    base, row = tl.program_id(1) * length, tl.program_id(0) * M
    held = q.load([base + row, 0])
    sums, total = tl.zeros(held.shape, tl.float32), tl.zeros((M,), tl.float32) + 1
    top = total - float("inf")
    sums, total, top = weigh(sums, total, top, held, k, v, base, row, 0, row if CAUSAL else length, scale, N, False)
    if CAUSAL:
        sums, total, top = weigh(sums, total, top, held, k, v, base, row, row, row + M, scale, N, True)
    out.store([base + row, 0], (sums / total[:, None]).to(tl.bfloat16))


@triton.jit
def softmax(x, y, n, BLOCK: tl.constexpr):
    columns, row = tl.arange(0, BLOCK), tl.program_id(0) * n
    values = tl.load(x + row + columns, columns < n, -float("inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values))
    tl.store(y + row + columns, weights / tl.sum(weights), columns < n)


@triton.jit
def softmax_rows(x, y, m, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None], tl.arange(0, BLOCK)[None, :]
    inside = (rows < m) & (columns < n)
    values = tl.load(x + rows * n + columns, inside, -float("inf"))
    weights = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(y + rows * n + columns, weights * (1 / tl.sum(weights, 1, keep_dims=True)), inside)


@triton.jit
def rms_norm(x, w, y, n, eps, BLOCK: tl.constexpr):
    columns, row = tl.arange(0, BLOCK), tl.program_id(0) * n
    values = tl.load(x + row + columns, columns < n, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / n + eps)
    tl.store(y + row + columns, values * scale * tl.load(w + columns, columns < n).to(tl.float32), columns < n)


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.float32)
    for block in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):
        at = block * BLOCK + tl.arange(0, BLOCK)
        sums += tl.load(x + at, at < n, 0.0).to(tl.float32)
    tl.atomic_add(out, tl.sum(sums))


@triton.jit
def transpose(x, y, m, n, SIDE: tl.constexpr):
    rows = (tl.program_id(1) * SIDE + tl.arange(0, SIDE))[:, None]
    columns = (tl.program_id(0) * SIDE + tl.arange(0, SIDE))[None, :]
    inside = (rows < m) & (columns < n)
    tl.store(y + columns * m + rows, tl.load(x + rows * n + columns, inside), inside)


def build(
    cubin: Path, kernel: Any, types: list[str], threads: int, stages: int = 3, **constants: int
) -> tuple[int, int]:
    """Writes `cubin`, and gives a CTA's threads and shared bytes. Every pointer and size counts as aligned."""
    signature = dict(zip(kernel.arg_names, types, strict=False)) | dict.fromkeys(constants, "constexpr")
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if kind[0] == "*" or kind == "i32"}
    options = {"num_warps": threads // 32, "num_stages": stages}
    made = triton.compile(ASTSource(kernel, signature, constants, aligned), GPUTarget("cuda", 90, 32), options)
    cubin.write_bytes(made.asm["cubin"])
    return made.metadata.num_warps * 32, made.metadata.shared


def build_like(cubin: Path, kind: str, sizes: list[int], tile: list[int]) -> tuple[int, int] | None:
    """The same for tirpp's case, with its tile. Triton has none whose sides are not powers of two, and holds no row of
    more than 32,768 in registers."""
    box, data, size = "tensordesc<bf16[{},{}]>".format, "*bf16", "i32"
    if any(side.bit_count() != 1 for side in tile) or kind.startswith("tiles_weights"):
        return None
    if kind == "tiles_softmax":
        return build(cubin, softmax_rows, ["*fp32", "*fp32", size, size], 128, ROWS=4, BLOCK=1024)
    kind = {"tiles_matmul": "gemm_transposed", "tiles_causal": "causal"}.get(kind, kind)
    if kind.startswith("gemm"):
        m, n, k = tile
        turned = kind == "gemm_transposed"
        types = [box(m, k), box(n, k) if turned else box(k, n), box(m, n // 2), size, size, size]
        return build(cubin, gemm, types, 2 * min(m, 128), 4, M=m, N=n, K=k, TRANSPOSED=turned)
    if kind in ("attention", "causal"):
        m, n = tile
        types = [box(rows, sizes[-1]) for rows in (m, n, n, m)] + [size, "fp32"]
        return build(cubin, attention, types, 2 * m, M=m, N=n, CAUSAL=kind == "causal")
    if kind == "sum":
        return build(cubin, total, [data, "*fp32", size], 256, BLOCK=8192)
    if kind == "transpose":
        return build(cubin, transpose, [data, data, size, size], 256, SIDE=128)
    n = sizes[-1]
    if n > 32768:
        return None
    if kind == "softmax":
        return build(cubin, softmax, [data, data, size], n // 32, BLOCK=n)
    return build(cubin, rms_norm, [data, data, data, size, "fp32"], n // 32, BLOCK=n)

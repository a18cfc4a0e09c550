"""The four kernels in Triton, each in a few configurations, of which the benchmark takes the fastest."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from functools import partial

import torch
import triton
import triton.language as tl

from timing import Call

LONGEST_HELD_ROW = 65536


@triton.jit
def sum_kernel(x, total, count, BLOCK: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.float32)
    for block in range(tl.program_id(0), tl.cdiv(count, BLOCK), tl.num_programs(0)):
        at = block * BLOCK + tl.arange(0, BLOCK)
        sums += tl.load(x + at, mask=at < count, other=0.0).to(tl.float32)
    tl.atomic_add(total, tl.sum(sums))


@triton.jit
def softmax_held(x, y, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + columns
    values = tl.load(x + at, mask=columns < n, other=-float("inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values))
    tl.store(y + at, weights * (1 / tl.sum(weights)), mask=columns < n)


@triton.jit
def softmax_rows(x, y, m, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None], tl.arange(0, BLOCK)[None, :]
    inside = (rows < m) & (columns < n)
    values = tl.load(x + rows * n + columns, mask=inside, other=-float("inf"))
    weights = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(y + rows * n + columns, weights * (1 / tl.sum(weights, 1, keep_dims=True)), mask=inside)


@triton.jit
def softmax_streamed(x, y, n, BLOCK: tl.constexpr):
    row = tl.program_id(0) * n
    top = -3.0e38
    total = 0.0
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + row + columns, mask=columns < n, other=-float("inf")).to(tl.float32)
        risen = tl.maximum(top, tl.max(values))
        total = total * tl.exp(top - risen) + tl.sum(tl.exp(values - risen))
        top = risen
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + row + columns, mask=columns < n).to(tl.float32)
        tl.store(y + row + columns, tl.exp(values - top) * (1 / total), mask=columns < n)


@triton.jit
def rms_norm_held(x, weight, y, n, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + columns
    values = tl.load(x + at, mask=columns < n, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / n + eps)
    tl.store(y + at, values * scale * tl.load(weight + columns, mask=columns < n).to(tl.float32), mask=columns < n)


@triton.jit
def rms_norm_streamed(x, weight, y, n, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0) * n
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + row + columns, mask=columns < n, other=0.0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / n + eps)
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + row + columns, mask=columns < n).to(tl.float32)
        weights = tl.load(weight + columns, mask=columns < n).to(tl.float32)
        tl.store(y + row + columns, values * scale * weights, mask=columns < n)


@triton.jit
def transpose_kernel(x, y, m, n, SIDE: tl.constexpr):
    rows = (tl.program_id(1) * SIDE + tl.arange(0, SIDE))[:, None]
    columns = (tl.program_id(0) * SIDE + tl.arange(0, SIDE))[None, :]
    inside = (rows < m) & (columns < n)
    tl.store(y + columns * m + rows, tl.load(x + rows * n + columns, mask=inside), mask=inside)


def softmaxes_by_four_rows(x: torch.Tensor, out: torch.Tensor) -> dict[str, Call]:
    m, n = x.shape
    run = partial(softmax_rows[(triton.cdiv(m, 4),)], x, out, m, n, 4, 1024)
    return {f"Triton 4 rows by {warps} warps": partial(run, num_warps=warps) for warps in (4, 8)}


def candidates(kernel: str, x: torch.Tensor, weight: torch.Tensor, out: torch.Tensor, eps: float) -> dict[str, Call]:
    """Calls that each compute `kernel` into `out`. Offsets are 32-bit, which the benchmark's sizes allow."""
    m, n = x.shape

    def run_sum(ctas: int) -> None:
        sum_kernel[(min(ctas, triton.cdiv(m * n, 4096)),)](x, out.zero_(), m * n, BLOCK=4096, num_warps=8)

    def run_transpose(side: int) -> None:
        transpose_kernel[triton.cdiv(n, side), triton.cdiv(m, side)](x, out, m, n, side, num_warps=side // 16)

    if kernel == "sum":
        return {f"Triton in {ctas} CTAs": partial(run_sum, ctas) for ctas in (1056, 4224)}
    if kernel == "transpose":
        return {f"Triton {side}x{side}": partial(run_transpose, side) for side in (64, 128)}
    held, streamed = (softmax_held, softmax_streamed) if kernel == "softmax" else (rms_norm_held, rms_norm_streamed)
    arguments = (x, out, n) if kernel == "softmax" else (x, weight, out, n, eps)
    block = triton.next_power_of_2(n)
    calls: dict[str, Call] = {}
    if block <= LONGEST_HELD_ROW:
        for warps in (min(max(block // per_warp, 1), 32) for per_warp in (512, 1024)):
            calls[f"Triton held by {warps} warps"] = partial(held[(m,)], *arguments, block, num_warps=warps)
    if block > 16384:
        calls["Triton streamed"] = partial(streamed[(m,)], *arguments, 8192, num_warps=16)
    return calls

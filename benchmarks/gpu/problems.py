"""Each kernel's tensors, its sides, and its exact result with a bound on each element's error.

The bounds are those of examples/reference.hpp. On normal data they grow with the length of a sum until they would hide
a lost term, so each problem can also draw sharp data, on which a lost term shows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import native
import triton_kernels
import triton_tensor_cores
from cases import Case
from timing import Call

Bounded = tuple[torch.Tensor, torch.Tensor | float]

FLOAT_ROUNDOFF = 2.0**-24
TRUNCATION = 2.0**-23  # Tensor cores truncate where other units round.
EPS = 1e-5
CHOSEN_TILES = -1


def excess(found: torch.Tensor, expected: Bounded) -> float:
    """The largest error as a share of what is allowed: at most 1 for a right result, and huge for a NaN."""
    values, errors = expected
    limits = torch.finfo(found.dtype)
    underflow = max(limits.tiny * limits.eps / 2, 2.0**-126)
    allowed = (values.abs() + errors).mul_(limits.eps / 2).add_(errors).add_(underflow)
    shares = (found.double() - values).abs_().div_(allowed)
    return min(shares.nan_to_num_(nan=math.inf).max().item(), 1e30)


def empty(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cuda")


def is_hopper() -> bool:
    return torch.cuda.get_device_capability() == (9, 0)


class Problem(ABC):
    """A side leaves its result in `out`, unless it returns a tensor."""

    out: torch.Tensor
    work: float  # Operations, or bytes.

    @abstractmethod
    def draw(self, sharp: bool) -> None:
        """Fills the inputs anew."""

    @abstractmethod
    def expected(self, sharp: bool) -> Bounded:
        """In float64, with the errors that the arithmetic can make before it rounds to the type of `out`."""

    @abstractmethod
    def ours(self, tiles: int = CHOSEN_TILES) -> None: ...

    @abstractmethod
    def peers(self) -> dict[str, Call]:
        """A side's name starts with its peer's."""

    def yardsticks(self) -> dict[str, tuple[Call, float]]:
        """Sides that compute something else, each with its work."""
        return {}


class Gemm(Problem):
    def __init__(self, case: Case) -> None:
        def matrix(rows: int, columns: int) -> torch.Tensor:
            gap = -columns % 8 if "padded" in case.traits else 0
            return empty(rows, columns + gap).fill_(math.nan)[:, :columns]

        m, n, k = self.shape = case.shape
        self.transposed = "transposed" in case.traits
        self.a, self.stored = matrix(m, k), matrix(n, k) if self.transposed else matrix(k, n)
        self.b = self.stored.t() if self.transposed else self.stored
        self.out = empty(m, n)
        self.work = 2 * m * n * k

    def draw(self, sharp: bool) -> None:
        """Sums of these small integers are exact in float, in any order."""
        for matrix in (self.a, self.stored):
            matrix.random_(-8, 9) if sharp else matrix.normal_()

    def expected(self, sharp: bool) -> Bounded:
        a, b = self.a.double(), self.b.double()
        return a @ b, 0.0 if sharp else (a.abs() @ b.abs()).mul_((self.shape[2] + 2) * TRUNCATION)

    def ours(self, tiles: int = CHOSEN_TILES) -> None:
        layout = self.a.stride(0), self.stored.stride(0), self.transposed
        native.call(
            "ready_kernels", "run_gemm", self.a, self.stored, self.out, *self.shape, *layout, is_hopper(), tiles
        )

    def peers(self) -> dict[str, Call]:
        tritons = triton_tensor_cores.gemms(self.a, self.stored, self.out, self.transposed, is_hopper())
        return {"cuBLAS": partial(torch.mm, self.a, self.b, out=self.out)} | tritons


class Attention(Problem):
    def __init__(self, case: Case) -> None:
        batch, heads, length, size = self.shape = case.shape
        self.causal = "causal" in case.traits
        self.q, self.k, self.v, self.out = (empty(*case.shape) for _ in range(4))
        self.work = (2 if self.causal else 4) * batch * heads * length * length * size

    def draw(self, sharp: bool) -> None:
        """With scores four times as large, a few keys carry each result, and every block of keys carries some."""
        self.q.normal_(0, 4 if sharp else 1)
        self.k.normal_()
        self.v.normal_()

    def expected(self, sharp: bool) -> Bounded:
        """Each weight is off by its rounding, by twice the error of the scores, and by the sums that it is in."""
        length, size = self.shape[2:]
        q, k, v = (x.double().flatten(0, 1) for x in (self.q, self.k, self.v))
        q /= math.sqrt(size)
        hidden = q.new_full((length, length), self.causal, dtype=torch.bool).triu_(1)
        values, errors = torch.empty_like(q), torch.empty_like(q)
        for head in range(len(q)):
            weights = (q[head] @ k[head].t()).masked_fill_(hidden, -math.inf).softmax(1)
            values[head], errors[head] = weights @ v[head], weights @ v[head].abs()
        largest_score = q.norm(dim=2, keepdim=True) * k.norm(dim=2).max()
        errors *= torch.finfo(self.q.dtype).eps / 2 + 2 * (largest_score * (size + 8) + length + 8) * TRUNCATION
        return values.view(self.shape), errors.view(self.shape)

    def ours(self, tiles: int = CHOSEN_TILES) -> None:
        tensors = self.q, self.k, self.v, self.out
        native.call("ready_kernels", "run_attention", *tensors, *self.shape, self.causal, is_hopper(), tiles)

    def with_torch(self, backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(self.q, self.k, self.v, is_causal=self.causal)

    def peers(self) -> dict[str, Call]:
        backends = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION
        torches: dict[str, Call] = {f"PyTorch {each.name}": partial(self.with_torch, each) for each in backends}
        return torches | triton_tensor_cores.attentions(self.q, self.k, self.v, self.out, self.causal)


class Rows(Problem):
    """The kernels that memory limits. Their work counts each input and each output once."""

    def __init__(self, case: Case) -> None:
        self.case, self.kernel = case, case.kernel
        (m, n), dtype = case.shape, getattr(torch, case.dtype)
        self.x, self.weight = empty(m, n, dtype=dtype), empty(n, dtype=dtype)
        if self.kernel == "sum":
            self.out = empty(1, dtype=torch.float32)
        else:
            self.out = empty(n, m, dtype=dtype) if self.kernel == "transpose" else empty(m, n, dtype=dtype)
        self.work = self.x.nbytes + self.out.nbytes

    def draw(self, sharp: bool) -> None:
        """Small integers have an exact sum. With heavy tails, a few elements carry a row's."""
        self.weight.normal_()
        if sharp and self.kernel == "sum":
            self.x.random_(-2, 3)
        else:
            self.x.normal_(0, 4 if sharp else 1).pow_(3 if sharp and self.kernel == "rms_norm" else 1)

    def with_torch(self, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        if self.kernel == "sum":
            return x.sum(dtype=torch.promote_types(x.dtype, torch.float32)).view(1)
        if self.kernel == "softmax":
            return torch.softmax(x, 1)
        if self.kernel == "rms_norm":
            return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS)
        return x.t().contiguous()

    def expected(self, sharp: bool) -> Bounded:
        x = self.x.double()
        values = self.with_torch(x, self.weight.double())
        if self.kernel == "sum":
            return values, 0.0 if sharp else 64 * FLOAT_ROUNDOFF * x.abs().sum().item()
        return values, 0.0 if self.kernel == "transpose" else values.abs().mul_(256 * FLOAT_ROUNDOFF)

    def ours(self, tiles: int = CHOSEN_TILES) -> None:
        tensors = self.x, self.weight, self.out
        native.call("ready_kernels", "run_kernel", self.kernel, self.case.dtype, *tensors, *self.case.shape)

    def peers(self) -> dict[str, Call]:
        sides = triton_kernels.candidates(self.kernel, self.x, self.weight, self.out, EPS)
        sides["PyTorch"] = partial(self.with_torch, self.x, self.weight)
        if self.kernel == "sum":
            space = empty(1 << 20, dtype=torch.uint8)
            arguments = self.case.dtype, self.x, self.out, self.x.numel(), space, space.nbytes
            sides["CUB"] = partial(native.call, "cub_sum", "cub_sum", *arguments)
        return sides

    def yardsticks(self) -> dict[str, tuple[Call, float]]:
        copy = empty(*self.case.shape, dtype=self.x.dtype)
        return {"copy": (partial(copy.copy_, self.x), 2 * self.x.nbytes)}


class TilesMatmul(Gemm):
    def ours(self, tiles: int = CHOSEN_TILES) -> None:
        native.call("ready_kernels", "run_tiles_matmul", self.a, self.stored, self.out, *self.shape, tiles)

    def peers(self) -> dict[str, Call]:
        configurations = [(128, 128, warps, stages) for warps, stages in [(4, 3), (4, 4), (8, 3), (8, 5)]]
        tritons = triton_tensor_cores.gemms(self.a, self.stored, self.out, True, is_hopper(), configurations)
        return {"cuBLAS": partial(torch.mm, self.a, self.b, out=self.out), "ready": super().ours, **tritons}


class TilesAttention(Attention):
    def ours(self, tiles: int = CHOSEN_TILES) -> None:
        batch, heads, length, size = self.shape
        tensors = self.q, self.k, self.v, self.out
        native.call("ready_kernels", "run_tiles_attention", *tensors, batch * heads, length, size, tiles)

    def peers(self) -> dict[str, Call]:
        tritons = triton_tensor_cores.attentions(self.q, self.k, self.v, self.out, True, [(128, 128, 2), (128, 128, 3)])
        return tritons | {"ready": super().ours}


class TilesSoftmax(Rows):
    def __init__(self, case: Case) -> None:
        super().__init__(replace(case, kernel="softmax"))

    def ours(self, tiles: int = CHOSEN_TILES) -> None:
        native.call("ready_kernels", "run_tiles_softmax", self.x, self.out, *self.case.shape, tiles)

    def peers(self) -> dict[str, Call]:
        return triton_kernels.softmaxes_by_four_rows(self.x, self.out) | {"ready": super().ours}


def problem_of(case: Case) -> Problem:
    problems: dict[str, Callable[[Case], Problem]] = {
        "gemm": Gemm,
        "attention": Attention,
        "tiles_matmul": TilesMatmul,
        "tiles_attention": TilesAttention,
        "tiles_softmax": TilesSoftmax,
    }
    return problems.get(case.kernel, Rows)(case)

"""The shapes that are timed, and the bars that they must hold."""

from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

# The short kernels of tile_kernels.hpp.
IN_TILES = ("tiles_matmul", "tiles_attention", "tiles_softmax")
KERNELS = ("gemm", "attention", "softmax", "rms_norm", "sum", "transpose", *IN_TILES)
ITEM_BYTES = {"bfloat16": 2, "float32": 4, "float16": 2}
INPUT_BYTES = 256 << 20
ROW_LENGTHS = {
    "softmax": [4096, 32768, 50257, 128256, 128, 1024, 16384, 32000],
    "rms_norm": [4096, 32768, 50257, 128256, 128, 768, 8192],
    "sum": [8192],
    "transpose": [8192, 8191],
}
# The most that a launch may cost the host, as a multiple of a bare cuLaunchKernel.
LAUNCH_BARS = {"vectors": 1.05}


@dataclass(frozen=True)
class Case:
    kernel: str
    # m, n and k for a product; batch, heads, length and head size for attention; otherwise rows and columns.
    shape: tuple[int, ...]
    dtype: str = "bfloat16"
    # "transposed": b is [n, k]. "padded": the rows of a and b are padded to 16 bytes. Or "causal".
    traits: tuple[str, ...] = ()
    # The least speed, as a multiple of each peer's.
    bars: dict[str, float] = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        dtype = [self.dtype.replace("loat", "")] if self.kernel in ROW_LENGTHS else []
        return " ".join([self.kernel, "x".join(map(str, self.shape)), *dtype, *self.traits])

    def shrunk(self) -> "Case":
        """A small case with the same alignment, and so with the same kernels of Triton's."""

        def cut(size: int, to: int) -> int:
            return min(size, to + size % 16)

        match self.kernel, self.shape:
            case "gemm" | "tiles_matmul", (m, n, k):
                return replace(self, shape=(cut(m, 256), cut(n, 256), cut(k, 2048 if k > 8 * max(m, n) else 256)))
            case "attention" | "tiles_attention", (_, _, _, size):
                return replace(self, shape=(1, 2, 256, size))
            case "transpose", (m, n):
                return replace(self, shape=(cut(m, 128), cut(n, 128)))
            case _:
                return replace(self, shape=(2, self.shape[1]))


def products() -> list[Case]:
    def both_ways(shape: tuple[int, int, int], bar: float, *traits: str) -> list[Case]:
        return [Case("gemm", shape, traits=traits + way, bars={"cuBLAS": bar}) for way in (("transposed",), ())]

    others = [(4096, 4096, 4095), (4096, 50257, 768), (256, 256, 65536), (3072, 3072, 3072), (2304, 2304, 2304)]
    others += [(m, 4096, 4096) for m in (1, 16, 64, 128)]
    return [
        *(case for side in (4096, 8192) for case in both_ways((side, side, side), 1.0)),
        *both_ways((4096, 4096, 4095), 0.9, "padded"),
        *(case for shape in others for case in both_ways(shape, 0.9)),
        Case("gemm", (64, 8192, 8192), traits=("transposed",)),
        Case("gemm", (4000, 5000, 3000)),
        Case("gemm", (2047, 2049, 2051)),
    ]


def attentions() -> list[Case]:
    causal = [(1, heads, 8192, 128) for heads in (8, 16, 32)]
    either = [(16384 // length, 16, length, 128) for length in (8192, 4096, 16384, 2048)]
    bars = {"PyTorch": 0.95}
    return [
        *(Case("attention", shape, traits=traits, bars=bars) for shape in either for traits in ((), ("causal",))),
        *(Case("attention", shape, traits=("causal",), bars=bars) for shape in causal),
    ]


def rows(kernel: str, dtype: str) -> list[Case]:
    shapes = [(-(-INPUT_BYTES // (n * ITEM_BYTES[dtype])), n) for n in ROW_LENGTHS[kernel]]
    if kernel in ("softmax", "rms_norm"):
        shapes.insert(1, (8, 131072))
    bars = {"copy": 0.9, "Triton": 1.0, "PyTorch": 1.0} | ({"CUB": 1.0} if kernel == "sum" else {})
    return [Case(kernel, shape, dtype, bars=bars) for shape in shapes]


def in_tiles() -> list[Case]:
    """Triton has the same tiles. "ready" is the ready kernel, which is written by hand in explicit tiles."""
    cubes = [
        Case("tiles_matmul", (side,) * 3, traits=("transposed",), bars={"cuBLAS": 0.95, "Triton": 1.0})
        for side in (4096, 8192)
    ]
    return [
        *cubes,
        Case("tiles_attention", (2, 16, 8192, 128), traits=("causal",), bars={"ready": 0.9, "Triton": 1.0}),
        Case("tiles_softmax", (INPUT_BYTES // 4096, 1024), "float32", bars={"copy": 0.9, "Triton": 1.0}),
    ]


def all_cases() -> list[Case]:
    """In the order of their worth. The kernels take turns, so that a run that ends early has figures for each."""

    def in_turn(*lists: list[Case]) -> list[Case]:
        return [case for case in chain(*zip_longest(*lists)) if case]

    first, *others = ([rows(kernel, dtype) for kernel in ROW_LENGTHS] for dtype in ITEM_BYTES)
    rest = [case for lists in others for case in in_turn(*lists)]
    return in_turn(products(), attentions(), in_tiles(), *first) + rest

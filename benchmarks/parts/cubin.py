"""From a lambda to a cubin for sm_90 with no cache, beside NVRTC alone on the same source, and beside Triton."""

import tempfile
from functools import partial
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from host_costs import HostCosts
from parts import KERNELS, triton_twins
from report import Row, Table, alternate, cpu_seconds

BOX = "tensordesc<bf16[{},{}]>".format
# A function, the types of its arguments, its constants and its warps. Each works on the tiles that tirpp's does.
TWINS = {
    "add": (triton_twins.add, ["*fp32"] * 3 + ["i32"], [256], 8),
    "softmax": (triton_twins.softmax, ["*fp32"] * 2 + ["i32"], [4096], 8),
    "gemm": (triton_twins.gemm, ["*fp16"] * 3 + ["i32"] * 3, [128, 128, 32], 4),
    "hopper_gemm": (triton_twins.gemm, ["*fp16"] * 3 + ["i32"] * 3, [128, 256, 64], 8),
    "tiles_matmul": (triton_twins.matmul, [BOX(128, 64)] * 2 + [BOX(128, 128)] + ["i32"], [128, 128, 64], 8),
    "tiles_attention": (triton_twins.attention, [BOX(128, 128)] * 4 + ["i32", "fp32"], [128], 8),
    "tiles_softmax": (triton_twins.softmax_rows, ["*fp32"] * 2 + ["i32"] * 2, [4, 1024], 4),
}
# Those of tile_kernels.hpp, and their names in a table.
IN_TILES = {"tiles_matmul": "matmul", "tiles_attention": "attention", "tiles_softmax": "softmax"}
NVRTC_ROUNDS = {"add": 101, "softmax": 61, "gemm": 21, "hopper_gemm": 21} | dict.fromkeys(IN_TILES, 11)
TRITON_ROUNDS = {"add": 31, "softmax": 31, "gemm": 7, "hopper_gemm": 7} | dict.fromkeys(IN_TILES, 7)


def triton_seconds(kernel: str) -> float:
    function, types, constants, warps = TWINS[kernel]
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    # What Triton's launcher finds out about aligned tensors of round sizes.
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if kind[0] == "*" or kind == "i32"}
    source = ASTSource(function, signature, dict(zip(function.arg_names[len(types) :], constants)), aligned)
    options = {"num_warps": warps, "num_stages": 2 if kernel == "tiles_attention" else 4}
    with tempfile.TemporaryDirectory() as empty:
        triton.knobs.cache.dir = empty
        return cpu_seconds(lambda: triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["cubin"])


def compare(tirpp: HostCosts, kernel: str) -> list[Row]:
    inside = []

    def build() -> float:
        whole, nvrtc = tirpp.numbers("cubin", kernel)
        inside.append(nvrtc)
        return whole

    own, apart = alternate(NVRTC_ROUNDS[kernel], build, tirpp.timer("nvrtc", kernel))
    beside_triton = alternate(TRITON_ROUNDS[kernel], tirpp.timer("cubin", kernel), partial(triton_seconds, kernel))
    name = (KERNELS | IN_TILES)[kernel]
    return [Row(name, own, inside[-len(own) :]), Row(name, own, apart), Row(name, *beside_triton)]


def measure(program: Path) -> list[Table]:
    with HostCosts(program) as tirpp:
        inside, apart, peer = map(list, zip(*(compare(tirpp, kernel) for kernel in KERNELS)))
        tiles_inside, _, tiles_peer = map(list, zip(*(compare(tirpp, kernel) for kernel in IN_TILES)))
    return [
        # Two compilations of one source differ by more than this bar allows, so it is held against the very same one.
        Table("lambda to cubin", ("tirpp", "NVRTC alone"), "ms", inside, at_most=1.05),
        Table("the same", ("tirpp", "NVRTC in a separate call"), "ms", apart, charted=False),
        Table("lambda to cubin", ("tirpp", "Triton"), "ms", peer, times_as_fast=1),
        Table("tiles as values to cubin", ("tirpp", "NVRTC alone"), "ms", tiles_inside, at_most=1.1),
        Table("tiles as values to cubin", ("tirpp", "Triton"), "ms", tiles_peer, times_as_fast=1),
    ]

"""From a lambda to CUDA source, beside Apache TVM from the script of the same kernel."""

import re
from functools import partial
from pathlib import Path

import tvm
from tvm import tirx
from tvm.tirx.build import codegen_build, split_host_device_mods

from host_costs import HostCosts
from parts import KERNELS
from report import Row, Table, alternate, cpu_seconds

ROUNDS = 15
TARGET = tvm.target.Target({"kind": "cuda", "arch": "sm_90a"}, host="llvm")


def adapted(script: str) -> str:
    """For TVM's pipeline "tirx", which is its faster one, and with strides of the extents' type, as TVM needs."""
    return re.sub(r"(_stride\d = T.int)64", r"\g<1>32", script.replace("(s_tir=True)", "")).replace(
        "T.int64(", "T.int32("
    )


def cuda_source(function: tirx.PrimFunc) -> str:
    """The steps of `tirx.build` that lead to the CUDA. It would go on to compile the host's code with LLVM."""
    pipeline, _, finish_device = tirx.get_tir_pipeline("tirx")
    module = pipeline(tirx.transform.BindTarget(TARGET)(tvm.IRModule.from_expr(function)))
    ((target, device),) = split_host_device_mods(module)[1].items()
    return codegen_build(finish_device()(device), target).inspect_source()


def compare(tirpp: HostCosts, kernel: str) -> tuple[Row, Row]:
    script = adapted(tirpp.text("script", kernel))
    parsed = tvm.script.from_source(script)
    if "__global__" not in cuda_source(parsed):
        raise AssertionError(f"TVM made no kernel of {kernel}")
    own, whole, lowering = alternate(
        ROUNDS,
        tirpp.timer("source", kernel),
        partial(cpu_seconds, lambda: cuda_source(tvm.script.from_source(script))),
        partial(cpu_seconds, lambda: cuda_source(parsed)),
    )
    return Row(KERNELS[kernel], own, whole), Row(KERNELS[kernel], lowering, own)


def measure(program: Path) -> list[Table]:
    with HostCosts(program) as tirpp:
        whole, lowering = map(list, zip(*(compare(tirpp, kernel) for kernel in KERNELS)))
    return [
        Table("lambda to CUDA source", ("tirpp", "TVM"), "ms", whole, times_as_fast=20),
        Table("the same", ("TVM after parsing", "tirpp"), "ms", lowering, charted=False),
    ]

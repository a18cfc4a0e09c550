"""Folding a chain of blocks into one, beside Apache TVM."""

from functools import partial
from pathlib import Path

import tvm
from tvm.s_tir import Schedule
from tvm.tirx import PrimFunc

from host_costs import HostCosts
from report import Row, Table, alternate, cpu_seconds

PRIMITIVES = ("compute_inline", "reverse_compute_inline")
ROUNDS = {100: 7, 300: 3}  # By the number of blocks


def tvm_seconds(function: PrimFunc, blocks: int, primitive: str) -> float:
    schedule = Schedule._create_non_traced(function, debug_mask="none", error_render_level="none", enable_check=False)
    handles = [schedule.get_sblock(f"B{k + 1}") for k in range(blocks)]
    chosen = handles[:-1] if primitive == "compute_inline" else handles[1:]
    step = getattr(schedule, primitive)
    seconds = cpu_seconds(lambda: [step(handle) for handle in chosen])
    if len(schedule.get_child_blocks(schedule.get_sblock("root"))) != 1:
        raise AssertionError("TVM left more than one block")
    return seconds


def measure(program: Path) -> list[Table]:
    chains, growth = [], []
    with HostCosts(program) as tirpp:
        for blocks, rounds in ROUNDS.items():
            function = tvm.script.from_source(tirpp.text("chain", blocks))
            for primitive in PRIMITIVES:
                runs = (
                    tirpp.timer("inline", primitive, blocks, blocks - 1),
                    partial(tvm_seconds, function, blocks, primitive),
                )
                chains.append(Row(f"`{primitive}`, {blocks} blocks", *alternate(rounds, *runs, warm_up=False)))
        for primitive in PRIMITIVES:
            runs = (tirpp.timer("inline", primitive, blocks, 20) for blocks in (10_000, 1000))
            growth.append(Row(f"`{primitive}`", *alternate(3, *runs, warm_up=False)))
    return [
        Table("inlining a chain", ("tirpp", "TVM"), "ms", chains, times_as_fast=10),
        Table("tirpp's first 20 steps", ("10,000 blocks", "1,000 blocks"), "ms", growth, charted=False),
    ]

"""The simulator, with all its checks, beside Triton's interpreter; and its time and memory at ten times the size."""

import os
from functools import partial
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np

from host_costs import HostCosts
from parts import triton_twins
from report import Row, Table, alternate, cpu_seconds

ROWS, COLUMNS = 1024, 1024
ROUNDS = 5
INPUTS = {"add": 2, "softmax": 1}


class HostTensor:
    """What the interpreter asks of a PyTorch tensor, to copy it to the host. This one is there already."""

    dtype = "float32"

    def __init__(self, array: np.ndarray):
        self.array = array

    def data_ptr(self) -> int:
        return self.array.ctypes.data

    def _itself(self, *_args, **_options):
        return self

    untyped_storage = cpu = new_empty = set_ = copy_ = storage_offset = size = stride = _itself


def triton_seconds(kernel: str) -> float:
    random = np.random.default_rng(0)
    inputs = [random.uniform(-3, 3, (ROWS, COLUMNS)).astype(np.float32) for _ in range(INPUTS[kernel])]
    out = np.full((ROWS, COLUMNS), np.nan, np.float32)
    if kernel == "add":
        size, expected = out.size, inputs[0] + inputs[1]
    else:
        weights = np.exp(inputs[0].astype(np.float64))
        size, expected = COLUMNS, weights / weights.sum(axis=1, keepdims=True)
    launch = getattr(triton_twins, kernel)[(ROWS,)]
    seconds = cpu_seconds(lambda: launch(*map(HostTensor, [*inputs, out]), size, BLOCK=COLUMNS))
    np.testing.assert_allclose(out, expected, rtol=1e-5, equal_nan=False)
    return seconds


def memory(program: Path, kernel: str, rows: int) -> Row:
    with HostCosts(program) as fresh:
        added = fresh.numbers("simulate", kernel, rows)[1]
    return Row(f"{kernel}, {rows:,} rows", [added], (INPUTS[kernel] + 1) * rows * COLUMNS * 4)


def measure(program: Path) -> list[Table]:
    speed, growth = [], []
    with HostCosts(program) as tirpp:
        for kernel in INPUTS:
            runs = (tirpp.timer("simulate", kernel, rows) for rows in (10 * ROWS, ROWS))
            tenfold, own, peer = alternate(ROUNDS, *runs, partial(triton_seconds, kernel))
            speed.append(Row(kernel, own, peer))
            growth.append(Row(kernel, tenfold, own))
    peaks = [memory(program, kernel, rows) for kernel in INPUTS for rows in (ROWS, 10 * ROWS)]
    return [
        Table("simulation", ("tirpp", "Triton's interpreter"), "ms", speed, times_as_fast=10),
        Table("its growth", (f"{10 * ROWS:,} rows", f"{ROWS:,} rows"), "ms", growth, at_most=12, charted=False),
        Table("its memory", ("added to the peak", "the data"), "MB", peaks, at_most=8, charted=False),
    ]

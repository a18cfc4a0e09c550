"""A new process's first compilation, from the source to the binary, when the disk has it."""

import tempfile
from pathlib import Path

from host_costs import HostCosts
from parts import KERNELS
from report import Row, Table, alternate

ROUNDS = 25


def hits(program: Path, kernel: str, name: str) -> Row:
    with tempfile.TemporaryDirectory() as folder:

        def lookup() -> float:
            with HostCosts(program, TIRPP_CACHE_DIR=folder, TIRPP_CACHE_SIZE="") as fresh:
                return fresh.numbers("lookup", kernel)[0]

        (samples,) = alternate(ROUNDS, lookup)  # The warm-up is the miss.
        size = max(entry.stat().st_size for entry in Path(folder).rglob("*") if entry.is_file())
    return Row(f"{name}, {size / 1000:.0f} KB", samples, 0.5e-3)


def measure(program: Path) -> list[Table]:
    rows = [hits(program, *each) for each in (KERNELS | {"unrolled": "256 unrolled `exp`"}).items()]
    return [Table("a hit on disk", ("tirpp", "the allowance"), "ms", rows, at_most=1)]

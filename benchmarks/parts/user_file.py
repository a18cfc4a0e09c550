"""Compiling a saxpy program for the prebuilt library, beside standard headers alone, and beside Halide."""

import os
import subprocess
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

from report import Row, Table, alternate, cpu_seconds

ROOT = Path(__file__).parents[2]
LEVELS = ("-O0", "-O2")
ROUNDS = 11


def compiler(file: str, *flags: str) -> Callable[[], float]:
    """A run for `alternate`, which makes an object with `$CXX`, and no precompiled header."""
    command = [os.environ.get("CXX", "g++"), "-std=c++20", *flags, "-c", ROOT / file, "-o", os.devnull]
    return partial(cpu_seconds, partial(subprocess.run, command, check=True, env=os.environ | {"CCACHE_DISABLE": "1"}))


tirpp_file = partial(compiler, "benchmarks/user_file/saxpy.cpp", f"-I{ROOT}/include")
standard_file = partial(compiler, "benchmarks/user_file/standard.cpp")
halide_file = partial(
    compiler, "benchmarks/user_file/halide.cpp", f"-I{distribution('halide').locate_file('halide/include')}"
)


def measure(_program: Path) -> list[Table]:
    beside_standard, beside_halide = [], []
    for level in LEVELS:
        runs = standard_file(level), tirpp_file(level, "-DTIRPP_PREBUILT"), halide_file(level)
        standard, own, halide = alternate(ROUNDS, *runs, warm_up=False)
        beside_standard.append(Row(f"`{level}`", own, standard))
        beside_halide.append(Row(f"`{level}`", own, halide))
    return [
        Table("a user's file, prebuilt", ("tirpp", "ten standard headers"), "s", beside_standard, at_most=2.5),
        Table("a user's file, prebuilt", ("tirpp", "Halide"), "s", beside_halide, at_most=0.6),
    ]

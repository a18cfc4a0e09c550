"""Compiling a saxpy program with all of the library in it, beside standard headers alone, and beside Halide."""

from pathlib import Path

from parts.user_file import halide_file, standard_file, tirpp_file
from report import Row, Table, alternate

ROUNDS = 3
# The standard headers take so much less time that one run of them would make the ratio noisy.
REPEATS = 5


def standard_seconds() -> float:
    run = standard_file("-O0")
    return sum(run() for _ in range(REPEATS)) / REPEATS


def measure(_program: Path) -> list[Table]:
    standard, own, halide = alternate(ROUNDS, standard_seconds, tirpp_file("-O0"), halide_file("-O0"), warm_up=False)
    optimized = Row("`-O2`", *alternate(1, tirpp_file("-O2"), halide_file("-O2"), warm_up=False))
    title = "a user's file, header-only"
    return [
        Table(title, ("tirpp", "ten standard headers"), "s", [Row("`-O0`", own, standard)], at_most=40),
        Table(title, ("tirpp", "Halide"), "s", [Row("`-O0`", own, halide), optimized]),
    ]

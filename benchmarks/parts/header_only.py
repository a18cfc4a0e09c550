"""Compiling the README's program with all of the library in it. That is slow, so it is timed once."""

from pathlib import Path

from parts.user_file import LEVELS, halide_file, tirpp_file
from report import Row, Table, alternate


def measure(_program: Path) -> list[Table]:
    rows = [Row(f"`{level}`", *alternate(1, tirpp_file(level), halide_file(level), warm_up=False)) for level in LEVELS]
    return [Table("a user's file, header-only", ("tirpp", "Halide"), "s", rows)]

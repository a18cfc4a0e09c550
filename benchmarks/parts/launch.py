"""What a launch costs the host, beside a bare cuLaunchKernel, on a driver that runs nothing."""

import os
from pathlib import Path

from host_costs import HostCosts
from report import Row, Table

ROUNDS = 4001


def measure(program: Path) -> list[Table]:
    libraries = [program.parents[1] / "tests/mock", os.environ.get("LD_LIBRARY_PATH")]
    with HostCosts(program, LD_LIBRARY_PATH=":".join(map(str, filter(None, libraries)))) as tirpp:
        lines = (line.split(":") for line in tirpp.text("launch_off_heap", ROUNDS).splitlines())
    others = {name: [float(word) for word in words.split()] for name, words in lines}
    bare = others.pop("bare cuLaunchKernel")
    rows = [
        Row(name, [own - least for own, least in zip(times, bare, strict=True)], 200e-9)
        for name, times in others.items()
    ]
    return [Table("a launch", ("beyond a bare one", "the allowance"), "ns", rows, at_most=1, charted=False)]

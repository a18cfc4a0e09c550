"""What a launch costs the host, beside a bare cuLaunchKernel, on a driver that runs nothing.

`python3 -m parts.launch PROGRAM` measures it on the real driver.
"""

import os
import sys
from pathlib import Path

from host_costs import HostCosts
from report import Row, Samples, Table, verdict

ROUNDS = 4001


def launches(tirpp: HostCosts, request: str) -> tuple[Samples, dict[str, Samples]]:
    """The bare launches, and the others by name."""
    lines = (line.split(":") for line in tirpp.text(request, ROUNDS).splitlines())
    samples = {name: [float(word) for word in words.split()] for name, words in lines}
    return samples.pop("bare cuLaunchKernel"), samples


def measure(program: Path) -> list[Table]:
    libraries = [program.parents[1] / "tests/mock", os.environ.get("LD_LIBRARY_PATH")]
    with HostCosts(program, LD_LIBRARY_PATH=":".join(map(str, filter(None, libraries)))) as tirpp:
        bare, others = launches(tirpp, "launch_off_heap")
    rows = [Row(name, [own - least for own, least in zip(times, bare)], 200e-9) for name, times in others.items()]
    return [Table("a launch", ("beyond a bare one", "the allowance"), "ns", rows, at_most=1, charted=False)]


def measure_on_gpu(program: Path) -> list[Table]:
    with HostCosts(program) as tirpp:
        bare, others = launches(tirpp, "launch")
    plain, *rest = (Row(name, times, bare) for name, times in others.items())
    columns = ("tirpp", "cuLaunchKernel")
    return [Table("a launch", columns, "ns", [plain], at_most=1.05), Table("other launches", columns, "ns", rest)]


if __name__ == "__main__":
    tables = measure_on_gpu(Path(sys.argv[1]).absolute())
    print(*(table.markdown() for table in tables), sep="\n")
    sys.exit(verdict(tables))

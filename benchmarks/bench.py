"""tirpp beside NVRTC, Triton, Apache TVM and Halide: `bench.py PROGRAM [PART...]`, where PROGRAM is host_costs.

It prints tables, draws their chart beside the program, and fails if a bar is missed.
"""

import importlib
import os
import platform
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

from chart import draw
from host_costs import HostCosts
from report import Table, verdict

# Each is a module in parts/, whose `measure(program)` gives tables.
PARTS = ("cubin", "source", "inlining", "simulator", "cache", "user_file", "header_only", "launch", "scaling")


def measure(part: str, program: Path) -> list[Table]:
    return importlib.import_module(f"parts.{part}").measure(program)


def conditions(program: Path) -> str:
    with HostCosts(program) as tirpp:
        tools = [tirpp.text("nvrtc_version")]
    tools += [f"{package} {version(package)}" for package in ("triton", "apache-tvm", "halide")]
    tools.append(subprocess.check_output([os.environ.get("CXX", "g++"), "--version"], text=True).splitlines()[0])
    return f"{', '.join(tools)}; {os.cpu_count()} {platform.machine()} cores at a load of {os.getloadavg()[1]:.1f}"


def main(program: Path, parts: list[str]) -> str | None:
    tables: list[Table] = []
    for part in parts:
        # A process for each, since Triton interprets or compiles by a setting that it reads when it is imported.
        with ProcessPoolExecutor(1) as process:
            for table in process.submit(measure, part, program).result():
                print(table.markdown(), flush=True)
                tables.append(table)
    print(conditions(program))
    if charted := [table for table in tables if table.charted]:
        chart = program.with_name("benchmarks.svg")
        chart.write_text(draw(charted), encoding="utf-8")
        print(f"The chart is {chart}")
    return verdict(tables)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(f"{__doc__}The parts are {', '.join(PARTS)}.")
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:] or list(PARTS)))

"""What the ready kernels' machine code and grids say of their speed on an H100, beside Triton's and CUDA Tile's.

It fails on a spill, a serialized wgmma, a main loop above its budget, or a missed aim.
"""

import argparse
import json
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import machine_code

HERE = Path(__file__).parent
BUDGETS = HERE / "budgets.json"
TOOLS = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")
SM_COUNT = 132
COMPLAINT = re.compile(r".*(serialized|ignored|Performance Loss| [1-9]\d* bytes spill).*")


@dataclass
class Launch:
    label: str
    code: machine_code.Kernel
    threads: int = 0
    shared: int = 0
    ctas: int = 0
    fill: float = 0

    def grid_fill(self) -> float:
        """How full the waves are if all CTAs take as long. A grid of less than a wave counts multiprocessors."""
        warps = -(-self.threads // 32)
        by_registers = 4 * (16384 // (-(-self.code.registers // 8) * 256)) // warps
        places = SM_COUNT * min(32, 64 // warps, by_registers, 233472 // (self.shared + 1024))
        return min(self.ctas / SM_COUNT, 1) if self.ctas < places else self.ctas / (-(-self.ctas // places) * places)

    def __str__(self) -> str:
        code = self.code
        figures = [code.registers, self.shared or "", code.local_accesses, self.threads or "", self.ctas or ""]
        fill = f"{self.fill or self.grid_fill():.3f}" if self.ctas else ""
        count = f"{code.hot_path.total()} {'loop' if code.has_loop else 'once'}"
        classes = " ".join(f"{name}={code.hot_path[name]}" for name in machine_code.CLASSES if code.hot_path[name])
        return f"  {self.label:18}" + "".join(f"{each:>8}" for each in [*figures, fill]) + f"{count:>10}  {classes}"


@dataclass
class Case:
    name: str
    kind: str
    sizes: list[int]
    variant: str
    launches: list[Launch]
    main: Launch
    complaints: list[str]

    @property
    def tile(self) -> list[int]:
        found = re.search(r"\d+(x\d+)+", self.variant)
        return [int(side) for side in found[0].split("x")] if found else []


def read_case(folder: Path, described: dict[str, Any]) -> Case:
    name = described["name"]
    kernels = machine_code.read(TOOLS / "nvdisasm", folder / f"{name}.cubin")
    launches = [
        Launch(each["kernel"], kernels[each["kernel"]], each["threads"], each["shared"], each["ctas"])
        for each in described["launches"]
    ]
    main = max(launches, key=lambda each: (each.code.hot_path["tensor"], each.code.hot_path.total()))
    main.fill = described["fill"]
    complaints = [found[0].strip() for found in COMPLAINT.finditer((folder / f"{name}.log").read_text())]
    return Case(name, described["kind"], described["sizes"], described["variant"], launches, main, complaints)


def triton_beside(case: Case, folder: Path) -> Launch | None:
    import triton_peers  # Only the full run installs Triton.

    cubin = folder / f"{case.name}.triton.cubin"
    built = triton_peers.build_like(cubin, case.kind, case.sizes, case.tile)
    if built is None:
        return None
    (code,) = machine_code.read(TOOLS / "nvdisasm", cubin).values()
    return Launch("Triton", code, *built)


def cuda_tile_beside(case: Case, folder: Path) -> Launch | None:
    if case.kind != "gemm" or (case.tile != [128, 128, 64] and case.sizes != [4096] * 3):
        return None
    cubin = folder / "cuda_tile.cubin"
    if not cubin.exists():
        options = ["-std=c++20", "--enable-tile", "-arch=sm_90", "--tilecubin"]
        subprocess.run([TOOLS / "nvcc", *options, HERE / "cuda_tile_matmul.cu", "-o", cubin], check=True)
    return Launch("CUDA Tile 128x128", machine_code.read(TOOLS / "nvdisasm", cubin)["matmul"])


def faults(case: Case, budget: int | None, triton: Launch | None) -> Iterator[str]:
    main = case.main
    count = main.code.hot_path.total()
    yield from case.complaints
    if any(launch.code.local_accesses for launch in case.launches):
        yield "it uses local memory"
    if budget is not None and count > budget:
        yield f"it has {count} instructions, but its budget is {budget}"
    if case.tile and not main.code.uses_wgmma:
        yield "it has no wgmma"
    least_fill = 0.99 if case.kind == "causal" else 0.8
    if case.tile and main.fill < least_fill:
        yield f"its waves are {main.fill:.3f} full, and not {least_fill}"
    if main.ctas < 64:
        yield f"it has only {main.ctas} CTAs"
    if triton is None:
        return
    theirs = triton.code.hot_path.total()
    if case.kind in ("attention", "causal") and count >= theirs:
        yield "its main loop is no shorter than Triton's"
    if case.kind in ("softmax", "rms_norm") and (
        count * main.threads > 1.2 * theirs * triton.threads or main.code.has_loop
    ):
        yield "a row may take more than 1.2 times Triton's instructions"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev sass", description=__doc__)
    parser.add_argument("program", help=argparse.SUPPRESS)
    parser.add_argument("name", nargs="?", default="", help="only the cases whose names have this")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--no-budgets", action="store_true", help="for another NVRTC than 13.0, which made them")
    parser.add_argument("--record", action="store_true", help="make these counts the budgets")
    options = parser.parse_intermixed_args()
    budgets: dict[str, int] = json.loads(BUDGETS.read_text())
    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [HERE.parents[1] / "tests/emulator/ptxrun", options.program, folder, options.name]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
        if not lines:
            parser.error(f"no case has {options.name!r} in its name")
        columns = ["regs", "shared", "spills", "threads", "CTAs", "fill"]
        print(f"{'':20}" + "".join(f"{each:>8}" for each in columns) + "  instructions of a warp")
        for line in lines:
            case = read_case(folder, json.loads(line))
            peers = [None] if options.alone else [triton_beside(case, folder), cuda_tile_beside(case, folder)]
            print(f"{case.name}: {case.variant}", *case.launches, *filter(None, peers), sep="\n", flush=True)
            if options.record:
                budgets[case.name] = case.main.code.hot_path.total()
            found = list(faults(case, None if options.no_budgets else budgets.get(case.name, 0), peers[0]))
            failures += [f"{case.name}: {'; '.join(found)}"] * bool(found)
    if options.record:
        BUDGETS.write_text(json.dumps(budgets, indent=2) + "\n")
    print(*failures, f"sass: {len(lines) - len(failures)} passed, {len(failures)} failed", sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

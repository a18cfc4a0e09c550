"""What the kernels' machine code and grids say of their speed on an H100, beside Triton's and CUDA Tile's.

It fails on a spill, a serialized wgmma, a main loop above its budget, or a missed aim. The short kernels in tiles as
values also have bars beside other kernels. With --alone, a missed bar is shown, and the budgets alone decide.
"""

import argparse
import json
import os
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
# The bars' fixed counts: the main loops of the ready gemm and attention, and the ready softmax on 32 elements a thread.
# Each has its number of tensor instructions, to which a loop that is unrolled another number of times is scaled.
BY_HAND = {"tiles_matmul": (87, 8), "tiles_causal": (411, 16), "tiles_softmax": (375, 0)}
# A thread has at least this many values of a tile, and a mask would take a select or a comparison for each.
FEWEST_VALUES = 32
# The product on 4-bit weights and the same on f16, which are counted for an A100 too.
TWINS = "tiles_weights"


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

    def count_for(self, tensor: int) -> int:
        """The main loop's instructions for so many tensor instructions. With none, a CTA's as if it had four warps."""
        path = self.code.hot_path
        return round(path.total() * (tensor / path["tensor"] if tensor else self.threads / 128))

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
    bank_conflicts: int
    warp_instructions: int
    """Both are of a whole kernel in tiles as values, at a small size. The emulator counts instructions in PTX."""

    @property
    def is_for_hopper(self) -> bool:
        return "_sm_" not in self.name

    @property
    def tile(self) -> list[int]:
        found = re.search(r"\d+(x\d+)+", self.variant)
        return [int(side) for side in found[0].split("x")] if found else []


def describe(program: str, folder: Path, name: str, architecture: int) -> Iterator[dict[str, Any]]:
    """What the program says of each case, with the emulator's count for the launch that it ran before that."""
    command = [str(HERE.parents[1] / "tests/emulator/ptxrun"), program, str(folder), name]
    settings = os.environ | {"PTXRUN_STATS": "1", "PTXRUN_ARCH": str(architecture)}
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=settings)
    count = 0
    for line in run.stdout.splitlines():
        if line.startswith("{"):
            yield json.loads(line) | {"warp_instructions": count}
            count = 0
        elif found := re.search(r"warp_instructions=(\d+)", line):
            count += int(found[1])
        else:
            print(line, file=sys.stderr)
    run.check_returncode()


def read_case(folder: Path, described: dict[str, Any]) -> Case:
    name = described["name"]
    kernels = machine_code.read(TOOLS / "nvdisasm", folder / f"{name}.cubin")
    launches = [
        Launch(each["kernel"], kernels[each["kernel"]], each["threads"], each["shared"], each["ctas"])
        for each in described["launches"]
    ]
    main = max(launches, key=lambda each: (each.code.hot_path["tensor"], each.ctas > 1, each.code.hot_path.total()))
    main.fill = described["fill"]
    complaints = [found[0].strip() for found in COMPLAINT.finditer((folder / f"{name}.log").read_text())]
    counts = described["bank_conflicts"], described["warp_instructions"]
    return Case(name, described["kind"], described["sizes"], described["variant"], launches, main, complaints, *counts)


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


def faults(case: Case, budget: int | None, conflicts: int, triton: Launch | None) -> Iterator[str]:
    main = case.main
    count = main.code.hot_path.total()
    if not case.kind.startswith(TWINS):  # For those, it is a bar.
        yield from case.complaints
        if any(launch.code.local_accesses for launch in case.launches):
            yield "it uses local memory"
    if budget is not None and count > budget:
        yield f"it has {count} instructions, but its budget is {budget}"
    if case.tile and case.is_for_hopper and not main.code.uses_wgmma:
        yield "it has no wgmma"
    least_fill = 0.99 if case.kind == "causal" else 0.8
    if case.tile and not case.kind.startswith("tiles") and main.fill < least_fill:
        yield f"its waves are {main.fill:.3f} full, and not {least_fill}"
    if main.ctas < 64:
        yield f"it has only {main.ctas} CTAs"
    if case.bank_conflicts > conflicts:
        yield f"it has {case.bank_conflicts} bank conflicts, but its budget is {conflicts}"
    if case.kind in BY_HAND and (main.code.guarded_accesses or main.code.choices >= FEWEST_VALUES):
        yield "it tests for the edge in an interior tile"
    if triton is None:
        return
    theirs = triton.code.hot_path.total()
    if case.kind in ("attention", "causal") and count >= theirs:
        yield "its main loop is no shorter than Triton's"
    if case.kind in ("softmax", "rms_norm") and (
        count * main.threads > 1.2 * theirs * triton.threads or main.code.has_loop
    ):
        yield "a row may take more than 1.2 times Triton's instructions"


def bars(case: Case, triton: Launch | None, earlier: dict[str, Case]) -> Iterator[tuple[str, bool]]:
    """Those of a kernel in tiles as values: each with its figures, and whether it holds."""

    def at_most(most: float, what: str, own: int, other: int) -> tuple[str, bool]:
        return f"{what}, {own} / {other} = {own / other:.3f}, at most {most:g}", own <= most * other

    if case.kind in BY_HAND:
        by_hand, tensor = BY_HAND[case.kind]
        yield at_most(1.1, "beside the hand-written kernel", case.main.count_for(tensor), by_hand)
        if triton:
            yield at_most(1, "beside Triton", case.main.count_for(tensor), triton.count_for(tensor))
    if "int4" in case.kind and (twin := earlier.get(case.name.replace("int4", "f16"))):
        other = twin.main.code.hot_path
        yield at_most(1.5, "beside f16, the main loop", case.main.count_for(other["tensor"]), other.total())
        yield at_most(1.5, "beside f16, all the PTX for 128x128x1024", case.warp_instructions, twin.warp_instructions)
    if case.kind.startswith(TWINS):
        spills = case.main.code.local_accesses
        yield "; ".join([f"{spills} local accesses, at most 0", *case.complaints]), not spills and not case.complaints
    if case.kind.startswith("tiles"):
        yield f"{case.bank_conflicts} bank conflicts, at most 0", case.bank_conflicts == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev sass", description=__doc__)
    parser.add_argument("program", help=argparse.SUPPRESS)
    parser.add_argument("name", nargs="?", default="", help="only the cases whose names have this")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--no-budgets", action="store_true", help="for another NVRTC than 13.0, which made them")
    parser.add_argument("--record", action="store_true", help="make these counts the budgets")
    options = parser.parse_intermixed_args()
    budgets: dict[str, int] = json.loads(BUDGETS.read_text())
    failures, misses = [], []
    cases: dict[str, Case] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lines = list(describe(options.program, folder, options.name, 90))
        if any(line["kind"].startswith(TWINS) for line in lines):
            lines += describe(options.program, folder, TWINS, 80)
        if not lines:
            parser.error(f"no case has {options.name!r} in its name")
        columns = ["regs", "shared", "spills", "threads", "CTAs", "fill"]
        print(f"{'':20}" + "".join(f"{each:>8}" for each in columns) + "  instructions of a warp")
        for line in lines:
            case = read_case(folder, line)
            cases[case.name] = case
            peers = [None] if options.alone else [triton_beside(case, folder), cuda_tile_beside(case, folder)]
            print(f"{case.name}: {case.variant}", *case.launches, *filter(None, peers), sep="\n", flush=True)
            for bar, holds in bars(case, peers[0], cases):
                print(f"  {bar}: {'holds' if holds else 'MISSED'}")
                misses += [f"{case.name} MISSED: {bar}"] * (not holds)
            if options.record:
                budgets[case.name] = case.main.code.hot_path.total()
                budgets[f"{case.name} bank conflicts"] = case.bank_conflicts
            budget = None if options.no_budgets else budgets.get(case.name, 0)
            found = list(faults(case, budget, budgets.get(f"{case.name} bank conflicts", 0), peers[0]))
            failures += [f"{case.name}: {'; '.join(found)}"] * bool(found)
    if options.record:
        BUDGETS.write_text(json.dumps({name: most for name, most in budgets.items() if most}, indent=2) + "\n")
    totals = f"sass: {len(lines) - len(failures)} passed, {len(failures)} failed, {len(misses)} bars missed"
    print(*misses, *failures, totals, sep="\n")
    return int(bool(failures or (misses and not options.alone)))


if __name__ == "__main__":
    sys.exit(main())

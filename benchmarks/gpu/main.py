"""Runs all that needs a GPU within one budget of time, in the order of its worth, and ends with a table of the bars.

It needs Python 3.11, PyTorch and Triton. It fails unless all that can run here does, and passes, and every bar holds.
"""

import argparse
import ctypes
import importlib.util
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

from cases import IN_TILES, KERNELS, Case, all_cases
from jobs import Answer, Job, Outcome, Runner, Verdict
from summary import BARE_LAUNCH, Summary

HERE = Path(__file__).absolute().parent
PARTS = ("all", "timings", "launch", "tests", "examples", "memcheck", "racecheck")
REHEARSAL = "A REHEARSAL on the emulator, at small sizes: its figures are MEANINGLESS."
# The emulator is slow, so a rehearsal has this many times as long for everything.
REHEARSAL_PATIENCE = 20
LAUNCH_ROUNDS = 41


def driver_version() -> str:
    """Ends the run if there is no GPU, since every job would fail in its turn."""
    version = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        if status := driver.cuInit(0) or driver.cuDriverGetVersion(ctypes.byref(version)):
            raise OSError(f"the driver's status is {status}")
    except OSError as error:
        sys.exit(f"There is no GPU ({error}). `./dev gpu rehearse` needs none.")
    return f"a driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}"


def use_wheels() -> None:
    """Gives the C++ programs the NVRTC and the cuBLAS that came with PyTorch, so that all share one cache."""
    spec = importlib.util.find_spec("nvidia")
    roots = [Path(root) for root in spec.submodule_search_locations or []] if spec else []
    nvrtc, cublas = (
        sorted(path for root in roots for path in root.glob(f"*/lib/lib{name}.so.*"))[:1]
        for name in ("nvrtc", "cublas")
    )
    if nvrtc and not os.environ.get("TIRPP_NVRTC"):
        os.environ["TIRPP_NVRTC"] = str(nvrtc[0])
    folders = [*(str(path.parent) for path in nvrtc + cublas), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(dict.fromkeys(filter(None, folders)))


def read_listing(output: str) -> Answer:
    try:
        tests = [(test.attrib["filename"], test.attrib["name"]) for test in ElementTree.XML(output).iter("TestCase")]
    except ElementTree.ParseError as error:
        raise ValueError(f"the list of tests is not XML: {error}") from error
    if not tests:
        raise ValueError("there is no device test")
    return {"tests": [("/".join(Path(file).parts[-2:]), name) for file, name in tests]}


def read_test(output: str) -> Answer:
    if skip := re.search(r': SKIPPED[A-Z ]*: ".*": (.+)', output):
        return {"skipped": skip[1]}
    if not re.search(r"test cases: +[1-9]", output):
        raise ValueError("no test has this name")
    return {}


def read_launches(output: str) -> Answer:
    lines = (line.split(":") for line in output.splitlines() if re.fullmatch(r"[^:]+:[-+.e\d ]+", line))
    seconds = {name: [float(word) for word in words.split()] for name, words in lines}
    if not min(seconds.get(BARE_LAUNCH, []), default=0) > 0:
        raise ValueError("the bare launches have no time: the thread's clock may be too coarse")
    return {"seconds": seconds}


class Plan:
    def __init__(self, runner: Runner, part: str, kernel: str, width: int, rehearsal: bool) -> None:
        self.runner, self.part, self.kernel, self.width, self.rehearsal = runner, part, kernel, width, rehearsal
        self.patience = REHEARSAL_PATIENCE if rehearsal else 1
        cases = [case for case in all_cases() if self.wants("timings") and kernel in ("", case.kernel)]
        self.cases = list(dict.fromkeys(case.shrunk() for case in cases)) if rehearsal else cases

    def wants(self, *parts: str) -> bool:
        return self.part in ("all", *parts)

    def measuring(self, part: str, action: str, cases: list[Case], sweep: bool = False) -> list[Job]:
        request = {"action": action, "sweep": sweep}
        return [Job(part, case.name, 60 * self.patience, request=request | {"case": asdict(case)}) for case in cases]

    def device_tests(self) -> list[tuple[str, str]]:
        """The file and the name of each, the ready kernels' first."""
        if not self.wants("tests", "memcheck", "racecheck"):
            return []
        command = [str(HERE / "tirpp_tests"), "--test-suite=device", "--list-test-cases", "--reporters=xml"]
        (listing,) = self.runner.run([Job("listing", "the device tests", 20, command, read=read_listing)])
        tests = [(file, name) for file, name in listing.answer.get("tests", []) if self.kernel in name.lower()]
        return sorted(tests, key=lambda test: not test[0].startswith("kernels/"))

    def test(self, part: str, file: str, name: str, *launcher: str, obstacle: str = "") -> Job:
        # doctest splits a filter at its commas.
        filters = [f"--source-file=*{file}", "--test-case=" + re.sub(r"[,\\]", "?", name)]
        command = [*launcher, str(HERE / "tirpp_tests"), "--cuda", *filters]
        return Job(part, name, 90 * self.patience, command, read=read_test, obstacle=obstacle)

    def sanitized(self, tool: str, tests: list[tuple[str, str]]) -> list[Job]:
        launcher = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        missing = "" if shutil.which(launcher[0]) else "compute-sanitizer is not on the PATH"
        obstacle = "compute-sanitizer needs a GPU" if self.rehearsal else missing
        return [
            self.test(tool, *test, *launcher, obstacle=obstacle) for test in tests if test[0].startswith("kernels/")
        ]

    def examples(self) -> list[Job]:
        obstacle = "the CUDA runtime needs a GPU" if self.rehearsal else ""
        swiglu = [sys.executable, str(HERE / "swiglu.py"), str(HERE / "libswiglu.so")]
        return [
            Job("examples", "beside_cuda", 60, [HERE / "beside_cuda"], obstacle=obstacle),
            Job("examples", "swiglu", 60 * self.patience, swiglu),
        ]

    def run(self) -> Iterator[list[Outcome]]:
        """A stage at a time. Each may take a share of the time that is left, so that one that hangs starves no other.

        Whatever is timed runs alone. The rest runs side by side.
        """
        run, width, alone = self.runner.run, self.width, self.part != "all"
        tests = self.device_tests()
        short = list({case.kernel: case.shrunk() for case in reversed(self.cases)}.values())[::-1]
        # While the short tests run, the other cores compile all that will be timed into the caches.
        warming = self.measuring("short tests", "check", short) + self.measuring("warm-up", "warm", self.cases)
        yield (warmed := run(warming, width, 0.35))
        broken = {each.name for each in warmed[len(short) :] if each.verdict in (Verdict.FAILED, Verdict.HUNG)}
        yield run(self.measuring("timings", "time", [case for case in self.cases if case.name not in broken]), 1, 0.85)
        if self.wants("launch"):
            command = [str(HERE / "host_costs"), "launch", str(2 if self.rehearsal else LAUNCH_ROUNDS)]
            yield run([Job("launch", "launch", 30 * self.patience, command, read=read_launches)])
        # These may only have been crowded out, but each can cost its whole limit again.
        yield run(self.measuring("timings", "time", [case for case in self.cases if case.name in broken]), 1, 0.25)
        tunable = ("gemm", "attention", *IN_TILES)
        swept = [case for case in self.cases if case.kernel in tunable and case.name not in broken]
        yield run(self.measuring("warm-up", "warm", swept, sweep=True), width, 0.2)
        yield run(self.measuring("sweeps", "time", swept, sweep=True), 1, 1 if alone else 0.35)
        others = self.examples() if self.wants("examples") else []
        others += [self.test("tests", *test) for test in tests if self.wants("tests")]
        yield run(others, width, 1 if alone else 0.7)
        for tool, share in (("memcheck", 1 if alone else 0.6), ("racecheck", 1)):
            yield run(self.sanitized(tool, tests) if self.wants(tool) else [], width, share)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, default="all")
    parser.add_argument("kernel", nargs="?", choices=KERNELS, help="only this kernel's timings and tests")
    parser.add_argument("--seconds", type=float, help="the budget: 540, and 20 times that for a rehearsal")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), help="how many side by side")
    out = os.environ.get("OUT") or "gpu-results"
    parser.add_argument("--out", type=Path, default=out, help="the folder for the results: $OUT, or gpu-results")
    parser.add_argument("--rehearse", action="store_true", help="at small sizes, under the emulator")
    arguments = parser.parse_args()
    if arguments.seconds is None:
        arguments.seconds = 540 * (REHEARSAL_PATIENCE if arguments.rehearse else 1)
    if not arguments.seconds > 0 or arguments.jobs < 1:
        parser.error("--seconds and --jobs must be positive")
    return arguments


def main(arguments: argparse.Namespace, scratch: Path) -> bool:
    driver = driver_version()
    use_wheels()
    os.environ["TIRPP_REQUIRE_CUDA"] = "1"
    for name in ("TIRPP_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[name] = os.environ.get(name) or str(scratch / name.lower())
    arguments.out.mkdir(parents=True, exist_ok=True)
    rehearsal: bool = arguments.rehearse
    worker = [sys.executable, str(HERE / ("rehearsal.py" if rehearsal else "worker.py"))]
    label = REHEARSAL if rehearsal else ""
    runner = Runner(arguments.out, arguments.seconds, worker, 120 * (REHEARSAL_PATIENCE if rehearsal else 1), label)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: runner.interrupt())
    plan = Plan(runner, arguments.part, arguments.kernel or "", arguments.jobs, rehearsal)
    try:
        for _ in plan.run():
            summary = Summary(plan.cases, runner.outcomes, rehearsal)
            spent = f"{time.monotonic() - runner.started:.0f} s of {arguments.seconds:g}"
            conditions = ", ".join([*map(str, runner.greeting.values()), driver, spent])
            text = "\n".join(filter(None, [label, summary.text(), conditions, label]))
            (arguments.out / "summary.txt").write_text(text + "\n", encoding="utf-8")
    finally:
        runner.dismiss_workers()
    print(f"\n{text}\nEvery figure and each job's output are in {arguments.out}.")
    return summary.passed()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="tirpp-", ignore_cleanup_errors=True) as folder:
        sys.exit(0 if main(parse_arguments(), Path(folder)) else 1)

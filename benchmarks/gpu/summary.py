"""The closing table: what went wrong, each bar with its ratio and its verdict, and what did not run."""

import re
from collections import Counter, defaultdict
from statistics import median

from cases import LAUNCH_BARS, ROW_LENGTHS, Case
from jobs import Answer, Outcome, Verdict

# Each group of kernels, its unit, and its peers. "tiles" is the fastest of what tuning tries: tiles, or hints.
GROUPS = [
    (("gemm",), "TFLOP/s", ("cuBLAS", "Triton", "tiles")),
    (("attention",), "TFLOP/s", ("PyTorch", "Triton", "tiles")),
    (tuple(ROW_LENGTHS), "GB/s", ("copy", "Triton", "PyTorch", "CUB")),
    (("tiles_matmul", "tiles_attention"), "TFLOP/s", ("cuBLAS", "ready", "Triton", "tiles")),
    (("tiles_softmax",), "GB/s", ("copy", "ready", "Triton", "tiles")),
]
UNITS = {"TFLOP/s": 1e12, "GB/s": 1e9}
BARE_LAUNCH = "bare cuLaunchKernel"
# The whole stays under 11,000 characters, however much goes wrong. The files have the rest.
WIDTH, MOST_FAILURES, MOST_REMARKS = 170, 8, 5


def ratio(own: list[float], other: list[float]) -> float:
    """The median of the rounds' own ratios."""
    return median(a / b for a, b in zip(own, other, strict=True))


def ratios(speeds: dict[str, list[float]]) -> dict[str, float]:
    """tirpp's speed as a multiple of each peer's fastest side. A side's name starts with its peer's."""
    slowest_first = sorted(speeds, key=lambda side: median(speeds[side]))
    return {side.split()[0]: ratio(speeds["tirpp"], speeds[side]) for side in slowest_first if side != "tirpp"}


def judged(case: Case, outcome: Outcome | None, found: dict[str, float]) -> str:
    if outcome is None:
        return "not run"
    if outcome.verdict != Verdict.PASSED:
        return "WRONG" if outcome.answer else outcome.verdict
    if any(peer in found and not found[peer] >= bar for peer, bar in case.bars.items()):
        return "MISSED"
    return "no bar" if not case.bars else "holds" if case.bars.keys() <= found.keys() else "no peer"


def clipped(lines: list[str], most: int) -> list[str]:
    """A message may start with a path, whose folders would crowd out its cause."""
    rest = [f"... and {len(lines) - most} more"] if len(lines) > most else []
    return [re.sub(r"(?<= )/\S*/", "", line)[:WIDTH] for line in lines[:most]] + rest


class Summary:
    def __init__(self, cases: list[Case], outcomes: list[Outcome], rehearsal: bool) -> None:
        self.cases, self.outcomes, self.rehearsal = cases, outcomes, rehearsal
        self.by_name = {(outcome.part, outcome.name): outcome for outcome in outcomes}
        self.verdicts: Counter[str] = Counter()
        self.tables = [line for group in GROUPS for line in self.table(*group)] + self.launches()

    def shown(self, verdict: str) -> str:
        """Counts it too. The emulator's times decide nothing."""
        if self.rehearsal and verdict in ("holds", "MISSED", "no bar", "no peer"):
            verdict = "meaningless"
        self.verdicts[verdict] += 1
        return verdict

    def ratios_of(self, part: str, case: Case) -> dict[str, float]:
        outcome = self.by_name.get((part, case.name))
        return ratios(outcome.answer["speeds"]) if outcome and outcome.answer else {}

    def table(self, kernels: tuple[str, ...], unit: str, peers: tuple[str, ...]) -> list[str]:
        cases = [case for case in self.cases if case.kernel in kernels]
        rows = [["", unit, *peers, ""]]
        for case in sorted(cases, key=lambda case: (kernels.index(case.kernel), case.shape[::-1], case.name)):
            outcome = self.by_name.get(("timings", case.name))
            found = self.ratios_of("sweeps", case) | self.ratios_of("timings", case)
            cells = [f"{found[peer]:.3f}" if peer in found else "" for peer in peers]
            for column, peer in enumerate(peers):
                # The first peer's bar differs from shape to shape, so it always shows.
                if peer in found and (bar := case.bars.get(peer)) and (column == 0 or found[peer] < bar):
                    cells[column] += f"{'<' if found[peer] < bar else '>'}{bar:g}"
            speed = (
                f"{median(outcome.answer['speeds']['tirpp']) / UNITS[unit]:.4g}" if outcome and outcome.answer else ""
            )
            rows.append([case.name, speed, *cells, self.shown(judged(case, outcome, found))])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["", *(" ".join(map(str.ljust, row, widths)).rstrip() for row in rows)] if cases else []

    def launches(self) -> list[str]:
        outcome = self.by_name.get(("launch", "launch"))
        if not outcome or not outcome.answer:
            return ["", f"launch: {self.shown(outcome.verdict)}"] if outcome else []
        seconds: Answer = outcome.answer["seconds"]
        lines = ["", f"a launch's time, as a multiple of a {BARE_LAUNCH}'s {median(seconds[BARE_LAUNCH]) * 1e9:.0f} ns"]
        for name, samples in seconds.items():
            multiple = ratio(samples, seconds[BARE_LAUNCH])
            if bar := LAUNCH_BARS.get(name):
                verdict = self.shown("holds" if multiple <= bar else "MISSED")
                lines.append(f"{name:22} {multiple:.3f}{'<' if multiple <= bar else '>'}{bar:g} {verdict}")
            elif name != BARE_LAUNCH:
                lines.append(f"{name:22} {multiple:.3f}")
        return lines

    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.verdict in (Verdict.FAILED, Verdict.HUNG)]

    def remarks(self) -> list[str]:
        """Each kind once, with its first case."""
        where = defaultdict(list)
        for outcome in self.outcomes:
            if outcome.part in ("timings", "sweeps"):
                for side, remark in outcome.answer.get("remarks", {}).items():
                    what, _, why = remark.partition(":")
                    where["tiles" if outcome.part == "sweeps" else side, what].append(f"{outcome.name}:{why}")
        return [f"{side} {what} ({len(cases)}x), as in {cases[0]}" for (side, what), cases in where.items()]

    def parts(self) -> list[str]:
        lines = []
        for part in dict.fromkeys(outcome.part for outcome in self.outcomes):
            outcomes = [outcome for outcome in self.outcomes if outcome.part == part]
            counts = Counter(outcome.verdict for outcome in outcomes)
            line = f"{part}: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
            reasons = {outcome.cause for outcome in outcomes if outcome.verdict == Verdict.SKIPPED}
            left = [outcome.name for outcome in outcomes if outcome.verdict == Verdict.NO_TIME]
            lines.append((line + (f" ({'; '.join([*reasons, *left])})" if reasons or left else ""))[:WIDTH])
        return lines

    def passed(self) -> bool:
        """Whether all that could run here did, and passed, and every bar holds."""
        late = any(outcome.verdict == Verdict.NO_TIME and outcome.part != "warm-up" for outcome in self.outcomes)
        return not self.failures() and not late and self.verdicts.keys() <= {"holds", "no bar", "meaningless"}

    def text(self) -> str:
        failures = [f"{each.verdict.upper()} {each.part}, {each.name[:50]}: {each.cause}" for each in self.failures()]
        lines = [*clipped(failures, MOST_FAILURES), *clipped(self.remarks(), MOST_REMARKS), *self.tables, ""]
        lines += self.parts()
        if self.verdicts:
            lines.append("bars: " + ", ".join(f"{count} {verdict}" for verdict, count in self.verdicts.most_common()))
        return "\n".join(lines)

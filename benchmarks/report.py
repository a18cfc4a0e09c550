"""Rounds of measurements, their medians and spread, their ratios, and the bars that those must hold."""

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median, quantiles

Samples = list[float]
UNITS = {"s": 1, "ms": 1e-3, "ns": 1e-9, "MB": 1e6}


def alternate(rounds: int, *runs: Callable[[], float], warm_up: bool = True) -> list[Samples]:
    """Each run's samples. The runs take turns, in an order that reverses each round, so they meet the same noise."""
    if warm_up:
        for run in runs:
            run()
    samples: list[Samples] = [[] for _ in runs]
    turns = list(zip(runs, samples))
    for _ in range(rounds):
        for run, taken in turns:
            taken.append(run())
        turns.reverse()
    return samples


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process, and of the programs that `work` runs."""

    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    work()
    return now() - start


def quartiles(samples: Samples) -> list[float]:
    return quantiles(samples, method="inclusive") if len(samples) > 1 else samples * 3


def rounded(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}"


def summary(samples: Samples, unit: float = 1, digits: int = 3) -> str:
    """The median, and half the distance between the quartiles as a share of it."""
    low, middle, high = quartiles(samples)
    return rounded(middle / unit, digits) + (f" ±{(high - low) / 2 / abs(middle):.0%}" if high > low and middle else "")


@dataclass(frozen=True)
class Row:
    """tirpp's samples beside another's from the same rounds, or beside one fixed amount."""

    name: str
    own: Samples
    other: Samples | float

    def ratios(self) -> Samples:
        others = self.other if isinstance(self.other, list) else [self.other] * len(self.own)
        return [own / other for own, other in zip(self.own, others, strict=True)]


@dataclass(frozen=True)
class Table:
    """Its bar, if it has one, is for the median of each row's ratios: `at_most`, or for its inverse `times_as_fast`."""

    title: str
    columns: tuple[str, str]
    unit: str
    rows: list[Row]
    at_most: float | None = None
    times_as_fast: float | None = None
    charted: bool = True

    def ceiling(self) -> float | None:
        return 1 / self.times_as_fast if self.times_as_fast else self.at_most

    def holds(self, row: Row) -> bool:
        return self.ceiling() is None or median(row.ratios()) <= self.ceiling()

    def shown(self, row: Row) -> Samples:
        return [1 / ratio for ratio in row.ratios()] if self.times_as_fast else row.ratios()

    def markdown(self) -> str:
        heads = [self.title, *(f"{column}, {self.unit}" for column in self.columns)]
        heads.append("times as fast" if self.times_as_fast else "ratio")
        if self.ceiling():
            heads.append(f"at least {self.times_as_fast:g}" if self.times_as_fast else f"at most {self.at_most:g}")
        lines = [heads, ["---"] * len(heads)]
        for row in self.rows:
            other = row.other if isinstance(row.other, list) else [row.other]
            # Three digits would hide the difference between 1.03 and 1.034.
            ratio = summary(self.shown(row), digits=4 if 1 <= median(row.ratios()) < 1.1 else 3)
            lines.append([row.name, summary(row.own, UNITS[self.unit]), summary(other, UNITS[self.unit]), ratio])
            if self.ceiling():
                lines[-1].append("holds" if self.holds(row) else "**missed**")
        widths = [max(map(len, column)) for column in zip(*lines)]
        return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def verdict(tables: list[Table]) -> str | None:
    """For `sys.exit`."""
    missed = [f"  {table.title}: {row.name}" for table in tables for row in table.rows if not table.holds(row)]
    return "\n".join(["These miss their bars:", *missed]) if missed else None

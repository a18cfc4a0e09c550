"""How the time and the memory from a lambda to CUDA source grow with a kernel's size, and a copy with its gaps."""

from pathlib import Path

from host_costs import HostCosts
from report import Row, Table, alternate

# The bodies in work/growing.hpp, and their names in a table.
BODIES = {
    "stores": "stores",
    "terms": "terms of one sum",
    "reuses": "reuses of one value",
    "locals": "live locals",
    "branches": "branches",
    "loops": "loops",
    "exchanges": "shuffles and barriers",
}
SIZES = (10_000, 1000)
WIDTHS = (100_000, 2)
# Those that the default schedule takes.
SCHEDULED = {"taps": "updates in one block", "nests": "nests", "stages": "stages of one chain"}
SCHEDULED_SIZES = (1000, 100)
SCHEDULED_MOST = 15
ROUNDS = 7
MOST = 20  # Ten is linear, and a hundred quadratic. Caches, and vectors that double, add some.


def measure(program: Path) -> list[Table]:
    times, peaks, scheduled = [], [], []
    with HostCosts(program) as tirpp:
        for body, name in BODIES.items():
            peaks.append(Row(name, *(tirpp.numbers("grow", body, size)[1:] for size in SIZES)))
            times.append(
                Row(name, *alternate(ROUNDS, *(tirpp.timer("grow", body, size) for size in SIZES), warm_up=False))
            )
        copies = [Row("read and written", *(tirpp.numbers("column", width) for width in WIDTHS))]
        for body, name in SCHEDULED.items():
            timers = (tirpp.timer("grow", body, size) for size in SCHEDULED_SIZES)
            scheduled.append(Row(name, *alternate(ROUNDS, *timers, warm_up=False)))
    widths = tuple(f"{width:,} columns" for width in WIDTHS)
    scheduled_columns = tuple(f"{size:,}" for size in SCHEDULED_SIZES)
    columns = tuple(f"{size:,}" for size in SIZES)
    return [
        Table("the time for", columns, "ms", times, at_most=MOST, charted=False),
        Table("the heap's peak for", columns, "MB", peaks, at_most=MOST, charted=False),
        Table("the heap's peak for one column", widths, "MB", copies, at_most=1.1, charted=False),
        Table("the default schedule for", scheduled_columns, "ms", scheduled, at_most=SCHEDULED_MOST, charted=False),
    ]

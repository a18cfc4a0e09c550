"""Timing calls on the GPU, in turn."""

from collections.abc import Callable
from functools import cache
from statistics import median

import torch

from report import alternate

Call = Callable[[], object]

TURN_SECONDS = 5e-3
MOST_CALLS_IN_A_TURN = 10
# The GPU first idles for so many cycles for each call of a turn, while the host queues them. If the host is late for
# one, the turn is taken again with the next number.
HEAD_STARTS = (200_000, 1_000_000, 5_000_000)


@cache
def ballast() -> torch.Tensor:
    """Reading this clears the L2 cache. Writing it would leave dirty lines for the next kernel to write back."""
    size = torch.cuda.get_device_properties(0).L2_cache_size
    return torch.empty((size,), dtype=torch.float32, device="cuda").zero_()


class Timer:
    """Calling it takes a turn, and gives the median seconds on the GPU of that turn's calls, each from a cold L2."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.count = 1
        self.includes_host = False
        self.count = min(max(int(TURN_SECONDS / self()), 1), MOST_CALLS_IN_A_TURN)

    def __call__(self) -> float:
        for cycles in HEAD_STARTS:
            events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(self.count)]
            late = False
            torch.cuda._sleep(cycles * self.count)
            for start, stop in events:
                ballast().sum()
                start.record()
                self.call()
                stop.record()
                late |= start.query()
            torch.cuda.synchronize()
            if not late:
                break
        self.includes_host |= late
        return median(start.elapsed_time(stop) for start, stop in events) / 1e3


def seconds(calls: dict[str, Call], rounds: int) -> tuple[dict[str, list[float]], list[str]]:
    """Each side's time in each round, and the sides for which the GPU had to wait on the host."""
    timers = {side: Timer(call) for side, call in calls.items()}
    samples = alternate(rounds, *timers.values(), warm_up=False)
    return dict(zip(timers, samples, strict=True)), [side for side, timer in timers.items() if timer.includes_host]

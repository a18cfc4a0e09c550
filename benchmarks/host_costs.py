"""Asks the program of host_costs.cpp to do tirpp's side of the work."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path


class HostCosts:
    """A process that lasts for a `with` statement. Its cache is off, unless `environment` says otherwise."""

    def __init__(self, program: Path, **environment: object):
        settings = {"TIRPP_CACHE_SIZE": "0"} | {name: str(value) for name, value in environment.items()}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True, env=os.environ | settings)

    def __enter__(self) -> "HostCosts":
        return self

    def __exit__(self, *_error: object) -> None:
        self.process.communicate()

    def text(self, *request: object) -> str:
        print(*request, file=self.process.stdin, flush=True)
        answer = []
        while (character := self.process.stdout.read(1)) != "\0":
            if not character:
                raise RuntimeError(f"host_costs failed at {request}")
            answer.append(character)
        return "".join(answer)

    def numbers(self, *request: object) -> list[float]:
        return [float(word) for word in self.text(*request).split()]

    def timer(self, *request: object) -> Callable[[], float]:
        """A run for `alternate`."""
        return lambda: self.numbers(*request)[0]

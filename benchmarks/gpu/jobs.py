"""Runs jobs side by side within one budget of time, so that a crash or a hang loses only its own job."""

import json
import os
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

# JSON. A "fault" in it fails the job, and keeps the rest.
Answer = dict[str, Any]

SKIP_STATUS = 77
POLL_SECONDS = 0.02
LOGGED_CHARACTERS = 8000  # Of each end of a job's output.


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    HUNG = "hung"
    NO_TIME = "out of time"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Job:
    """Either a command, or a request to a worker."""

    part: str
    name: str
    limit: float  # In seconds.
    command: Sequence[str | Path] = ()
    request: Answer | None = None
    # Makes the answer from the command's output, or raises ValueError.
    read: Callable[[str], Answer] = lambda _output: {}
    # Why it cannot run here.
    obstacle: str = ""


@dataclass(frozen=True)
class Outcome:
    part: str
    name: str
    verdict: Verdict
    cause: str = ""
    seconds: float = 0
    answer: Answer = field(default_factory=dict)


class Stopped(Exception):
    """A job's verdict and its cause."""


class Process:
    """A program and all that it starts. A worker greets with a line of JSON, and answers each line with another."""

    def __init__(self, command: Sequence[str | Path], is_worker: bool) -> None:
        self.log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.logged = 0
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE if is_worker else subprocess.DEVNULL,
            stdout=subprocess.PIPE if is_worker else self.log,
            stderr=self.log,
            bufsize=0,
            process_group=0,
        )

    def new_output(self) -> str:
        data = os.pread(self.log.fileno(), os.fstat(self.log.fileno()).st_size - self.logged, self.logged)
        self.logged += len(data)
        return data.decode(errors="replace")

    def wait(self, watch: Callable[[], None]) -> int:
        while self.child.poll() is None:
            watch()
            time.sleep(POLL_SECONDS)
        return self.child.returncode

    def send(self, request: Answer) -> None:
        assert self.child.stdin
        with suppress(BrokenPipeError):  # `receive` says how it ended.
            self.child.stdin.write(json.dumps(request).encode() + b"\n")

    def receive(self, watch: Callable[[], None]) -> Answer:
        assert self.child.stdout
        line = b""
        while not line.endswith(b"\n"):
            watch()
            if select.select([self.child.stdout], [], [], POLL_SECONDS)[0]:
                if not (piece := self.child.stdout.read(1 << 16)):
                    raise Stopped(Verdict.FAILED, ending(self.wait(watch)))
                line += piece
        return json.loads(line)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        # The driver takes a while to end a kernel that hangs, and may never.
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(5)
        for file in filter(None, (self.child.stdin, self.child.stdout, self.log)):
            file.close()


def ending(status: int) -> str:
    return f"status {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}"


def telling_line(output: str) -> str:
    """The first failure that doctest or compute-sanitizer reports, or else the last line."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    failures = [line for line in lines if "ERROR: " in line or line.startswith(("========= Invalid", "========= Err"))]
    return failures[0] if failures else lines[-1] if lines else "it printed nothing"


class Runner:
    """Each outcome goes to `results.jsonl` as it comes, and each job's output to `log.txt`.

    Workers are slow to start, so one takes request after request. It is replaced once it has crashed or hung.
    """

    def __init__(self, folder: Path, budget: float, worker: Sequence[str | Path], start_limit: float, label: str = ""):
        self.started = time.monotonic()
        self.deadline = self.started + budget
        self.worker, self.start_limit, self.label = worker, start_limit, label
        self.greeting: Answer = {}
        self.outcomes: list[Outcome] = []
        self.idle: list[Process] = []
        self.lock = threading.Lock()
        self.results, self.log = folder / "results.jsonl", folder / "log.txt"
        self.results.write_text("")
        self.log.write_text("")

    def interrupt(self) -> None:
        """Spends the budget, so that all that is left is out of time. A signal's handler may call it."""
        self.deadline = self.started

    def run(self, jobs: Sequence[Job], width: int = 1, share: float = 1) -> list[Outcome]:
        """Starts `jobs` in order, `width` at a time, and stops them after that `share` of the time that is left."""
        self.dismiss_workers(keep=width if any(job.request for job in jobs) or not jobs else 0)
        end = time.monotonic() + share * (self.deadline - time.monotonic())
        with ThreadPoolExecutor(width) as pool:
            return list(pool.map(lambda job: self.attempt(job, end), jobs))

    def dismiss_workers(self, keep: int = 0) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Process.kill, self.idle[keep:]))
        del self.idle[keep:]

    def watch(self, limit: float, end: float) -> Callable[[], None]:
        """A function that raises `Stopped` once `limit` seconds have passed, or the time is over."""
        start = time.monotonic()

        def check() -> None:
            if time.monotonic() >= start + limit:
                raise Stopped(Verdict.HUNG, f"no end after {limit:g} s")
            if time.monotonic() >= min(end, self.deadline):
                raise Stopped(Verdict.NO_TIME, f"stopped after {time.monotonic() - start:.0f} s")

        return check

    def attempt(self, job: Job, end: float) -> Outcome:
        start = time.monotonic()
        if job.obstacle:
            return self.record(Outcome(job.part, job.name, Verdict.SKIPPED, job.obstacle))
        if start >= min(end, self.deadline):
            return self.record(Outcome(job.part, job.name, Verdict.NO_TIME))
        with self.lock:
            process = self.idle.pop() if job.request and self.idle else None
        answer: Answer = {}
        output, reusable = "", False
        try:
            if job.request:
                if not process:
                    process = Process(self.worker, is_worker=True)
                    self.greeting = process.receive(self.watch(self.start_limit, end))
                process.send(job.request)
                answer, reusable = process.receive(self.watch(job.limit, end)), True
                output = process.new_output()
            else:
                process = Process(job.command, is_worker=False)
                if (status := process.wait(self.watch(job.limit, end))) not in (0, SKIP_STATUS):
                    raise Stopped(Verdict.FAILED, ending(status))
                answer = job.read(output := process.new_output())
                if status and "skipped" not in answer:
                    raise ValueError(ending(status))
            fault, skip = answer.pop("fault", ""), answer.pop("skipped", "")
            verdict = Verdict.FAILED if fault else Verdict.SKIPPED if skip else Verdict.PASSED
            cause = fault or skip
        except Stopped as stopped:
            output = process.new_output() if process else ""
            verdict, cause = stopped.args[0], f"{stopped.args[1]}: {telling_line(output)}"
        except (OSError, ValueError) as error:
            verdict, cause = Verdict.FAILED, str(error)
        if process and reusable:
            self.idle.append(process)
        elif process:
            process.kill()
        seconds = round(time.monotonic() - start, 2)
        return self.record(Outcome(job.part, job.name, verdict, cause, seconds, answer), output)

    def record(self, outcome: Outcome, output: str = "") -> Outcome:
        line = f"{time.monotonic() - self.started:4.0f} s  {outcome.part}, {outcome.name}: {outcome.verdict}"
        if len(output) > 2 * LOGGED_CHARACTERS:
            output = f"{output[:LOGGED_CHARACTERS]}\n[...]\n{output[-LOGGED_CHARACTERS:]}"
        with self.lock, self.results.open("a") as results, self.log.open("a", encoding="utf-8") as log:
            self.outcomes.append(outcome)
            print(json.dumps(asdict(outcome) | ({"label": self.label} if self.label else {})), file=results)
            print(f"=== {line} {outcome.cause}\n{output}", file=log)
            if outcome.seconds:
                print(line, flush=True)
        return outcome

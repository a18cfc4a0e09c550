"""How `./dev gpu` meets crashes, hangs and the end of its time, and what its table then says. None needs a GPU."""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path

from cases import all_cases
from jobs import Job, Outcome, Runner, Verdict
from main import read_launches, read_test
from summary import Summary

AMPLE = 120
WORKER = """
import json, os, sys, time
print(json.dumps({"device": "none"}), flush=True)
for request in map(json.loads, sys.stdin):
    print("running", request["do"], file=sys.stderr, flush=True)
    if request["do"] == "crash":
        os.kill(os.getpid(), 9)
    if request["do"] == "hang":
        time.sleep(600)
    print(json.dumps({"pid": os.getpid(), "fault": "it is wrong" * (request["do"] == "err")}), flush=True)
"""


def shell(script, limit=AMPLE, **options):
    return Job("tests", script, limit, ["sh", "-c", script], **options)


def verdicts(outcomes):
    return [outcome.verdict for outcome in outcomes]


class Running(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        os.environ["FOLDER"] = str(self.folder)
        self.runner = Runner(self.folder, 1000, [sys.executable, "-c", WORKER], AMPLE)
        self.addCleanup(self.runner.dismiss_workers)

    def test_a_command_that_goes_wrong_loses_only_itself(self):
        jobs = [
            shell("echo why; exit 3"),
            shell("sleep 600", 0.1),
            Job("tests", "missing", AMPLE, [self.folder / "nothing"]),
            shell("echo '[doctest] test cases: 0 | 0 passed'", read=read_test),
            shell("false", obstacle="no tool"),
            shell("echo '[doctest] test cases: 1 | 1 passed'", read=read_test),
            shell("echo 'a.cpp:1: SKIPPED IN PART: \"a: b\": it needs two GPUs'; exit 77", read=read_test),
            shell("exit 77"),
        ]
        outcomes = self.runner.run(jobs)
        self.assertEqual(verdicts(outcomes[:6]), ["failed", "hung", "failed", "failed", "skipped", "passed"])
        self.assertEqual(verdicts(outcomes[6:]), ["skipped", "failed"])
        self.assertEqual(outcomes[6].cause, "it needs two GPUs")
        self.assertEqual(outcomes[0].cause, "status 3: why")

    def test_what_a_job_started_ends_with_it(self):
        os.mkfifo(self.folder / "pipe")
        with os.fdopen(os.open(self.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            self.runner.run([shell('exec >"$FOLDER/pipe"; sleep 600 & echo started')])
            os.set_blocking(pipe.fileno(), True)
            self.assertEqual(pipe.read(), b"started\n")  # The end comes only once no writer is left.

    def test_a_worker_lasts_until_it_crashes_or_hangs(self):
        actions = ["work", "err", "crash", "work", "hang", "work"]
        jobs = [Job("timings", do, 0.1 if do == "hang" else AMPLE, request={"do": do}) for do in actions]
        outcomes = self.runner.run(jobs)
        self.assertEqual(verdicts(outcomes), ["passed", "failed", "failed", "passed", "hung", "passed"])
        self.assertEqual(outcomes[2].cause, "Killed: running crash")
        first, second, third, fourth = (outcome.answer["pid"] for outcome in outcomes if outcome.answer)
        self.assertEqual((first, len({second, third, fourth})), (second, 3))

    def test_jobs_run_side_by_side(self):
        os.mkfifo(self.folder / "pipe")
        outcomes = self.runner.run([shell('echo >"$FOLDER/pipe"'), shell('cat "$FOLDER/pipe"')], width=2)
        self.assertEqual(verdicts(outcomes), ["passed", "passed"])

    def test_a_figure_is_in_its_file_before_the_next_job_starts(self):
        launches = shell("echo 'bare cuLaunchKernel:2e-06 3e-06 '", read=read_launches)
        _, reader = self.runner.run([launches, shell('cat "$FOLDER/results.jsonl"', read=json.loads)])
        self.assertEqual(reader.answer["answer"], {"seconds": {"bare cuLaunchKernel": [2e-6, 3e-6]}})

    def test_a_stage_keeps_to_its_share_and_an_interrupt_spends_the_budget(self):
        outcomes = self.runner.run([shell("sleep 600"), shell("true")], share=1e-4)
        outcomes += self.runner.run([shell("true")])
        self.runner.interrupt()
        outcomes += self.runner.run([shell("true")])
        self.assertEqual(verdicts(outcomes), ["out of time", "out of time", "passed", "out of time"])


class ClosingTable(unittest.TestCase):
    cube = all_cases()[0]

    def summary(self, speeds, verdict=Verdict.PASSED, rehearsal=False):
        answer = {"speeds": speeds} if speeds else {}
        return Summary([self.cube], [Outcome("timings", self.cube.name, verdict, answer=answer)], rehearsal)

    def test_a_bar_holds_only_for_a_right_kernel_that_meets_its_peers_fastest_side(self):
        fast = {"tirpp": [8e14, 4e14, 9e14], "cuBLAS": [7e14, 2e14, 9e14]}
        for summary, line, passed in [
            (self.summary(fast), r"800 +1\.143>1 +holds", True),
            (self.summary(fast | {"cuBLAS tuned": [10e14, 5e14, 9e14]}), r"0\.800<1 +MISSED", False),
            (self.summary(fast, Verdict.FAILED), r"1\.143>1 +WRONG", False),
            (self.summary({"tirpp": [8e14]}), "no peer", False),
            (self.summary({}, Verdict.NO_TIME), "out of time", False),
            (self.summary(fast, rehearsal=True), "meaningless", True),
        ]:
            self.assertRegex(summary.text(), f"{self.cube.name} .*{line}\n")
            self.assertEqual(summary.passed(), passed, line)

    def test_it_is_short_however_much_goes_wrong(self):
        long = "long " * 100
        outcomes = []
        for case in all_cases():
            speeds = {"tirpp": [1.234e12]} | {peer: [2e12] for peer in ["Triton", "tiles", *case.bars]}
            answer = {"speeds": speeds, "remarks": {case.name: long}}
            outcomes.append(Outcome("timings", case.name, Verdict.PASSED, answer=answer))
            outcomes += [Outcome(part, long, Verdict.FAILED, long) for part in ("short tests", "warm-up", "tests")]
            outcomes += [Outcome(part, long, Verdict.NO_TIME) for part in ("sweeps", "tests", "memcheck", "racecheck")]
        text = Summary(all_cases(), outcomes, rehearsal=False).text()
        self.assertLess(len(text), 11_000)
        self.assertTrue(all(case.name in text for case in all_cases()))


if __name__ == "__main__":
    unittest.main()

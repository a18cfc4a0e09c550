"""Warms up, checks or times one case for each line of its input. An error ends it, since the context may be lost."""

import json
import math
import os
import sys
import traceback
from functools import partial
from pathlib import Path

import torch
import triton

import native
import timing
from cases import Case
from jobs import Answer
from problems import Problem, excess, is_hopper, problem_of

ROUNDS = 10


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def runnable(sides: dict[str, timing.Call], remarks: dict[str, str]) -> dict[str, timing.Call]:
    """Runs each side once, which compiles it. One that is refused is left out, unless it is tirpp's own choice."""
    for side, call in sides.items():
        print(f"running {side}", flush=True)  # After a hang, this names the side.
        try:
            call()
        except Exception as error:
            if side == "tirpp":
                raise
            print(error)
            remarks[side] = f"could not run: {first_line(error)}"
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise RuntimeError(f"{side} faulted: {first_line(error)}") from error
    return {side: call for side, call in sides.items() if side not in remarks}


def check(problem: Problem, sides: dict[str, timing.Call]) -> dict[str, float]:
    """Each side's largest error as a share of its bound. It ends with normal data in the inputs."""
    worst = dict.fromkeys(sides, 0.0)
    for sharp in (True, False):
        problem.draw(sharp)
        expected = problem.expected(sharp)
        for side, call in sides.items():
            problem.out.fill_(math.nan)
            result = call()
            torch.cuda.synchronize()
            share = excess(result if isinstance(result, torch.Tensor) else problem.out, expected)
            print(f"{side}, on {'sharp' if sharp else 'normal'} data: {share:.3g} of the bound", flush=True)
            worst[side] = max(worst[side], share)
    return worst


def answer(case: Case, action: str, sweep: bool, rounds: int) -> Answer:
    problem = problem_of(case)
    problem.draw(sharp=False)
    sides: dict[str, timing.Call] = {"tirpp": problem.ours}
    if sweep:
        names = native.tiles(case.kernel, is_hopper())
        sides |= {f"tiles {name}": partial(problem.ours, index) for index, name in enumerate(names)}
    elif action != "check":
        sides |= problem.peers()
    remarks: dict[str, str] = {}
    sides = runnable(sides, remarks)
    if action == "warm":
        return {}
    # A side that is wrong is timed all the same, since a second run may be hard to get.
    shares = check(problem, sides)
    wrong = {side: f"is wrong: by {share:.3g} times the bound" for side, share in shares.items() if not share <= 1}
    fault = "; ".join(f"{side} {wrong[side]}" for side in wrong if sweep or side == "tirpp")
    remarks |= {side: wrong[side] for side in wrong if not sweep and side != "tirpp"}
    result: Answer = {"fault": fault, "error_over_bound": shares, "remarks": remarks}
    if action == "time":
        print("timing", flush=True)
        all_sides = {side: (call, problem.work) for side, call in sides.items()} | problem.yardsticks()
        seconds, late = timing.seconds({side: call for side, (call, _) in all_sides.items()}, rounds)
        remarks |= {side: "kept the GPU waiting: the host's time is in its own" for side in late if side not in remarks}
        result["speeds"] = {side: [all_sides[side][1] / each for each in seconds[side]] for side in seconds}
    return result


def serve(rounds: int = ROUNDS) -> None:
    # Libraries print too, so the answers get a file of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        conditions = {
            "device": torch.cuda.get_device_properties(0).name,
            "torch": f"PyTorch {torch.__version__}",
            "triton": f"Triton {triton.__version__}",
            "nvrtc": Path(os.environ.get("TIRPP_NVRTC", "the toolkit's NVRTC")).name,
        }
        print(json.dumps(conditions), file=answers, flush=True)
        for request in map(json.loads, sys.stdin):
            result = answer(Case(**request["case"]), request["action"], request["sweep"], rounds)
            torch.cuda.empty_cache()
            sys.stdout.flush()
            print(json.dumps(result), file=answers, flush=True)
    except Exception as error:
        sys.stdout.flush()
        traceback.print_exc()
        print(first_line(error), flush=True)
        os._exit(1)  # Destructors would call on the lost context.


if __name__ == "__main__":
    serve()

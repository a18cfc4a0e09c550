"""Reads a cubin's SASS, and counts the instructions that one warp runs on a kernel's hot path.

A loop is a backward branch to a block that dominates it. The main one is, of those with no working loop inside, the one
with the most tensor instructions, then MUFU, then memory accesses; polling an mbarrier is no work. A kernel with no
such loop is counted from its start to its end. Either way the count is of the shortest path that has the most tensor
instructions and then cp.async, or else bytes of global memory: what runs when masks, edges, retries, rescaling and slow
divisions are skipped.
"""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

CLASSES = {
    "tensor": r"[HIQ]GMMA|[HI]MMA",
    "mufu": r"MUFU",
    "convert": r"F2F|F2FP|I2F|I2FP|F2I",
    "float": r"FFMA|FMUL|FADD|HADD2|HMUL2|HFMA2",
    "compare": r"FMNMX|HMNMX2|FSEL|FSETP|FSET|FCHK",
    "global": r"LDG|STG|LDGSTS|RED|REDG|ATOMG|UTMALDG|UTMASTG|UBLKCP",
    "shared": r"LDS|STS|LDSM|STSM",
    "local": r"LDL|STL",
    "shuffle": r"SHFL|VOTE",
    "sync": r"BAR|SYNCS|WARPGROUP|WARPSYNC|DEPBAR|LDGDEPBAR|FENCE|MEMBAR|UCGABAR_\w+|CCTL|ERRBAR|CGAERRBAR",
    "branch": r"BRA|BRX|BSSY|BSYNC|EXIT|CALL|RET|BREAK",
    "uniform": r"U[A-Z0-9]+|R2UR|S2UR|VOTEU",
    "integer": r".*",
}
INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(@!?U?P\w+\s+)?([A-Z]\w*)(\S*)\s*(.*?)\s*;")
COSTS = {"CALL": 100, "LDGSTS": -100}
Edges = list[list[int]]


@dataclass
class Instruction:
    opcode: str
    kind: str
    is_conditional: bool
    target: str | None
    size: int
    """In bytes, if it accesses memory."""


@dataclass
class Kernel:
    registers: int
    has_loop: bool
    hot_path: Counter[str]
    """The instructions of each class."""
    local_accesses: int
    uses_wgmma: bool
    guarded_accesses: int
    """The hot path's loads and stores of global memory, other than by TMA, that have a predicate."""
    choices: int
    """Its selects and its comparisons of integers. A mask takes one for each value."""


def parse(match: re.Match[str]) -> Instruction:
    guard, opcode, suffixes, operands = match.groups()
    kind = next(name for name, pattern in CLASSES.items() if re.fullmatch(pattern, opcode))
    target = re.search(r"`\(([.\w$]+)\)", operands) if opcode == "BRA" else None
    is_conditional = bool(guard or re.match(r"!?U?P\d|~?UR", operands))
    bits = re.search(r"\.[US]?(8|16|64|128)\b", suffixes) if kind == "global" else None
    return Instruction(opcode, kind, is_conditional, target[1] if target else None, int(bits[1]) // 8 if bits else 4)


def successors(code: list[Instruction], labels: dict[str, int]) -> Edges:
    after = []
    for i, each in enumerate(code):
        goes_on = (each.opcode not in ("BRA", "EXIT", "RET") or each.is_conditional) and i + 1 < len(code)
        after.append([i + 1] * goes_on + ([labels[each.target]] if each.target else []))
    return after


def reach(start: int, edges: Edges, stop: int | None = None) -> set[int]:
    seen, todo = {start}, [start]
    while todo:
        at = todo.pop()
        new = set(edges[at]) - seen if at != stop else set()
        seen |= new
        todo += new
    return seen


def loops_of(after: Edges) -> dict[int, set[int]]:
    """Each loop's body, by its head."""
    live = reach(0, after)
    before: Edges = [[] for _ in after]
    for i in live:
        for j in after[i]:
            before[j].append(i)
    loops: dict[int, set[int]] = {}
    for tail in live:
        for head in after[tail]:
            if head <= tail and (tail == head or tail not in reach(0, after, stop=head)):
                loops.setdefault(head, {head}).update(reach(tail, before, stop=head))
    return loops


def best_path(code: list[Instruction], after: Edges, start: int, inside: set[int], ends: Iterable[int]) -> list[int]:
    wanted = "tensor" if any(code[i].kind == "tensor" for i in inside) else "global"
    best = {start: (0, [start])}
    todo = {start}
    while todo:
        at = min(todo)
        todo.remove(at)
        cost, path = best[at]
        for other in after[at]:
            if other not in inside or other == start or (other <= at and other in path):
                continue
            each = code[other]
            new = cost + (-10_000 * each.size if each.kind == wanted else COSTS.get(each.opcode, 1))
            if other not in best or new < best[other][0]:
                best[other] = (new, [*path, other])
                todo.add(other)
    return min(best[end] for end in ends if end in best)[1]


def analyse(registers: int, code: list[Instruction], labels: dict[str, int]) -> Kernel:
    after = successors(code, labels)
    live = reach(0, after)

    def classes(indices: Iterable[int]) -> Counter[str]:
        return Counter(code[i].kind for i in indices if code[i].opcode != "NOP")

    def work(body: set[int]) -> tuple[int, int, int]:
        counts = classes(body)
        return counts["tensor"], counts["mufu"], counts["global"] + counts["shared"]

    working = {head: body for head, body in loops_of(after).items() if any(work(body))}
    inner = [head for head, body in working.items() if not any(other < body for other in working.values())]
    if inner:
        head = max(inner, key=lambda each: work(working[each]))
        path = best_path(code, after, head, working[head], (i for i in working[head] if head in after[i]))
    else:
        path = best_path(code, after, 0, live, (i for i in live if code[i].opcode == "EXIT"))
    uses_wgmma = any(code[i].opcode.endswith("GMMA") for i in path)
    guarded = sum(code[i].opcode in ("LDG", "STG", "LDGSTS") and code[i].is_conditional for i in path)
    choices = sum(code[i].opcode in ("SEL", "FSEL", "ISETP") for i in path)
    return Kernel(registers, bool(inner), classes(path), classes(live)["local"], uses_wgmma, guarded, choices)


def read(nvdisasm: Path, cubin: Path) -> dict[str, Kernel]:
    """The kernels of a cubin, by name."""
    text = subprocess.run([nvdisasm, cubin], capture_output=True, text=True, check=True).stdout
    registers = dict(re.findall(r"EIATTR_REGCOUNT.*?index@\((\w+)\).*?\.word\s+(0x\w+)", text, re.DOTALL))
    kernels = {}
    for section in re.split(r"\n\s*\.section\s+", text):
        if not (name := re.match(r"\.text\.(\w+)", section)):
            continue
        code: list[Instruction] = []
        labels = {}
        for line in section.splitlines():
            if label := re.match(r"\s*([.\w$]+):", line):
                labels[label[1]] = len(code)
            elif found := INSTRUCTION.search(line):
                code.append(parse(found))
        kernels[name[1]] = analyse(int(registers[name[1]], 16), code, labels)
    return kernels

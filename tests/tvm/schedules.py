"""TVM takes each inlining step that tirpp was given. Verdicts and trees agree, except as `DIFFERENCES` lists."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tvm
import tvm_ffi
from tvm.ir import Range, TensorRegion
from tvm.s_tir import SBlock, SBlockRealize, Schedule, ScheduleError
from tvm.tirx import PrimFunc

from cases import Check, is_refused, parse, require, run


@dataclass(frozen=True)
class Step:
    file: Path  # `PROGRAM.PRIMITIVE.step`, which holds the block's name

    @property
    def program(self) -> Path:
        return self.file.with_suffix("").with_suffix(".py")

    @property
    def is_accepted(self) -> bool:
        return self.file.with_suffix(".py").exists()

    def ours(self) -> PrimFunc:
        require(self.is_accepted, "tirpp refuses it")
        return parse(self.file.with_suffix(".py"))

    def theirs(self) -> PrimFunc:
        schedule = Schedule(parse(self.program), error_render_level="fast")
        block = schedule.get_sblock(self.file.read_text(encoding="utf-8"))
        getattr(schedule, self.file.stem.partition(".")[2])(block)
        return schedule.mod["main"]

    def keeps_the_result(self, function: PrimFunc) -> None:
        run(function, self.program.with_suffix(".json"))


def raises(action: Callable[[], object], kind: type[Exception], text: str = "") -> None:
    try:
        action()
    except kind as error:
        require(text in str(error), f"it failed for another reason: {error}")
    else:
        raise AssertionError("TVM accepts it")


def simplified(function: PrimFunc) -> PrimFunc:
    return tvm.s_tir.transform.StmtSimplify()(tvm.IRModule({"main": function}))["main"]


def reading_all(function: PrimFunc) -> PrimFunc:
    """`function`, with each read region grown to its whole buffer."""

    def widen(block: SBlock) -> SBlock:
        reads = [
            TensorRegion(read.source, [Range(0, side) for side in read.source.shape], read.ty) for read in block.reads
        ]
        rest = block.init, block.alloc_buffers, block.match_buffers, block.annotations
        return SBlock(block.iter_vars, reads, block.writes, block.name_hint, block.body, *rest)

    return tvm_ffi.structural_map(function, (SBlock, widen))


def unguarded(function: PrimFunc) -> PrimFunc:
    def drop_predicate(realize: SBlockRealize) -> SBlockRealize:
        return SBlockRealize(realize.iter_values, True, realize.block)

    return tvm_ffi.structural_map(function, (SBlockRealize, drop_predicate))


def same_tree(step: Step) -> None:
    tvm.ir.assert_structural_equal(step.ours(), step.theirs())


def both_refuse(step: Step, kind: type[Exception] = ScheduleError) -> None:
    require(not step.is_accepted, "tirpp accepts it")
    raises(step.theirs, kind)


def different_trees(step: Step) -> tuple[PrimFunc, PrimFunc]:
    """Ours, and TVM's, which keeps the result too."""
    ours, theirs = step.ours(), step.theirs()
    require(not tvm_ffi.structural_equal(ours, theirs), "the trees are the same as they stand")
    step.keeps_the_result(theirs)
    return ours, theirs


def same_once_simplified(step: Step) -> None:
    ours, theirs = different_trees(step)
    tvm.ir.assert_structural_equal(simplified(ours), simplified(theirs))


def same_but_for_predicate(step: Step) -> None:
    ours, theirs = different_trees(step)
    tvm.ir.assert_structural_equal(simplified(ours), simplified(unguarded(theirs)))


def same_but_for_reads(step: Step) -> None:
    ours, theirs = different_trees(step)
    tvm.ir.assert_structural_equal(ours, reading_all(theirs))


def tvm_is_wrong(step: Step) -> None:
    step.keeps_the_result(parse(step.program))
    theirs = step.theirs()
    is_refused(partial(step.keeps_the_result, theirs), "TVM has")


def tvm_leaves_a_reader(step: Step) -> None:
    require(not step.is_accepted, "tirpp accepts it")
    step.keeps_the_result(parse(step.program))
    theirs = step.theirs()
    raises(partial(step.keeps_the_result, theirs), tvm.error.InternalError, "is used before its definition")


def only_tirpp_accepts(step: Step) -> None:
    step.ours()
    raises(step.theirs, ScheduleError)


def only_tvm_accepts(step: Step) -> None:
    require(not step.is_accepted, "tirpp accepts it")
    step.theirs()


@dataclass(frozen=True)
class Difference:
    claim: str
    check: Callable[[Step], object]
    forward: str = ""  # The programs in which `compute_inline` differs so
    reverse: str = ""

    def steps(self) -> Iterator[str]:
        yield from (f"{name}.compute_inline" for name in self.forward.split())
        yield from (f"{name}.reverse_compute_inline" for name in self.reverse.split())


DIFFERENCES = (
    Difference(
        "the same tree after TVM's simplifier",
        same_once_simplified,
        forward="broadcast stored_flipped",
        reverse="flipped shifted window reshaped stored_flipped tiled_writer symbolic_part",
    ),
    Difference(
        "the same tree, but TVM adds a predicate that is always true",
        same_but_for_predicate,
        reverse="symbolic_flipped symbolic_reshaped symbolic_stored_flat",
    ),
    Difference("the same result from other arithmetic", different_trees, "symbolic_cube", "symbolic_cube"),
    Difference(
        "the same tree, but tirpp reads the whole buffer",
        same_but_for_reads,
        forward="gathering_consumer gathering_producer second_input",
        reverse="gathering_producer second_input",
    ),
    Difference(
        "TVM changes the result",
        tvm_is_wrong,
        reverse="short_loop one_row colliding_consumer init_without_reduction symbolic_padded branch_too_narrow",
    ),
    Difference("TVM drops a buffer that is still read", tvm_leaves_a_reader, reverse="two_readers"),
    Difference(
        "only tirpp accepts",
        only_tirpp_accepts,
        forward="padded stored_skewed output_read_between",
        reverse="guarded_consumer ragged_consumer stored_skewed input_overwritten binding_consumer",
    ),
    Difference("only TVM accepts", only_tvm_accepts, forward="barrier vast", reverse="barrier"),
    Difference(
        "both refuse, TVM with an internal error",
        partial(both_refuse, kind=tvm.error.InternalError),
        reverse="strided broadcast stored_overlapping",
    ),
)


def ours_is_right(step: Step) -> None:
    step.keeps_the_result(step.ours())


def checks(folder: Path) -> Iterator[Check]:
    listed = {name: difference for difference in DIFFERENCES for name in difference.steps()}
    for name in sorted({*listed, *(file.stem for file in folder.glob("*.step"))}):
        step = Step(folder / f"{name}.step")
        if name in listed:
            yield Check(listed[name].claim, name, partial(listed[name].check, step))
        elif step.is_accepted:
            yield Check("the same tree", name, partial(same_tree, step))
        else:
            yield Check("both refuse", name, partial(both_refuse, step))
        if step.is_accepted:
            yield Check("tirpp's tree keeps the result", name, partial(ours_is_right, step))

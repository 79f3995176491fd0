"""Run-time branches and loops, as `scf` ops that carry structured values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import language as tl
from ..errors import CompileError
from ..language._casts import promote
from ..language._emitter import current, i32_attribute
from ..language._tensor import handles, ir_types, known_integer, to_tensor
from .values import flatten, map_tensors, merge, rebuild

#: Emits one trip of a loop: takes the carried values, and returns the next ones.
Body = Callable[[Any], Any]


def to_condition(value: Any) -> tl.tensor:
    condition = to_tensor(value)
    if condition.numel != 1:
        raise CompileError(
            f"a condition must be a scalar, not {condition.type}; use tl.where to choose by element"
        )
    return tl.cast(condition.item(), tl.int1)


class Branches:
    """An `scf.if` in the making. Its results are whatever the two sides disagree on."""

    def __init__(self, condition: tl.tensor) -> None:
        self._condition = to_condition(condition)
        self._blocks = [current().add_block()[0] for _ in range(2)]
        self._merged: list[tuple[tl.tensor, tl.tensor, tl.tensor]] = []

    def run(self, *sides: Callable[[], Any]) -> list[Any]:
        outcomes = []
        for block, side in zip(self._blocks, sides, strict=True):
            with current().inside(block):
                outcomes.append(side())
        return outcomes

    def merge(self, then: Any, otherwise: Any) -> Any:
        """A stand-in for the result, which `finish` makes real."""

        def add_result(a: tl.tensor, b: tl.tensor) -> tl.tensor:
            stand_in = tl.tensor(-1, a.dtype, a.shape)
            self._merged.append((stand_in, a, b))
            return stand_in

        return merge(then, otherwise, add_result)

    def finish(self, value: Any) -> Any:
        emitter = current()
        for side, block in enumerate(self._blocks, start=1):
            with emitter.inside(block):
                emitter.create("scf.yield", handles([each[side] for each in self._merged]), [])
        stand_ins = [each[0] for each in self._merged]
        results = emitter.create(
            "scf.if", [self._condition._handle], ir_types(stand_ins), regions=self._blocks
        )
        for side in (1, 2):
            emitter.scale_flow.carry(results, handles([each[side] for each in self._merged]))
        real = dict(zip(map(id, stand_ins), rebuild(stand_ins, results), strict=True))
        return map_tensors(lambda leaf: real.get(id(leaf), leaf), value)


def _counter_type(bounds: list[tl.tensor]) -> tl.dtype:
    result = tl.int32
    for bound in bounds:
        if bound.shape or not bound.dtype.is_int():
            raise CompileError(f"the bounds of a loop must be scalar integers, not {bound.type}")
        result = promote(result, bound.dtype)
    return result


def _end_trip(arguments: list[int], following: Any) -> None:
    emitter, yielded = current(), handles(flatten(following))
    emitter.create("scf.yield", yielded, [])
    emitter.scale_flow.carry(arguments, yielded)


def emit_for(loop: tl.range, initial: Any, body: Callable[[tl.tensor, Any], Any]) -> Any:
    bounds = [to_tensor(each) for each in (loop.start, loop.end, loop.step)]
    visible = _counter_type(bounds)
    first, last = known_integer(bounds[0]), known_integer(bounds[1])
    # MLIR removes a loop if the distance between its constant bounds overflows.
    is_long = first is not None and last is not None and abs(last - first) >= 2**31
    counted = tl.int32 if visible == tl.int32 and not is_long else tl.int64
    start, end, step = (tl.cast(bound, counted) for bound in bounds)
    known_step = known_integer(step)
    if known_step == 0:
        raise CompileError("the step of a loop must not be zero")
    if known_step is None:
        tl.device_assert(step > 0, "a step that is known only at run time must be positive")
    descends = known_step is not None and known_step < 0
    limits = [end, start, -step] if descends else [start, end, step]

    emitter, carried = current(), flatten(initial)
    block, (counter, *arguments) = emitter.add_block([counted._ir, *ir_types(carried)])
    emitter.scale_flow.carry(arguments, handles(carried))
    with emitter.inside(block):
        index = tl.tensor(counter, counted, ())
        index = start - (index - end) if descends else index
        following = body(tl.cast(index, visible), rebuild(initial, arguments))
        _end_trip(arguments, following)
    hints = {"tile.num_stages": i32_attribute(int(loop.num_stages))} if loop.num_stages else {}
    operands = handles([*limits, *carried])
    results = emitter.create("scf.for", operands, ir_types(carried), hints, [block])
    emitter.scale_flow.carry(results, arguments)
    return rebuild(initial, results)


def emit_while(initial: Any, test: Body, body: Body) -> Any:
    emitter, carried = current(), flatten(initial)
    types = ir_types(carried)
    before, arguments = emitter.add_block(types)
    emitter.scale_flow.carry(arguments, handles(carried))
    with emitter.inside(before):
        condition = to_condition(test(rebuild(initial, arguments)))
        if known_integer(condition):
            raise CompileError("this loop never ends: its condition is always true")
        emitter.create("scf.condition", [condition._handle, *arguments], [])
    after, arguments = emitter.add_block(types)
    emitter.scale_flow.carry(arguments, handles(carried))
    with emitter.inside(after):
        _end_trip(arguments, body(rebuild(initial, arguments)))
    results = emitter.create("scf.while", handles(carried), types, regions=[before, after])
    emitter.scale_flow.carry(results, arguments)
    return rebuild(initial, results)

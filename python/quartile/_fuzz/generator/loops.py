"""Loops along an axis, and conditions for branches."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from .axes import Axis, Loop
from .draft import INT32_MAX, Block, Draft

_FORMS = {
    "range": 30,
    "counted": 10,
    "hinted": 5,
    "backward": 4,
    "wide": 2,
    "unrolled": 2,
    "while": 4,
    "loaded end": 3,
    "loaded start": 3,
    "causal": 3,
    "every other": 2,
    "once": 2,
    "maybe empty": 5,
    "empty": 2,
}


def _bounds(draft: Draft, form: str, axis: Axis) -> tuple[str, str, int]:
    """The first offset, the end and the step of a loop that runs forward."""
    block, size = axis.block, axis.bound
    match form:
        case "loaded end":
            return "0", f"tl.minimum({draft.loaded(-1, 0, 1, 2, 3, 9)} * {block}, {size})", block
        case "loaded start":
            return draft.let("first", f"{draft.loaded(0, 1, 2)} * {block}"), size, block
        case "causal":
            return "0", f"tl.minimum((row + {draft.one_of(0, 1)}) * {block}, {size})", block
        case "every other":
            return draft.let("first", f"column % 2 * {block}"), size, 2 * block
        case "once":
            return "0", f"tl.minimum({size}, {block})", block
        case "empty":
            first, end = draft.one_of((0, 0), (0, -block), (0, -INT32_MAX - 1), (2**30, -(2**30)))
            return draft.number(first), draft.argument("n", end), block
        case _:
            return "0", size, block


def _begin(draft: Draft, form: str, axis: Axis, k: str, also: str) -> tuple[str, str | None, Loop]:
    """The loop's header, and the value of `k` unless the header gives it."""
    first, end, step = _bounds(draft, form, axis)
    trip, trips = draft.name("trip"), f"tl.cdiv({axis.bound}, {step})"
    header, offset, factor = f"for {k} in range({first}, {end}, {step}):", None, None
    match form:
        case "counted":
            header, offset = f"for {trip} in range({trips}):", f"{trip} * {step}"
        case "unrolled":
            count = max(min(axis.count, 2), 1)
            header, offset = f"for {trip} in tl.static_range({count}):", f"{trip} * {step}"
        case "hinted":
            header = f"for {k} in tl.range(0, {end}, {step}, num_stages={draft.between(1, 4)}):"
        case "backward":
            first, step = draft.let("last", f"({trips} - 1) * {step}"), -step
            header = f"for {k} in range({first}, -1, {step}):"
        case "wide":
            far = draft.argument("n", draft.one_of(2**40, -(2**40), 2**32 - step))
            header = f"for {trip} in range({far}, {far} + {end}, {step}):"
            offset = f"tl.cast({trip} - {far}, tl.int32)"
        case "while":
            draft.add(f"{k} = 0")
            header = f"while {k} < {end}{also and ' and '}{also}:"
        case "empty":
            factor = draft.number(draft.one_of(math.inf, -math.inf))
        case "maybe empty":
            counts = [each for each in (0, 0, 1, 2, 4) if each <= axis.count]
            given = draft.argument("n", draft.one_of(*counts))
            trips = draft.let("trips", draft.one_of(given, draft.loaded(*counts)))
            header, offset = f"for {trip} in range({trips}):", f"{trip} * {step}"
            factor = f"(1.0 / tl.cast({trips}, tl.float32))"
    return header, offset, Loop(first, f"({step})", draft.place(Block()), factor=factor)


@contextmanager
def sweep(draft: Draft, axis: Axis, also: str = "") -> Iterator[Axis]:
    """Opens a loop over some tiles of the axis. A `while` loop ends early unless `also` holds."""
    form, k = draft.weighted(_FORMS), draft.name("k")
    if form in ("while", "unrolled") and draft.avoids_split_obstacle():
        form = "range"
    header, offset, loop = _begin(draft, form, axis, k, also)
    with draft.under(header):
        if offset:
            draft.add(f"{k} = {offset}")
        yield replace(axis, start=k, loop=loop)
        draft.place(loop.end)
        if form == "while":
            draft.add(f"{k} += {axis.block}")


def condition(draft: Draft, depth: Axis, *further: str) -> str:
    """One that depends on the trip, the program, an argument or memory; or one of `further`."""
    k, block = depth.start, depth.block
    return draft.one_of(
        f"{k} // {block} % 2 == {draft.one_of(0, 1)}",
        f"{k} != 0",
        f"{k} + {block} < {depth.bound}",
        f"{draft.loaded(0, 1, 2)} * {block} > {k}",
        f"{draft.loaded(0, 1)} == 1",
        f"{draft.number(draft.one_of(0, 5))} > 2",
        "row == 0",
        "row >= column",
        "(row + column) % 2 == 0",
        *further,
    )

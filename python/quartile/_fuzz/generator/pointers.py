"""Loads through tiles of pointers, under every kind of mask."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from .arrays import Matrix
from .axes import Axis
from .draft import INT32_MAX, Draft

_SHAPES = ("[:, None]", "[None, :]")


class _Index(NamedTuple):
    text: str
    bounds: list[str]
    """Conditions under which it lies in the array."""


def _upper_bound(draft: Draft, axis: Axis, i: str, shape: str) -> str:
    steps = f"tl.arange(0, {axis.block}){shape}"
    return draft.one_of(
        f"{i} < {axis.bound}",
        f"{i} < {axis.bound}",
        f"{i} <= {axis.bound} - 1",
        f"{axis.bound} > {i}",
        f"{steps} < {axis.bound} - {axis.start}",
    )


def _loose_bound(draft: Draft, axis: Axis, i: str) -> str:
    """Always true, and far past the end of the array."""
    draft.features.add("loose mask")
    most = draft.one_of(axis.size + 1, axis.size + 1000, 2**24, INT32_MAX, 2**32 + 3, 2**62)
    return f"{i} {draft.one_of('<', '<', '<=')} {draft.number(most)}"


def _plain_index(draft: Draft, axis: Axis, i: str, shape: str) -> _Index:
    if axis.is_whole and draft.maybe(0.7):
        return _Index(i, [_loose_bound(draft, axis, i)] if draft.maybe(0.4) else [])
    return _Index(i, [_upper_bound(draft, axis, i, shape)])


def _folded_index(draft: Draft, axis: Axis, i: str) -> _Index:
    """Needs no mask."""
    size = axis.bound
    usual = [f"({i} % {size})", f"tl.where({i} < {size}, {i}, 0)"]
    odd = [f"tl.minimum({i}, {size} - 1)", f"({i} // 2 % {size})", f"(({i} + 5) % {size})"]
    return _Index(draft.one_of(*(odd if draft.oddly() else usual)), [])


def _odd_index(draft: Draft, axis: Axis, i: str) -> _Index:
    size, late = axis.bound, draft.one_of(1, 2, 8, 16, 64)
    match draft.one_of("gather", "gather", "reverse", "late", "early", "wrap", "before", "past"):
        case "gather":
            table = draft.table(
                [draft.between(0, axis.size - 1) for _ in range(8)],
                axis.size,
                draft.one_of("int32", "int64"),
            )
            return _Index(f"tl.load({table} + {i}, {i} < {size}, 0)", [f"{i} < {size}"])
        case "reverse":
            return _Index(f"({size} - 1 - {i})", [f"{i} < {size}"])
        case "late":
            least = draft.one_of(f"{i} >= {late}", f"{i} - {late} >= 0", f"{i} > {late + 2}")
            return _Index(f"({i} - {late})", [least, f"{i} < {size}"])
        case "early":
            return _Index(f"({i} + {late})", [f"{i} + {late} < {size}"])
        case "wrap":
            draft.features.add("masked negative remainder")
            return _Index(f"(({i} - {late}) % {size})", [f"{i} >= {late}"])
        case "before":
            draft.features.add("wholly outside")
            return _Index(f"({i} - 4096)", [f"{i} - 4096 >= 0"])
        case _:
            draft.features.add("wholly outside")
            return _Index(f"({i} + 4096)", [f"{i} + 4096 < {size}"])


def _draw_index(draft: Draft, axis: Axis, i: str, shape: str) -> _Index:
    if axis.size and draft.oddly(0.5):
        return _odd_index(draft, axis, i)
    if axis.size and not axis.loop and draft.maybe(0.2):
        return _folded_index(draft, axis, i)
    return _plain_index(draft, axis, i, shape)


def _extreme_bound(draft: Draft, i: str) -> str:
    draft.features.add("extreme bound")
    low = draft.number(draft.one_of(-1, -16, -INT32_MAX, -INT32_MAX - 1, -(2**40)))
    high = draft.number(draft.one_of(INT32_MAX, INT32_MAX - 7, 2**31, 2**32, 2**40))
    holds = [f"{i} >= {low}", f"{i} > {low}", f"{i} <= {high}", f"{i} - 9 < {high}"]
    fails = [f"{i} < {low}", f"{i} + 9 <= {low}", f"{i} >= {high}", f"{i} - 9 > {high}"]
    return draft.one_of(*holds, *holds, *fails)


def _further_condition(draft: Draft, axis: Axis, i: str, shape: str, other: str) -> str:
    """One that the array does not need. `other` holds the positions on the other axis."""
    steps = f"tl.arange(0, {axis.block}){shape}"
    cut = draft.one_of(0, 3, 16, axis.block // 2, axis.size // 2, axis.size - 1)
    match draft.weighted({"cut": 4, "loaded": 1, "extreme": 3, "pattern": 3}):
        case "cut":
            relation = draft.one_of("<", "<", "<=", ">=", ">")
            return f"{draft.one_of(i, i, steps)} {relation} {draft.number(cut)}"
        case "loaded":
            return f"{i} < {draft.loaded(-5, 0, cut, axis.size, axis.size + 100)}"
        case "extreme":
            return _extreme_bound(draft, i)
        case _:
            return draft.one_of(
                f"{i} % 3 != 1",
                f"{i} >= {other}",
                f"({i} < 5) | ({other} > 9)",
                f"{i} + {axis.block} < {axis.bound}",
                f"{i} * 2 < {axis.bound}",
                f"tl.cast({axis.start}, tl.int32) < {axis.bound} - {axis.block}",
            )


def _carry_pointers(
    draft: Draft, base: str, strides: tuple[str, str], axes: tuple[Axis, Axis], moving: int
) -> tuple[str, list[str], list[str]]:
    """Pointers that are made before a loop and advanced in it, with the positions and bounds."""
    loop, fixed = axes[moving].loop, 1 - moving
    assert loop
    names = ["", ""]
    with draft.within(loop.before):
        names[fixed] = draft.let("i", axes[fixed].positions + _SHAPES[fixed])
        index = _draw_index(draft, axes[fixed], names[fixed], _SHAPES[fixed])
        first = replace(axes[moving], start=loop.first).positions + _SHAPES[moving]
        pointers = draft.let(
            "pointers", f"{base} + {index.text} * {strides[fixed]} + {first} * {strides[moving]}"
        )
    with draft.within(loop.end):
        draft.add(f"{pointers} += {loop.step} * {strides[moving]}")
    names[moving] = draft.let("i", axes[moving].positions + _SHAPES[moving])
    moved = _plain_index(draft, axes[moving], names[moving], _SHAPES[moving])
    return pointers, names, index.bounds + moved.bounds


def load_by_pointers(draft: Draft, matrix: Matrix, rows: Axis, columns: Axis, zero: float) -> str:
    """The text of the load. `zero` has the type of the elements."""
    base, down, across = matrix.as_pointer(draft)
    axes = rows, columns
    can_carry = bool(rows.loop) != bool(columns.loop) and not draft.avoids_split_obstacle()
    if can_carry and draft.maybe(0.4):
        moving = int(bool(columns.loop))
        pointers, names, terms = _carry_pointers(draft, base, (down, across), axes, moving)
    else:
        names = [draft.let("i", axes[side].positions + _SHAPES[side]) for side in (0, 1)]
        i, j = (_draw_index(draft, axes[side], names[side], _SHAPES[side]) for side in (0, 1))
        widened = ".to(tl.int64)" if draft.maybe(0.15) else ""
        pointers = f"{base} + {i.text}{widened} * {down} + {j.text} * {across}"
        terms = i.bounds + j.bounds
    for side in (0, 1):
        if draft.oddly(0.7):
            terms.append(
                _further_condition(draft, axes[side], names[side], _SHAPES[side], names[1 - side])
            )
    if not terms:
        return f"tl.load({pointers})"
    mask = draft.let("mask", " & ".join(f"({term})" for term in draft.shuffled(terms)))
    other = zero + draft.one_of(1, -2) if draft.oddly(0.7) else zero
    return f"tl.load({pointers}, {mask}, {other})"

"""Loads from views, descriptors and scaled tensors, at offsets on and off the array."""

from __future__ import annotations

from ..._checking.reference import BLOCKS
from ..program import Array, Scaled, Storage
from .arrays import Matrix
from .axes import Axis
from .draft import Draft


def _offset(draft: Draft, axis: Axis, unit: int = 1) -> str:
    """Mostly the axis's own start. It is a multiple of `unit`."""
    if not draft.oddly(0.6):
        return axis.start
    if draft.maybe(0.7):
        moves = [each for each in (-128, -64, -32, -16, -7, 1, 8, 32, 64) if each % unit == 0]
        move = draft.one_of(*(each for each in moves if abs(each) <= max(axis.block, 32)))
        return f"{axis.start} + {draft.number(move)}"
    draft.features.add("wholly outside")
    past = axis.count * axis.block
    place = draft.one_of(-axis.block, -2 * axis.block, past, -(2**31), 2**31 - 32, 2**32)
    return str(place) if abs(place) < 2**31 and draft.maybe(0.7) else draft.number(place)


def _narrowed(draft: Draft, view: str, rows: Axis) -> str:
    if not draft.oddly(0.4):
        return view
    start = draft.one_of("3", "16", "128", "-5", "row", draft.loaded(0, 1, 9, 32))
    count = draft.one_of(rows.bound, "21", "0", draft.loaded(-1, 7, rows.size, rows.size + 50))
    return f"{view}.rows({start}, {count})"


def _gather(draft: Draft, view: str, batch: str, rows: Axis, columns: Axis, unit: int) -> str:
    draft.features.add("gathered rows")
    choices = (-1, rows.size, *(draft.between(0, rows.size) for _ in range(8)))
    storage = draft.store(Storage(draft.one_of("int32", "int64"), (rows.size,), (1,), choices))
    table = draft.argument("picks", Array(storage, is_view=True))
    corner = (
        f"({batch}{table}.load(({rows.start},), ({rows.block},)), {_offset(draft, columns, unit)})"
    )
    return f"{_narrowed(draft, view, rows)}.gather({corner}, {columns.block})"


def _load_tile(draft: Draft, view: str, batch: str, rows: Axis, columns: Axis, unit: int) -> str:
    corner = f"({batch}{_offset(draft, rows)}, {_offset(draft, columns, unit)})"
    hint = ", eviction_policy='evict_first'" if draft.maybe(0.04) else ""
    return f"{_narrowed(draft, view, rows)}.load({corner}, {rows.block, columns.block}{hint})"


def _load(draft: Draft, view: str, batch: str, rows: Axis, columns: Axis, unit: int = 1) -> str:
    return (_gather if draft.oddly(0.4) else _load_tile)(draft, view, batch, rows, columns, unit)


def load_by_view(draft: Draft, matrix: Matrix, rows: Axis, columns: Axis) -> str:
    return _load(draft, matrix.as_view(draft), matrix.batch, rows, columns)


def load_by_descriptor(draft: Draft, matrix: Matrix, rows: Axis, columns: Axis) -> str:
    made = matrix.as_descriptor(draft, rows, columns)
    if loop := rows.loop or columns.loop:
        with draft.within(loop.before):
            made = draft.let("descriptor", made)
    return f"{made}.load([{_offset(draft, rows)}, {_offset(draft, columns)}])"


def load_scaled(draft: Draft, format: str, rows: Axis, depth: Axis) -> str:
    has_batches = draft.batches > 1 and draft.maybe(0.5)
    scale = draft.weighted({None: 6, 0.5: 1, 2.0: 1})
    tensor = Scaled(
        format,
        (*[draft.batches] * has_batches, rows.size, depth.size),
        draft.weighted({"blocked": 3, "natural": 2, "packed": 3 * (format != "mxfp8")}),
        global_scale=scale,
        has_row_scales=scale is None and draft.maybe(0.2),
    )
    name = draft.argument("scaled", tensor)
    if tensor.layout == "packed":
        draft.features.add("packed weights")
        return _load_tile(draft, name, "batch, " * has_batches, rows, depth, BLOCKS[format])
    return _load(draft, name, "batch, " * has_batches, rows, depth, BLOCKS[format])

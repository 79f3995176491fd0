"""Epilogues: the ways in which a tile reaches memory."""

from __future__ import annotations

from typing import NamedTuple

from ..._checking.reference import BLOCKS
from ..program import Array, Scaled, Storage
from .arrays import SMALL, Matrix, draw_matrix
from .axes import Axis
from .draft import Draft
from .products import Frame


class _Access(NamedTuple):
    load: str
    store: str
    """With `{}` for the value."""


def _locate(draft: Draft, matrix: Matrix, rows: Axis, columns: Axis) -> tuple[str, str]:
    """Pointers and their mask."""
    base, down, across = matrix.as_pointer(draft)
    i = draft.let("i", f"{rows.positions}[:, None]")
    j = draft.let("j", f"{columns.positions}[None, :]")
    holes = f" & (({i} + {j}) % 3 != 0)" if draft.oddly(0.3) else ""
    mask = draft.let("mask", f"({i} < {rows.bound}) & ({j} < {columns.bound}){holes}")
    return f"{base} + {i} * {down} + {j} * {across}", mask


def _access(draft: Draft, matrix: Matrix, rows: Axis, columns: Axis) -> _Access:
    corner, is_padded = f"{rows.start}, {columns.start}", rows.is_padded or columns.is_padded
    match draft.weighted({"view": 5, "descriptor": 1, "pointers": 0 if is_padded else 4}):
        case "view":
            view, corner = matrix.as_view(draft), f"({matrix.batch}{corner})"
            load = f"{view}.load({corner}, {rows.block, columns.block})"
            return _Access(load, f"{view}.store({corner}, {{}})")
        case "descriptor":
            made = draft.let("descriptor", matrix.as_descriptor(draft, rows, columns))
            return _Access(f"{made}.load([{corner}])", f"{made}.store([{corner}], {{}})")
        case _:
            pointers, mask = _locate(draft, matrix, rows, columns)
            return _Access(
                f"tl.load({pointers}, {mask}, 0.0)", f"tl.store({pointers}, {{}}, {mask})"
            )


def _draw_output(draft: Draft, rows: Axis, columns: Axis, is_read: bool = False) -> Matrix:
    dtype = draft.weighted({"float32": 4, "float16": 1, "bfloat16": 1})
    return draw_matrix(draft, dtype, (rows.size, columns.size), SMALL * is_read, is_output=True)


def store(draft: Draft, rows: Axis, columns: Axis, value: str) -> None:
    output = _draw_output(draft, rows, columns)
    draft.add(_access(draft, output, rows, columns).store.format(value))


def store_and_read(draft: Draft, frame: Frame, value: str) -> str:
    """Returns the variable that holds the value again, after its way through memory."""
    rows, columns = frame.rows, frame.columns
    output = _draw_output(draft, rows, columns, is_read=True)
    access = _access(draft, output, rows, columns)
    draft.add(access.store.format(value))
    if draft.maybe(0.5):
        draft.add("tl.debug_barrier()")
        access = _access(draft, output, rows, columns)
    return draft.let("again", f"{access.load}.to(tl.float32)")


def _update(draft: Draft, frame: Frame, value: str) -> None:
    """The old value may come through another argument that is the same array."""
    rows, columns = frame.rows, frame.columns
    output = _draw_output(draft, rows, columns, is_read=True)
    access = _access(draft, output, rows, columns)
    source = _access(draft, output, rows, columns) if draft.maybe(0.35) else access
    draft.add(access.store.format(f"{value} + {source.load}.to(tl.float32)"))


def _transposed(draft: Draft, frame: Frame, value: str) -> None:
    store(draft, frame.columns, frame.rows, f"{value}.T")


def _atomic(draft: Draft, frame: Frame, value: str) -> None:
    output = draw_matrix(draft, "float32", (frame.rows.size, frame.columns.size), is_output=True)
    pointers, mask = _locate(draft, output, frame.rows, frame.columns)
    order = draft.one_of("", ", sem='relaxed'")
    draft.add(f"tl.atomic_{draft.one_of('add', 'add', 'max')}({pointers}, {value}, {mask}{order})")


def output_vector(draft: Draft, size: int, dtype: str = "float32", is_read: bool = True) -> str:
    storage = Storage(dtype, (size,), (1,), SMALL * is_read, is_output=True)
    return draft.argument("out", Array(draft.store(storage)))


def _reduced(draft: Draft, frame: Frame, value: str) -> None:
    along = draft.one_of(0, 1, 1)
    kept = frame.rows if along else frame.columns
    i = draft.let("i", kept.positions)
    match draft.one_of("add", "max", "each", "argmax", "total"):
        case "add":
            out, small = output_vector(draft, kept.size), f"tl.floor({value} * 0.125)"
            draft.add(f"tl.atomic_add({out} + {i}, tl.sum({small}, {along}), {i} < {kept.bound})")
        case "max":
            out = output_vector(draft, kept.size)
            draft.add(f"tl.atomic_max({out} + {i}, tl.max({value}, {along}), {i} < {kept.bound})")
        case "total":
            draft.add(f"tl.atomic_max({output_vector(draft, 1)}, tl.max(tl.abs({value})))")
        case form:
            others = (frame.columns if along else frame.rows).count
            out = output_vector(draft, draft.batches * others * kept.size, is_read=False)
            line = f"(batch * {others} + {'column' if along else 'row'}) * {kept.bound}"
            found = f"tl.{'max' if form == 'each' else form}({value}, {along})"
            draft.add(f"tl.store({out} + {line} + {i}, {found}, {i} < {kept.bound})")


def _rearranged(draft: Draft, frame: Frame, value: str) -> None:
    """The elements of a row or a column meet before they are stored."""
    height, width = frame.shape
    match draft.one_of("scan", *["pairs"] * (width >= 2), *["blocks", "rounded"] * (width >= 32)):
        case "scan":
            value = f"tl.cumsum(tl.floor({value} * 0.25), {draft.one_of(0, 1)})"
        case "pairs":
            even, odd = draft.name("even"), draft.name("odd")
            draft.add(f"{even}, {odd} = tl.split(tl.reshape({value}, {height, width // 2, 2}))")
            value = f"tl.reshape(tl.join({odd} + {even}, {even}), {frame.shape})"
        case "blocks":
            blocks = draft.let("blocks", f"tl.reshape({value}, {height, width // 16, 16})")
            value = f"tl.reshape({blocks} - tl.max({blocks}, 2)[:, :, None], {frame.shape})"
        case _:
            value = f"tl.quantize({value}, '{draft.one_of(*BLOCKS)}').dequantize(tl.float32)"
    store(draft, frame.rows, frame.columns, value)


def _quantized(draft: Draft, frame: Frame, value: str) -> None:
    format, scale = draft.one_of(*BLOCKS), draft.weighted({None: 3, 2.0: 1})
    batches = [draft.batches] * (draft.batches > 1)
    shape = (*batches, frame.rows.size, frame.columns.size)
    layout = draft.one_of("blocked", "natural")
    out = draft.argument("out", Scaled(format, shape, layout, scale, is_output=True))
    tile = f"tl.quantize({value}, '{format}', {out}.global_scale)"
    corner = ", ".join([*["batch"] * len(batches), frame.rows.start, frame.columns.start])
    draft.add(f"{out}.store(({corner}), {tile})")


def write(draft: Draft, frame: Frame, value: str) -> None:
    """`value` is a variable that holds a float32 tile of the frame's shape."""
    if draft.maybe(0.5):
        store(draft, frame.rows, frame.columns, value)
        return
    has_blocks = frame.columns.block % 32 == frame.columns.size % 32 == 0
    unpadded = not frame.is_padded
    epilogues = {
        _update: 4,
        _transposed: 2,
        _atomic: 2 * unpadded,
        _reduced: 3 * unpadded,
        _rearranged: 3 * unpadded,
        _quantized: 4 * has_blocks,
    }
    draft.weighted(epilogues)(draft, frame, value)

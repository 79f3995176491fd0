"""Dots, and the ways in which their products reach an accumulator."""

from __future__ import annotations

from dataclasses import dataclass

from ..._checking.reference import BLOCKS
from .arrays import load_vector
from .axes import Axis, single_tile
from .draft import Draft
from .factors import Factor, Kinds, convert, least_depth, load_factor, load_plain

CHAINED = "chained"

_ELEMENTS = {"nvfp4": "e2m1", "mxfp4": "e2m1", "mxfp8": "e4m3"}


@dataclass(frozen=True)
class Frame:
    """A program's tile of the result, with a small factor for each row and for each column."""

    rows: Axis
    columns: Axis
    by_row: str
    by_column: str

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.block, self.columns.block

    @property
    def is_padded(self) -> bool:
        return self.rows.is_padded or self.columns.is_padded


def open_frame(draft: Draft, rows: Axis, columns: Axis) -> Frame:
    by_row, by_column = (load_vector(draft, axis, (-1, 0, 1, 1, 2)) for axis in (rows, columns))
    return Frame(rows, columns, f"{by_row}[:, None]", f"{by_column}[None, :]")


def start_accumulator(draft: Draft, frame: Frame) -> str:
    match draft.weighted({"zeros": 12, "constant": 2, "vectors": 2, "loaded": 1}):
        case "zeros":
            return draft.let("acc", f"tl.zeros({frame.shape}, tl.float32)")
        case "constant":
            return draft.let("acc", f"tl.full({frame.shape}, {draft.number(5.0)}, tl.float32)")
        case "vectors":
            return draft.let("acc", f"{frame.by_row} - {frame.by_column}")
        case _:
            return draft.let("acc", load_plain(draft, "float32", frame.rows, frame.columns))


def multiply(draft: Draft, x: Factor, y: Factor, acc: str = "") -> str:
    """The text of `acc + x @ y.T`, in float32."""
    if x.kind == "int8":
        product = f"tl.dot({x.as_left}, {y.as_right}).to(tl.float32)"
        return f"({acc} + {product})" if acc else product
    rest = acc and f", {acc}"
    if x.codes and y.codes and draft.maybe(0.7):
        left = f"{x.codes[0]}, {x.codes[1]}, '{_ELEMENTS[x.kind]}'"
        right = f"{y.codes[0]}.T, {y.codes[1]}, '{_ELEMENTS[y.kind]}'"
        return f"tl.dot_scaled({left}, {right}{rest})"
    if x.kind == "float32" and x.rows * y.rows <= 64 * 64 and draft.maybe(0.4):
        rest += f", input_precision='{'ieee' if x.rows * y.rows <= 32 * 32 else 'tf32x3'}'"
    if x.kind.startswith("float8") and y.kind.startswith("float8") and draft.maybe(0.25):
        rest += f", max_num_imprecise_acc={draft.one_of(32, 64, 128)}"
    return f"tl.dot({x.as_left}, {y.as_right}{rest})"


def add_product(draft: Draft, frame: Frame, acc: str, x: Factor, y: Factor, depth: Axis) -> None:
    """Only adds to the accumulator, so K can be split."""
    if depth.loop and depth.loop.factor and draft.maybe(0.8):
        draft.features.add("infinite factor")
        draft.add(f"{acc} += {multiply(draft, x, y)} * {depth.loop.factor}")
        return
    form = draft.weighted({"inside": 12, "outside": 4, "scaled": 4, "minus": 1, "swapped": 1})
    factor = draft.one_of(
        draft.number(draft.one_of(2.0, 0.5, -1.0, 0.0)),
        frame.by_row,
        frame.by_column,
        f"({depth.start} // {depth.block} % 3 - 1)",
    )
    lines = {
        "inside": f"{acc} = {multiply(draft, x, y, acc)}",
        "outside": f"{acc} += {multiply(draft, x, y)}",
        "scaled": f"{acc} += {multiply(draft, x, y)} * {factor}",
        "minus": f"{acc} -= {multiply(draft, x, y)}",
        "swapped": f"{acc} = {multiply(draft, y, x, f'{acc}.T')}.T",
    }
    draft.add(lines[form])


def add_batched_product(draft: Draft, acc: str, x: Factor, y: Factor, depth: Axis) -> None:
    """The two halves of K, as a batch of two dots."""
    left, right = (
        f"tl.permute(tl.reshape({each.as_left}, {each.rows, 2, depth.block // 2}), {axes})"
        for each, axes in ((x, (1, 0, 2)), (y, (1, 2, 0)))
    )
    draft.add(f"{acc} += tl.sum(tl.dot({left}, {right}), 0)")


def shrink(draft: Draft, value: str) -> str:
    """Whole numbers that every kind holds, and that change if `value` does."""
    s = draft.let("s", value)
    wrapped = f"tl.floor({s}) - 4.0 * tl.floor({s} * 0.25) - 2.0"
    clamped = f"tl.clamp(tl.floor({s} * 0.125), -3.0, 3.0)"
    return draft.let("p", draft.weighted({wrapped: 2, clamped: 1}))


def as_factor(draft: Draft, value: str, kind: str, rows: int, is_transposed: bool) -> Factor:
    """Makes a product into the factor of another dot."""
    draft.features.add(CHAINED)
    if is_transposed and kind in BLOCKS:
        value, is_transposed = f"{value}.T", False
    return Factor(draft.let("x", convert(value, kind)), kind, rows, is_transposed)


def can_chain(frame: Frame) -> bool:
    return not frame.is_padded and 16 <= min(frame.shape) <= max(frame.shape) <= 128


def chain(draft: Draft, frame: Frame, kinds: Kinds, acc: str, value: str) -> None:
    """Multiplies a tile of the frame's shape by a square one, from the right or from the left."""
    is_left = draft.maybe(0.7)
    kept, summed = frame.shape if is_left else frame.shape[::-1]
    if summed < least_depth(kinds) or draft.maybe(0.2):
        kinds = "float16", "float16"
    p = as_factor(draft, shrink(draft, value), kinds[0], kept, not is_left)
    w = load_factor(draft, kinds[1], single_tile(summed), single_tile(summed))
    start = draft.one_of(acc, acc, f"{acc} * {frame.by_row}", "")
    draft.add(f"{acc} = {multiply(draft, *((p, w) if is_left else (w, p)), start)}")

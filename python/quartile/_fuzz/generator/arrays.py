"""Arrays in every arrangement, and the ways in which a kernel is given them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..program import Array, Storage
from .axes import Axis
from .draft import Draft

SMALL = (-3, -2, -1, 0, 1, 2, 3)


@dataclass(frozen=True)
class Matrix:
    """A matrix in a storage, or one for each batch."""

    storage: str
    strides: tuple[int, ...]

    @property
    def batch(self) -> str:
        """The start of a view's offsets."""
        return "batch, " if len(self.strides) == 3 else ""

    def as_view(self, draft: Draft) -> str:
        return draft.argument("view", Array(self.storage, is_view=True))

    def as_pointer(self, draft: Draft) -> tuple[str, str, str]:
        """The base, and the strides of rows and columns."""
        base = draft.argument("base", Array(self.storage))
        *outer, down, across = map(draft.number, self.strides)
        return f"{base} + batch * {outer[0]}" if outer else base, down, across

    def as_descriptor(self, draft: Draft, rows: Axis, columns: Axis) -> str:
        base, down, across = self.as_pointer(draft)
        sizes, block = f"[{rows.bound}, {columns.bound}]", [rows.block, columns.block]
        return f"tl.make_tensor_descriptor({base}, {sizes}, [{down}, {across}], {block})"


def _round_up(count: int) -> int:
    return -(-count // 16) * 16


def _odd_strides(draft: Draft, pitch: int, may_overlap: bool) -> tuple[int, int]:
    draft.features.add("odd strides")
    apart = [(pitch + 1, 1), (pitch + 2, 1), (pitch + 4, 1), (-pitch, 1), (pitch, -1)]
    apart += [(2 * pitch, 2), (3 * pitch + 1, 3)]
    shared = [(0, 1), (1, 1), (8, 1), (16, 1), (pitch, 0)]
    return draft.one_of(*apart, *shared * may_overlap)


def draw_matrix(
    draft: Draft,
    dtype: str,
    shape: tuple[int, int],
    values: Sequence[float] = SMALL,
    is_output: bool = False,
) -> Matrix:
    is_transposed = draft.maybe(0.25)
    lines, length = shape[::-1] if is_transposed else shape
    pitch = draft.weighted({length: 1, _round_up(length): 3, _round_up(length) + 16: 1})
    pitch = draft.weighted({pitch: 12, 3 * _round_up(length): 1})
    outer, inner = _odd_strides(draft, pitch, not is_output) if draft.oddly(0.7) else (pitch, 1)
    strides: tuple[int, ...] = (inner, outer) if is_transposed else (outer, inner)
    extents: tuple[int, ...] = shape
    if draft.batches > 1 and (is_output or draft.maybe(0.7)):
        span = _round_up(lines * abs(outer) + length * abs(inner))
        is_broadcast = not is_output and draft.maybe(0.25)
        extents, strides = (draft.batches, *shape), (0 if is_broadcast else span, *strides)
    shift = draft.one_of(1, 2, 4) if draft.oddly(0.2) else 0
    storage = Storage(dtype, extents, strides, (*values,), shift, is_output)
    return Matrix(draft.store(storage), strides)


def load_vector(draft: Draft, axis: Axis, values: Sequence[float]) -> str:
    """A float32 tile of one axis."""
    storage = draft.store(Storage("float32", (axis.size,), (1,), (*values,)))
    if axis.is_padded or not draft.oddly(0.3):
        vector = draft.argument("vector", Array(storage, is_view=True))
        return draft.let("v", f"{vector}.load(({axis.start},), ({axis.block},))")
    vector, late = draft.argument("vector", Array(storage)), draft.one_of(1, 16, 64)
    draft.features.add("masked negative remainder")
    i = draft.let("i", axis.positions)
    return draft.let("v", f"tl.load({vector} + ({i} - {late}) % {axis.bound}, {i} >= {late}, 0.0)")

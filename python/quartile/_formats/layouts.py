"""The orders in which scales lie in memory.

Every function takes the natural shape `[..., rows, J]`. In the blocked layout
an atom of 128 rows by 4 scales fills 512 consecutive bytes, indexed by
`[row % 32, row // 32, j]`, and atoms are in row-major order.
"""

from __future__ import annotations

import math

from .. import _arrays
from .._arguments import Format
from .._arrays import Array, Layout
from .._math import cdiv
from ..errors import ArgumentError
from .formats import MXFP8

Shape = tuple[int, ...]

ATOM_ROWS = 128
ATOM_COLUMNS = 4
ATOM_BYTES = ATOM_ROWS * ATOM_COLUMNS

SIX_AXIS_ORDER = (3, 4, 1, 5, 2, 0)
"""Permutes blocked scales with one batch axis into the six-axis view."""


def check_layout_name(name: str) -> str:
    if name not in ("natural", "blocked"):
        raise ArgumentError(f"scale_layout must be 'natural' or 'blocked', not {name!r}")
    return name


def check_new_layout(name: str, format: Format) -> str:
    """Only MXFP8 has the range to do with one scale for a whole row."""
    if name == "row" and format != MXFP8:
        raise ArgumentError(f"scale_layout='row' needs mxfp8, not {format.name}")
    return name if name == "row" else check_layout_name(name)


def atom_counts(natural: Shape) -> tuple[int, int]:
    return cdiv(natural[-2], ATOM_ROWS), cdiv(natural[-1], ATOM_COLUMNS)


def blocked_shape(natural: Shape) -> Shape:
    return (*natural[:-2], *atom_counts(natural), 32, 4, 4)


def must_be_flat(natural: Shape) -> bool:
    """`torch.export` cannot let an axis be 1 for some inputs only, as a count of atoms would be."""
    return any(map(_arrays.varies_in_export, natural[-2:]))


def new_shape(natural: Shape, layout: str, is_flat: bool) -> Shape:
    """The shape to allocate scales in."""
    if layout == "row":
        return (*natural[:-1], 1)
    if check_layout_name(layout) == "natural":
        return natural
    return (math.prod(blocked_shape(natural)),) if is_flat else blocked_shape(natural)


def padded_shape(natural: Shape) -> Shape:
    down, across = atom_counts(natural)
    return (*natural[:-2], down * ATOM_ROWS, across * ATOM_COLUMNS)


def _one_batch_axis(natural: Shape) -> Shape:
    return blocked_shape((math.prod(natural[:-2]), *natural[-2:]))


def six_axis_layout(natural: Shape) -> tuple[Shape, Shape]:
    """The shape and strides of the six-axis view."""
    shape = _one_batch_axis(natural)
    strides = _arrays.contiguous_strides(shape)
    return tuple(shape[i] for i in SIX_AXIS_ORDER), tuple(strides[i] for i in SIX_AXIS_ORDER)


def contiguous_blocked_shapes(natural: Shape) -> list[Shape]:
    """The shapes in which the blocked bytes are accepted, if contiguous."""
    blocked = blocked_shape(natural)
    flat_batches = (*natural[:-2], math.prod(blocked[-5:]))
    return [blocked, padded_shape(natural), flat_batches, (math.prod(blocked),)]


def blocked_strides(scales: Layout, natural: Shape) -> Shape:
    """The strides of batches and atoms. Raises if `scales` cannot be blocked ones."""
    atoms = blocked_shape(natural)
    strides = _arrays.contiguous_strides(atoms)
    # Our own forms come first: each comparison that fails narrows the rows that a trace serves.
    shape, steps = ((math.prod(atoms),), (1,)) if len(scales.shape) == 1 else (atoms, strides)
    if len(scales.shape) == len(shape) and scales.shape == shape and scales.has_strides(steps):
        return strides[:-3]

    six_shape, six_strides = six_axis_layout(natural)
    shapes = contiguous_blocked_shapes(natural)
    if scales.shape == six_shape:
        if not scales.has_strides(six_strides):
            cause = "; was .contiguous() called on it?" if scales.is_contiguous() else ""
            raise ArgumentError(
                f"scales in the six-axis view {six_shape} must have strides {six_strides}, "
                f"not {scales.strides}{cause}"
            )
    elif scales.shape not in shapes:
        hint = "; this shape is the natural layout's" if scales.shape == natural else ""
        raise ArgumentError(
            f"blocked scales must have shape {shapes[0]}, or be those bytes as {shapes[1]} or "
            f"{shapes[-1]}, or the six-axis view {six_shape}; got {scales.shape}{hint}"
        )
    elif not scales.is_contiguous():
        raise ArgumentError(
            f"blocked scales must be contiguous, but shape {scales.shape} has strides "
            f"{scales.strides}"
        )
    return strides[:-3]


def as_blocked(scales: Array, natural: Shape) -> Array:
    """Any accepted form of blocked scales, as a view of shape `blocked_shape(natural)`."""
    if scales.ndim == 6 and _arrays.untraced(scales.shape) == six_axis_layout(natural)[0]:
        scales = _arrays.permute(scales, [SIX_AXIS_ORDER.index(axis) for axis in range(6)])
    return scales.reshape(blocked_shape(natural))


def as_six_axis(blocked: Array, natural: Shape) -> Array:
    return _arrays.permute(blocked.reshape(_one_batch_axis(natural)), SIX_AXIS_ORDER)


def restore_order(scales: Array, natural: Shape) -> Array:
    """Blocked scales after a copy that kept each element's index, but perhaps not its place."""
    layout = _arrays.describe(scales, "scales")
    six_shape, six_strides = six_axis_layout(natural)
    if layout.shape != six_shape or layout.has_strides(six_strides):
        return scales
    return as_six_axis(_arrays.copy(as_blocked(scales, natural)), natural)


# Exchanges [batch, down, 4, 32, across, 4] with [batch, down, across, 32, 4, 4], either way.
_SWAP = (0, 1, 4, 3, 2, 5)


def block(scales: Array) -> Array:
    """Natural scale bytes in the blocked layout, with zero padding."""
    natural = _arrays.untraced(scales.shape)
    batch, down, across = _one_batch_axis(natural)[:3]
    padded = _arrays.zeros(padded_shape(natural), "uint8", like=scales)
    padded[..., : natural[-2], : natural[-1]] = scales
    atoms = _arrays.permute(padded.reshape(batch, down, 4, 32, across, 4), _SWAP)
    return _arrays.copy(atoms).reshape(blocked_shape(natural))


def unblock(scales: Array, natural: Shape) -> Array:
    """Blocked scale bytes in the natural layout."""
    atoms = as_blocked(scales, natural).reshape(_one_batch_axis(natural))
    padded = _arrays.permute(atoms, _SWAP).reshape(padded_shape(natural))
    return _arrays.copy(padded[..., : natural[-2], : natural[-1]])

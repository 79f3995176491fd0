"""Telling whether scales are in the order that the hardware reads and, if not, why."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .. import _arrays
from .._arrays import Array, Layout
from ..errors import ArgumentError
from . import layouts
from .host import Bytes
from .layouts import Shape


@dataclass(frozen=True, repr=False)
class LayoutReport:
    """The verdict of `check_scale_layout`. Printing it gives the reason."""

    ok: bool
    message: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.message


def check_scale_layout(natural: Array, candidate: Array) -> LayoutReport:
    """Whether `candidate` holds the scales `natural` in the blocked layout, as it lies in memory.

    `natural` is `[..., rows, K/block]`; beside a six-axis candidate it may be
    `[rows, K/block, batches]`. Padding is ignored. Scales that all differ make
    the best test.
    """
    layout = _arrays.describe(candidate, "candidate")
    wanted, found = _bytes(natural, "natural"), _bytes(candidate, "candidate")
    if wanted.ndim < 2:
        raise ArgumentError(f"natural must have axes [..., rows, K/block], not {wanted.shape}")
    if wanted.ndim == 3 and layout.shape != layouts.six_axis_layout(wanted.shape)[0]:
        batch_first = wanted.transpose(2, 0, 1)
        if layout.shape == layouts.six_axis_layout(batch_first.shape)[0]:
            wanted = batch_first

    memory = _memory(found, layout)
    fault = _find_fault(wanted, memory, layout)
    if fault is None:
        six_axis = layout.shape == layouts.six_axis_layout(wanted.shape)[0]
        form = "as the six-axis view" if six_axis else f"with shape {layout.shape}"
        return LayoutReport(True, f"ok: the candidate is in the blocked layout, {form}")
    cause = next(_likely_causes(wanted, found, memory, layout), None)
    return LayoutReport(False, f"wrong: {fault}" + (f"\nlikely cause: {cause}" if cause else ""))


def _bytes(array: Array, name: str) -> Bytes:
    dtype = _arrays.describe(array, name).dtype
    if dtype not in ("uint8", "float8_e4m3fn", "float8_e8m0fnu"):
        raise ArgumentError(f"{name} must be uint8, float8_e4m3fn or float8_e8m0fnu, not {dtype}")
    return _arrays.to_host(array).view(np.uint8)


def _memory(array: Bytes, layout: Layout) -> Bytes:
    """The elements, in the order of their addresses."""
    return array.transpose(np.argsort([-stride for stride in layout.strides])).ravel()


def _offsets(natural: Shape) -> Array:
    """Where each scale belongs among the blocked bytes."""
    return layouts.unblock(np.arange(math.prod(layouts.blocked_shape(natural))), natural)


def _holds(memory: Bytes, natural: Bytes) -> bool:
    size = math.prod(layouts.blocked_shape(natural.shape))
    return memory.size == size and np.array_equal(memory[_offsets(natural.shape)], natural)


def _find_fault(natural: Bytes, memory: Bytes, layout: Layout) -> str | None:
    offsets = _offsets(natural.shape)
    size = math.prod(layouts.blocked_shape(natural.shape))
    present = offsets < memory.size
    wrong = ~present
    wrong[present] = memory[offsets[present]] != natural[present]

    faults = []
    if memory.size != size:
        faults.append(f"the candidate has {memory.size} bytes, and the blocked layout {size}")
    if wrong.any():
        position = tuple(np.argwhere(wrong)[0].tolist())
        offset = offsets[position]
        held = f"0x{memory[offset]:02X}" if present[position] else "nothing"
        faults.append(
            f"the first wrong position is scale {list(position)} (row {position[-2]}, block "
            f"{position[-1]}): byte {offset} should hold 0x{natural[position]:02X} but holds "
            f"{held}; {wrong.sum()} of {wrong.size} are wrong"
        )
    if faults:
        return "; ".join(faults)
    try:
        layouts.blocked_strides(layout, natural.shape)
    except ArgumentError as error:
        return f"the bytes are in the blocked order, but {error}"
    return None


def _likely_causes(natural: Bytes, found: Bytes, memory: Bytes, layout: Layout) -> Iterator[str]:
    """Makes each usual mistake, and names those that give the candidate."""
    transposed = natural.swapaxes(-1, -2)
    padded = layouts.padded_shape(natural.shape)
    if np.array_equal(memory, natural.ravel()):
        yield "the candidate is in the natural layout; convert it with with_scale_layout('blocked')"
    if np.array_equal(memory, transposed.ravel()):
        yield "a transpose: the candidate is in the natural layout, but column by column"

    if memory.size == math.prod(padded):
        corner = memory.reshape(padded)[..., : natural.shape[-2], : natural.shape[-1]]
        if np.array_equal(corner, natural):
            yield "the candidate is in the natural layout, padded but not rearranged into atoms"
        six_axis = memory.reshape(layouts.six_axis_layout(natural.shape)[0])
        if _holds(layouts.as_blocked(six_axis, natural.shape).ravel(), natural):
            yield (
                "a .contiguous() or other copy of the permuted six-axis view, which keeps the "
                "indices but moves the bytes; pass the view itself"
            )
        if not layout.is_contiguous() and _holds(found.ravel(), natural):
            yield "the indices are right but the strides are not: the array must be contiguous"
        *batch, down, across, _, _, _ = layouts.blocked_shape(natural.shape)
        if _holds(memory.reshape(*batch, across, down, 512).swapaxes(-2, -3).ravel(), natural):
            yield "a transpose of the atoms: those of the same 128 rows must be adjacent"
        if _holds(memory.reshape(-1, 4, 32, 4).swapaxes(1, 2).ravel(), natural):
            yield "each atom is in row order; it must be indexed [row % 32, row // 32, block % 4]"
    if _holds(memory, transposed):
        yield "a transpose: the scales were transposed before they were blocked"
    if memory.size < math.prod(padded):
        yield f"missing padding: rows pad to 128 and scales to 4 a row, which gives {padded}"

"""Products in which every element of the result is one term, so that nothing is rounded.

One factor is dense. Each row of the other has a single value that is not zero, which picks one
value and one scale of each row of the first. A wrong element then tells which lane or byte the
tensor core has read, where a long sum would only be wrong.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._arguments import view
from ..._arrays import numpy_dtype
from ..._checking import reference
from ..._checking.memory import Memory
from ..._checking.reference import BLOCKS, Bytes, Reals, WrongResult
from ..._formats.tensor import ScaledTensor
from ..._math import cdiv
from . import kernels

_DEPTH = 256

_E4M3_NAN, _E8M0_NAN = 0x7F, 0xFF


def _draw_scales(rng: np.random.Generator, format: str, rows: int) -> Bytes:
    """Any finite scale of NVFP4, or any of MX that keeps every term a normal float32.

    Those of one row are close, since a tensor core may align a sum to the scale of a zero.
    """
    low, high, window = (0, _E4M3_NAN, 16) if format == "nvfp4" else (127 - 48, 127 + 48, 4)
    firsts = rng.integers(low, high - window + 1, (rows, 1), np.uint8)
    steps = rng.integers(0, window, (rows, _DEPTH // BLOCKS[format]), np.uint8)
    return np.asarray(firsts + steps)


class _Factor:
    """Random codes of a format, or small integers of a dtype."""

    def __init__(self, rng: np.random.Generator, kind: str, rows: int, picks: bool) -> None:
        self.kind, shape = kind, (rows, _DEPTH)
        kept = np.eye(_DEPTH, dtype=np.uint8)[rng.permutation(_DEPTH)[:rows]] | (not picks)
        self.data: NDArray[Any]
        if kind in BLOCKS:
            mask = kept * 0xFF if kind == "mxfp8" else kept[:, ::2] * 0x0F | kept[:, 1::2] * 0xF0
            self.data = reference.random_bytes(rng, shape, kind)[0] & mask
            self.scales = _draw_scales(rng, kind, rows)
        else:
            integers = rng.integers(-8, 9, shape) * kept
            self.data = integers.astype(np.float32).astype(numpy_dtype(kind))

    def values(self) -> Reals:
        if self.kind in BLOCKS:
            return reference.decode(self.data, self.scales, self.kind)
        return self.data.astype(np.float64)

    def put(self, memory: Memory, layout: str) -> Any:
        if self.kind not in BLOCKS:
            return view(memory.put(self.data))
        scales = reference.block(self.scales) if layout == "blocked" else self.scales
        return ScaledTensor(
            memory.put(self.data), memory.put(scales), self.kind, scale_layout=layout
        )


def _multiply(memory: Memory, a: _Factor, b: _Factor, layout: str) -> NDArray[Any]:
    shape = len(a.data), len(b.data)
    tile = [min(extent, 128) for extent in shape]
    c = memory.poisoned(shape, np.float32)
    grid = tuple(map(cdiv, shape, tile))
    step = 128 // a.data.itemsize
    kernels.product[grid](a.put(memory, layout), b.put(memory, layout), view(c), *tile, step)
    return memory.get(c)


def single_terms(memory: Memory, a: str, b: str, layout: str = "blocked", rows: int = 256) -> float:
    """Each factor picks in its turn."""
    rng = np.random.default_rng(0)
    for left_picks in (False, True):
        left, right = _Factor(rng, a, rows, left_picks), _Factor(rng, b, 256, not left_picks)
        expected = left.values() @ right.values().T
        reference.compare(_multiply(memory, left, right, layout), expected, 0)
    return 0.0


def nan_scales(memory: Memory, format: str, row: int = 77, column: int = 42) -> float:
    """A NaN among the scales spoils its row or column of the result, and nothing else."""
    rng = np.random.default_rng(0)
    left, right = _Factor(rng, format, 128, False), _Factor(rng, format, 128, True)
    expected = left.values() @ right.values().T
    left.scales[row, 1] = right.scales[column, -1] = _E4M3_NAN if format == "nvfp4" else _E8M0_NAN
    found = _multiply(memory, left, right, "blocked")
    for spoilt in (np.s_[row], np.s_[:, column]):
        if numbers := np.count_nonzero(~np.isnan(found[spoilt])):
            raise WrongResult(f"{numbers} elements that have a NaN among their scales are numbers")
    found[row] = found[:, column] = expected[row] = expected[:, column] = 0
    return reference.compare(found, expected, 0)

"""The formats from their definitions, and the comparison. Nothing here uses Quartile."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Reals = NDArray[np.float64]

POISON = 0xFF
"""Bytes that make a NaN in every type of result and of scale."""

BLOCKS = {"nvfp4": 16, "mxfp4": 32, "mxfp8": 32}

_SUM_TOLERANCE = 1e-3
"""Of a typical element: more than any order of summation costs, and less than a typical term."""

ROUNDING = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}

_CODES = np.arange(256, dtype=np.uint8)
_E2M1 = np.outer((1, -1), (0, 0.5, 1, 1.5, 2, 3, 4, 6)).ravel()
_E4M3 = _CODES.view(ml_dtypes.float8_e4m3fn).astype(np.float64)
_E8M0 = np.append(2.0 ** np.arange(-127, 128), np.nan)


class WrongResult(Exception):
    def __init__(self, message: str, error: float | None = None) -> None:
        super().__init__(message)
        self.error = error


def random_bytes(
    rng: np.random.Generator, shape: tuple[int, ...], format: str
) -> tuple[Bytes, Bytes]:
    """Data and natural scales, in a range so narrow that no term of a sum hides another."""
    *leading, depth = shape
    if format == "mxfp8":
        signs = rng.choice(_CODES[::128], shape)
        data = signs | rng.integers(0x28, 0x50, shape, np.uint8)
    else:
        data = rng.integers(0, 256, (*leading, depth // 2), np.uint8)
    codes = _CODES[0x30:0x41] if format == "nvfp4" else _CODES[126:129]
    return data, rng.choice(codes, (*leading, depth // BLOCKS[format]))


def decode(data: Bytes, scales: Bytes, format: str) -> Reals:
    if format == "mxfp8":
        values = _E4M3[data]
    else:
        pairs = _E2M1[np.stack((data & 15, data >> 4), -1)]
        values = pairs.reshape(*data.shape[:-1], 2 * data.shape[-1])
    factors = (_E4M3 if format == "nvfp4" else _E8M0)[scales]
    return np.asarray(values * np.repeat(factors, BLOCKS[format], -1))


def _blocked_offsets(rows: int, columns: int) -> NDArray[np.int64]:
    r, j = np.indices((rows, columns))
    atom = r // 128 * -(-columns // 4) + j // 4
    return np.asarray(atom * 512 + r % 32 * 16 + r % 128 // 32 * 4 + j % 4)


def block(scales: Bytes) -> Bytes:
    """Natural scales in the blocked layout, with poison as the padding."""
    *batch, rows, columns = scales.shape
    blocked = np.full((*batch, -(-rows // 128), -(-columns // 4), 32, 4, 4), POISON, np.uint8)
    blocked.reshape(*batch, -1)[..., _blocked_offsets(rows, columns)] = scales
    return blocked


def unblock(blocked: Bytes, rows: int, columns: int) -> Bytes:
    return blocked.reshape(*blocked.shape[:-5], -1)[..., _blocked_offsets(rows, columns)]


def compare(found: NDArray[Any], expected: Reals, tolerance: float | Reals | None = None) -> float:
    """The largest difference over a typical element. Raises if any is beyond the tolerance.

    By default that allows for the order of a sum, and for one rounding to the type of `found`.
    """
    typical = float(np.sqrt(np.mean(expected**2)))
    if tolerance is None:
        rounding = ROUNDING[found.dtype.name]
        tolerance = rounding * np.abs(expected) + _SUM_TOLERANCE * typical
    values = found.astype(np.float64)
    differences = np.abs(values - expected)
    error = float(np.max(differences, initial=0, where=np.isfinite(differences))) / typical
    wrong = np.argwhere(~(differences <= tolerance))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise WrongResult(
            f"{len(wrong)} of {found.size} elements are wrong, between {wrong.min(0).tolist()} and "
            f"{wrong.max(0).tolist()}; {np.isnan(values).sum()} are NaN, as if never written\n"
            f"the first is {values[first]:.6g} at {list(first)}, for {expected[first]:.6g}",
            error,
        )
    return error

"""Global scales that are stored as divisors, and read back with the same bits.

The reciprocal of a float32's reciprocal may be its neighbour. So the header lists each divisor for
which that matters, with the scale that it stands for. Other tools can ignore the list.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError

Floats = NDArray[np.float32]

_KEY = "quartile_reciprocals"
_NEAR = 1e-4


class Divisors:
    """Gives different scales different divisors."""

    def __init__(self) -> None:
        self._scales: dict[float, float] = {}

    def invert(self, name: str, scales: Floats) -> Floats:
        with np.errstate(all="ignore"):
            divisors = np.float32(1) / scales
        if not (np.isfinite(divisors) & (divisors > 0)).all():
            raise ArgumentError(f"{name!r} cannot be stored: a scale must be positive and finite")
        result = np.array(divisors, order="C")
        flat = result.reshape(-1)
        for place, scale in enumerate(scales.reshape(-1).tolist()):
            while self._scales.setdefault(float(flat[place]), scale) != scale:
                flat[place] = np.nextafter(flat[place], np.float32(0))
        return result

    @property
    def metadata(self) -> dict[str, str]:
        one = np.float32(1)
        pairs = [pair for pair in self._scales.items() if one / np.float32(pair[0]) != pair[1]]
        return {_KEY: json.dumps(pairs)} if pairs else {}


def read_reciprocals(headers: Iterable[Mapping[str, str]]) -> dict[float, float]:
    """An entry can only ever correct the last bits, so a damaged list is ignored."""
    found = {}
    for text in {header.get(_KEY, "[]") for header in headers}:
        try:
            found.update({d: s for d, s in json.loads(text) if abs(d * s - 1) < _NEAR})
        except (ValueError, TypeError, OverflowError, RecursionError):
            continue
    return found


def invert(divisors: Floats, reciprocals: Mapping[float, float]) -> Floats:
    with np.errstate(all="ignore"):
        scales = np.array(np.float32(1) / divisors, order="C")
    if reciprocals:
        flat = scales.reshape(-1)
        flat[:] = list(map(reciprocals.get, divisors.reshape(-1).tolist(), flat.tolist()))
    return scales

"""Tiles as NumPy arrays of float64 or int64, and the proof that float32 gives the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import DTYPES

_FINEST_STEP = 2.0**-16
_SATURATION = {"float8e4nv": 448.0, "float8e5": 57344.0}

SUM_BITS = 21
"""Fewer than float32 has, since a schedule may form other partial sums than the text does."""


class Ambiguous(Exception):
    """The program does not have exactly one right result."""


def widen(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)


def step(values: NDArray[Any]) -> float:
    """The largest power of two, up to 1, of which all the values are multiples."""
    units = values * (1 / _FINEST_STEP)
    whole = units.astype(np.int64)
    if not (whole == units).all():
        raise Ambiguous("a value is not finite, or has too many bits")
    bits = int(np.bitwise_or.reduce(whole, axis=None)) | int(1 / _FINEST_STEP)
    return (bits & -bits) * _FINEST_STEP


def largest(values: NDArray[Any]) -> float:
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def require_exact_sum(bound: float, unit: float, bits: int = SUM_BITS) -> None:
    """Terms that are multiples of `unit` add up exactly while no sum passes `bound`."""
    if not bound <= unit * 2**bits:
        raise Ambiguous("a sum may be rounded")


def convert(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    if most := _SATURATION.get(dtype):
        values = np.clip(values, -most, most)
    return widen(values.astype(DTYPES[dtype]))


def unwrap(value: Any) -> NDArray[Any]:
    return value.values if isinstance(value, Tile) else np.asarray(value)


def computed(values: Any) -> Tile:
    """The result of arithmetic, which float32 must hold exactly."""
    values = np.asarray(values)
    if values.dtype.kind == "f" and not (values.astype(np.float32) == values).all():
        raise Ambiguous("a result is rounded, or not a number")
    return Tile(values)


def _divide_toward_zero(a: NDArray[Any], b: NDArray[Any]) -> Any:
    return (a - np.fmod(a, b)) // b


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Tile:
        return computed(function(*map(unwrap, operands[::-1] if reflected else operands)))

    return apply


class Tile:
    """A tile or a scalar. `kind` is the dtype or format that it was loaded as or converted to."""

    def __init__(self, values: NDArray[Any], kind: str = "") -> None:
        self.values, self.kind = values, kind

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def T(self) -> Tile:
        return Tile(self.values.T, self.kind)

    def to(self, dtype: str) -> Tile:
        return Tile(convert(self.values, dtype), dtype)

    dequantize = to

    def __getitem__(self, axes: Any) -> Tile:
        return Tile(self.values[axes], self.kind)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __index__(self) -> int:
        return int(self.values)

    __add__ = __radd__ = _operator(np.add)
    __mul__ = __rmul__ = _operator(np.multiply)
    __and__ = __rand__ = _operator(np.bitwise_and)
    __or__ = __ror__ = _operator(np.bitwise_or)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __rtruediv__ = _operator(np.divide, reflected=True)
    __floordiv__ = _operator(_divide_toward_zero)
    __rfloordiv__ = _operator(_divide_toward_zero, reflected=True)
    __mod__, __rmod__ = _operator(np.fmod), _operator(np.fmod, reflected=True)
    __neg__ = _operator(np.negative)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)

"""Operands of every kind, and outputs with a frame, for the library's tests."""

import itertools

import ml_dtypes
import numpy as np
from reference import BLOCK, random_scaled

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
KINDS = [*BLOCK, *HALVES]
PAIRS = [
    (a, b)
    for a, b in itertools.product(KINDS, KINDS)
    if (a in BLOCK) != (b in BLOCK) or a == b or {a, b} == {"mxfp4", "mxfp8"}
]
LEAST_NORMAL_HALF = 2.0**-14


def make(device, rng, shape, kind="nvfp4", layout="blocked", **settings):
    """An operand on the device and its float64 values. Sums of FP4 and plain ones are exact."""
    if kind in BLOCK:
        tensor, values = random_scaled(rng, shape, kind, layout, exact=True, **settings)
    else:
        values = rng.integers(-4, 5, shape).astype(np.float64)
        tensor = values.astype(HALVES[kind])
    return device.put(tensor), values


class Framed:
    """An output of NaNs, amid NaNs that must survive."""

    def __init__(self, device, shape, dtype=np.float32, margin=8):
        *batch, rows, columns = shape
        self._device = device
        self._inside = np.s_[..., 1 : rows + 1, margin : columns + margin]
        self._whole = device.put(np.full((*batch, rows + 2, columns + 2 * margin), np.nan, dtype))
        self.array = self._whole[self._inside]

    def read(self):
        whole = self._device.get(self._whole).astype(np.float64)
        result = whole[self._inside].copy()
        whole[self._inside] = np.nan
        assert np.isnan(whole).all()
        return result


def assert_product(found, x, y, rounding=0.0):
    """Holds each element to the error that its own sum can have."""
    expected, size = x @ y.mT, abs(x) @ abs(y).mT
    assert found.shape == expected.shape
    error = abs(found.astype(np.float64) - expected)
    assert (error <= 2e-6 * size + rounding * np.maximum(abs(expected), LEAST_NORMAL_HALF)).all()

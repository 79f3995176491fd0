"""The contents of a launch's arrays. They are small dyadic numbers, so that sums are exact."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .._checking import reference
from .._checking.reference import BLOCKS, POISON, Bytes, Reals
from .program import Array, Launch, Scaled, Storage

DTYPES: dict[str, np.dtype[Any]] = {
    "float8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8e5": np.dtype(ml_dtypes.float8_e5m2),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    **{name: np.dtype(name) for name in ("float16", "float32", "int8", "uint8", "int32", "int64")},
}

_FP8_CODES = np.arange(-3, 4).astype(DTYPES["float8e4nv"]).view(np.uint8)
_NVFP4_SCALES = np.array([1, 1.5, 2]).astype(DTYPES["float8e4nv"]).view(np.uint8)
_MX_SCALES = np.array([126, 127, 128], np.uint8)


def value_codes(format: str) -> Bytes:
    """The bytes from which a format's data are drawn."""
    return _FP8_CODES if format == "mxfp8" else np.arange(256, dtype=np.uint8)


def scale_codes(format: str) -> Bytes:
    return _NVFP4_SCALES if format == "nvfp4" else _MX_SCALES


def window(flat: NDArray[Any], storage: Storage, array: Array | None = None) -> NDArray[Any]:
    """The storage's elements within its memory, or those of them that `array` has."""
    size = flat.itemsize
    strides = [stride * size for stride in storage.strides]
    whole = np.ndarray(
        storage.shape, flat.dtype, flat.view(np.uint8), storage.start * size, strides
    )
    return whole[tuple(slice(*ends) for ends in array.box)] if array else whole


def _fill(rng: np.random.Generator, storage: Storage) -> NDArray[Any]:
    dtype = DTYPES[storage.dtype]
    flat = np.full(storage.size * dtype.itemsize, POISON, np.uint8).view(dtype)
    if storage.values:
        window(flat, storage)[...] = rng.choice(np.array(storage.values, dtype), storage.shape)
    return flat


@dataclass(frozen=True)
class ScaledData:
    data: Bytes
    scales: Bytes
    """In the natural layout."""
    global_scale: float | NDArray[np.float32] | None

    def decode(self, format: str) -> Reals:
        """The values without the global scale."""
        return reference.decode(self.data, self.scales, format)


def _fill_scaled(rng: np.random.Generator, scaled: Scaled) -> ScaledData:
    *leading, depth = scaled.shape
    width = depth if scaled.format == "mxfp8" else depth // 2
    data = rng.choice(value_codes(scaled.format), (*leading, width))
    scales = rng.choice(scale_codes(scaled.format), (*leading, depth // BLOCKS[scaled.format]))
    if scaled.is_output:
        data[...] = scales[...] = POISON
    if scaled.has_row_scales:
        return ScaledData(data, scales, rng.choice(np.array([-1, 1, 2], np.float32), (*leading, 1)))
    return ScaledData(data, scales, scaled.global_scale)


class Data:
    """An array's contents depend only on the seed and its name, so they survive a reduction."""

    def __init__(self, launch: Launch) -> None:
        def generator(name: str) -> np.random.Generator:
            return np.random.default_rng([launch.seed, *name.encode()])

        self.flat = {name: _fill(generator(name), each) for name, each in launch.storages.items()}
        self.scaled = {
            name: _fill_scaled(generator(name), each)
            for name, each in launch.arguments.items()
            if isinstance(each, Scaled)
        }

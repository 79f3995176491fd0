"""The block-scaled formats from their definitions, sharing no code with Quartile."""

import numpy as np

import quartile as qt

FORMATS = ("nvfp4", "mxfp4", "mxfp8")
BLOCK = {"nvfp4": 16, "mxfp4": 32, "mxfp8": 32}

E2M1 = np.array([sign * size for sign in (1, -1) for size in (0.0, 0.5, 1, 1.5, 2, 3, 4, 6)])
E8M0 = np.append(2.0 ** np.arange(-127, 128), np.nan)


def _e4m3(code):
    exponent, mantissa = code >> 3 & 15, code & 7
    if code & 0x7F == 0x7F:
        return np.nan
    size = mantissa * 2.0**-9 if exponent == 0 else (8 + mantissa) * 2.0 ** (exponent - 10)
    return -size if code & 0x80 else size


E4M3 = np.array([_e4m3(code) for code in range(256)])


def decode(data, scales, format):
    """The float64 values of data bytes with natural scale bytes."""
    if format == "mxfp8":
        values = E4M3[data]
    else:
        values = np.empty((*data.shape[:-1], 2 * data.shape[-1]))
        values[..., 0::2], values[..., 1::2] = E2M1[data & 15], E2M1[data >> 4]
    return values * np.repeat((E4M3 if format == "nvfp4" else E8M0)[scales], BLOCK[format], -1)


def blocked(scales, padding=0xFF):
    """Natural scale bytes in the blocked layout."""
    *batch, rows, columns = scales.shape
    down, across = (rows + 127) // 128, (columns + 3) // 4
    r, j = np.indices((rows, columns))
    offset = (r // 128 * across + j // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + j % 4
    result = np.full((*batch, down * across * 512), padding, np.uint8)
    result[..., offset] = scales
    return result.reshape(*batch, down, across, 32, 4, 4)


def random_bytes(rng, shape, format, exact=False):
    """Data with every finite code, and natural scales in [1/8, 2) or, if `exact`, {1/2, 1, 2}."""
    *leading, depth = shape
    data = rng.integers(0, 256, (*leading, depth if format == "mxfp8" else depth // 2), np.uint8)
    if format == "mxfp8":
        data[data & 0x7F == 0x7F] = 0
    if format == "nvfp4":
        codes = [0x30, 0x38, 0x40] if exact else range(0x20, 0x40)
    else:
        codes = range(126, 129) if exact else range(124, 128)
    return data, rng.choice(np.array(codes, np.uint8), (*leading, depth // BLOCK[format]))


def random_scaled(rng, shape, format="nvfp4", layout="blocked", *, exact=False, global_scale=None):
    """A scaled tensor whose padding is NaN, and its float64 values."""
    data, scales = random_bytes(rng, shape, format, exact)
    values = decode(data, scales, format) * (1 if global_scale is None else global_scale)
    stored = blocked(scales) if layout == "blocked" else scales
    tensor = qt.ScaledTensor(data, stored, format, scale_layout=layout, global_scale=global_scale)
    return tensor, values


def relative_error(found, expected):
    return np.linalg.norm(found.astype(np.float64) - expected) / np.linalg.norm(expected)


class Foreign:
    """An array that is known only through DLPack."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

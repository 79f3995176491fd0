"""float8e4b15, TF32 from descriptors, and FP8 with FP8 scales."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest
from launching import launch, poisoned

import quartile as qt
import quartile.language as tl
from quartile.tools.tensor_descriptor import TensorDescriptor

CODES = np.arange(256)
_EXPONENT, _MANTISSA = CODES >> 3 & 15, CODES & 7
E4B15 = np.where(_EXPONENT, (8 + _MANTISSA) * 2.0 ** (_EXPONENT - 18), _MANTISSA * 2.0**-17)
E4B15[128:] *= -1


class Bytes:
    dtype = tl.float8e4b15

    def __init__(self, array):
        self.array = array

    def data_ptr(self):
        return self.array.ctypes.data

    device = "cpu"


def nearest_code(x):
    """Ties go away from zero."""
    middles = (E4B15[:126] + E4B15[1:127]) / 2
    return np.searchsorted(middles, np.abs(x), side="right") + 128 * np.signbit(x)


@qt.jit
def copy(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.load(x + i))


def test_e4b15_converts_both_ways():
    middles = np.float32((E4B15 + np.roll(E4B15, 1)) / 2)
    x = np.concatenate([np.float32(E4B15), middles, *(np.nextafter(middles, y) for y in (-9, 9))])
    x[:2] = 1e9, -np.inf
    decoded, codes = poisoned(256), poisoned(1024, np.uint8)
    with qt.simulate("sm_90a"):
        copy[(1,)](Bytes(CODES.astype(np.uint8)), decoded, 256)
        copy[(1,)](x, Bytes(codes), 1024)
    np.testing.assert_array_equal(decoded, E4B15)
    np.testing.assert_array_equal(codes, nearest_code(x))


def test_e4b15_constants_and_products(device, rng):
    numbers = (0.0, -0.0, 2.0**-18, -0.3, 1.0625, 0.99, 7.0)

    @qt.jit
    def kernel(x, constants, out):
        for at in tl.static_range(len(numbers)):
            tl.store(constants + at, tl.full((), numbers[at], tl.float8e4b15))
        i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tile = tl.load(x + i).to(tl.float8e4b15, bitcast=True)
        tl.store(out + i, tl.dot(tile, tile.to(tl.float8e5)) + (tile < 0.0) + tl.max(tile))

    x, constants, out = rng.integers(0, 256, (16, 16), np.uint8), poisoned(7), poisoned((16, 16))
    launch(device, kernel, (1,), x, constants, out)
    np.testing.assert_array_equal(constants, E4B15[nearest_code(numbers)])
    a = E4B15[x]
    expected = a @ a.astype(ml_dtypes.float8_e5m2).astype(float) + (a < 0) + a.max()
    np.testing.assert_allclose(out, expected, atol=1e-5)


def test_a_descriptor_rounds_to_tf32(rng):
    @qt.jit
    def kernel(x, out):
        tl.store(out + tl.arange(0, 64), x.load([0]))

    # In this range float16 has TF32's precision.
    x, out = rng.uniform(1, 9, 64).astype(np.float32), poisoned(64)
    x[:4] = 1 + 2**-11, -1 - 3 * 2**-11, np.inf, poisoned(1)[0]
    rounding = TensorDescriptor.from_tensor(x, [64], round_f32_to_tf32=True)
    plain = dataclasses.replace(rounding, round_f32_to_tf32=False)
    with qt.simulate("sm_90a"):
        for descriptor, expected in ((rounding, x.astype(np.float16)), (plain, x)):
            kernel[(1,)](descriptor, out)
            np.testing.assert_array_equal(out, expected)
        with pytest.raises(qt.CompileError, match="round_f32_to_tf32 is for float32"):
            kernel[(1,)](dataclasses.replace(rounding, base=x.view(np.int32)), out)


def test_fp8_takes_fp8_scales(device, rng):
    @qt.jit
    def kernel(x, scales, out):
        rows = tl.arange(0, 32)[:, None]
        i = rows * 32 + tl.arange(0, 32)
        tile, factors = tl.load(x + i), tl.load(scales + rows * 2 + tl.arange(0, 2))
        tl.store(out + i, tl.dot_scaled(tile, factors, "e4m3", tile.to(tl.bfloat16), None, "bf16"))

    x, scales = (rng.uniform(1, 4, (32, n)).astype(ml_dtypes.float8_e4m3fn) for n in (32, 2))
    out = poisoned((32, 32))
    launch(device, kernel, (1,), x, scales, out)
    a = x.astype(float)
    np.testing.assert_allclose(out, a * scales.astype(float).repeat(16, 1) @ a, rtol=1e-6)

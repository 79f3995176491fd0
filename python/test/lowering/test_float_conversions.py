"""Conversions between floats, over every code and every rounding boundary."""

import ml_dtypes
import numpy as np
import pytest

import quartile as qt
import quartile.language as tl

NARROW = {
    "e2m1": (tl.float4e2m1, ml_dtypes.float4_e2m1fn),
    "e4m3": (tl.float8e4nv, ml_dtypes.float8_e4m3fn),
    "e5m2": (tl.float8e5, ml_dtypes.float8_e5m2),
    "e8m0": (tl.float8e8m0, ml_dtypes.float8_e8m0fnu),
}
WIDE = [np.float16, ml_dtypes.bfloat16, np.float32]


@qt.jit
def convert(x, out, VIA: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i).to(VIA).to(out.dtype.element_ty))


def run(device, x, via, dtype, block=1024):
    padded = np.resize(x, qt.cdiv(x.size, block) * block)
    out = device.put(np.full(padded.size, 0.625, dtype))
    convert[(padded.size // block,)](device.put(padded), out, via, block)
    return device.get(out)[: x.size]


def assert_same(actual, expected):
    """Zeros must agree in sign; any NaN will do for another."""
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def get_codes(dtype):
    return np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)


def get_boundaries(dtype, wide=np.float32):
    """Each value and each midpoint with their neighbours, and some that overflow."""
    values = get_codes(dtype).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype(wide)
    beside = [np.nextafter(points, wide(side)) for side in (-np.inf, np.inf)]
    return np.concatenate([points, *beside, np.array([-0.0, 1e9, -1e9, np.inf, -np.inf], wide)])


def saturate(x, dtype):
    most = float(ml_dtypes.finfo(dtype).max)
    return np.clip(x, -most, most).astype(dtype)


@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize("name", ["e4m3", "e5m2", "e8m0"])
def test_every_byte_widens(device, name, wide):
    via, dtype = NARROW[name]
    codes = get_codes(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        assert_same(run(device, codes, via, wide), codes.astype(np.float32).astype(wide))


@pytest.mark.parametrize("block", [32, 256, 1024])
@pytest.mark.parametrize("name", ["e2m1", "e4m3", "e5m2"])
def test_rounding_is_to_even_and_saturates(device, rng, name, block):
    via, dtype = NARROW[name]
    x = rng.permutation(get_boundaries(dtype))
    assert_same(run(device, x, via, np.float32, block), saturate(x, dtype))


def test_e2m1_between_its_ties(device, rng):
    """The encoding changes its step at places of its own, such as 1.775."""
    dtype = ml_dtypes.float4_e2m1fn
    near = np.float32([0.175, 1.775, 4.975]).view(np.int32)[:, None] + np.arange(
        -16, 16, dtype="i4"
    )
    anything = rng.integers(0, 0x7F800000, 4096, np.int32)
    x = np.concatenate([np.append(near, anything).view(np.float32), 8 * rng.random(1 << 15, "f4")])
    x *= rng.choice(np.float32([-1, 1]), x.size)
    assert_same(run(device, x, tl.float4e2m1, np.float32), saturate(x, dtype))


def test_nan_becomes_six_in_e2m1(device):
    x = np.array([np.nan, -np.nan], np.float32)
    assert run(device, x, tl.float4e2m1, np.float16).tolist() == [6, 6]


def test_e8m0_takes_the_nearest_power_of_two(device):
    x = np.array([0, 2.0**-127, 2.0**-126, 1, 1.49, 1.51, -4, 3e38, np.inf, np.nan], np.float32)
    expected = np.array([-127, -127, -126, 0, 0, 1, 2, 127, 127, np.nan])
    assert_same(run(device, x, tl.float8e8m0, np.float32), 2.0**expected)


@pytest.mark.parametrize("name", ["e2m1", "e4m3", "e5m2"])
def test_float64_is_rounded_once(device, name):
    via, dtype = NARROW[name]
    values = np.unique(get_codes(dtype).astype(np.float64))
    values = values[np.isfinite(values)]
    middle = (values[1:] + values[:-1]) / 2
    for side, nearest in ((-np.inf, values[:-1]), (np.inf, values[1:])):
        found = run(device, np.nextafter(middle, side), via, np.float32)
        np.testing.assert_array_equal(found, nearest)


@pytest.mark.parametrize(("via", "step"), [(tl.float16, 2.0**-10), (tl.bfloat16, 2.0**-7)])
def test_float64_is_rounded_once_to_16_bits(device, via, step):
    assert run(device, np.nextafter([1 + step / 2], 2), via, np.float32) == 1 + step


@pytest.mark.parametrize("integer", [np.int8, np.uint8, np.int32, np.uint64])
@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
def test_integers_reach_fp8_through_float32(device, name, integer):
    x, dtype = (np.arange(-128, 128) ** 3).astype(integer), NARROW[name][1]
    assert_same(run(device, x, tl.float32, dtype), saturate(x.astype(np.float32), dtype))


def test_an_integer_is_rounded_as_often_as_the_kernel_says(device):
    x = np.int32([2**24 + 2**16 + 1])
    assert run(device, x, tl.float32, ml_dtypes.bfloat16) == 2**24

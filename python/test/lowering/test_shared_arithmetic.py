"""Arithmetic whose instructions serve several elements: division by one number, and extremes."""

import ml_dtypes
import numpy as np
import pytest

import quartile as qt
import quartile.language as tl

ROWS, COLUMNS = 256, 32


@qt.jit
def divide_rows(x, divisors, out):
    row = tl.program_id(0) * 4
    quotients = tl.div_rn(x.load((row, 0), (4, 1024)), divisors.load((row, 0), (4, 1)))
    out.store((row, 0), quotients)


def random_floats(rng, shape, exponents):
    """With any sign and mantissa."""
    bits = rng.integers(0, 1 << 32, shape, np.uint32) & 0x807FFFFF
    return (bits | rng.choice(np.array(exponents, np.uint32), shape) << 23).view(np.float32)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize(
    "exponents", [range(100, 160), range(64, 72), range(200, 256), range(256)], ids=str
)
def test_division_by_one_number_is_exact(device, rng, exponents):
    x = random_floats(rng, (64, 1024), exponents)
    x[:, :64:3], x[:, 1:64:7] = 0.0, -0.0
    divisors = abs(random_floats(rng, (64, 1), range(255)))
    all_ones = np.nextafter(np.float32(2), np.float32(0))
    divisors[:10, 0] = [6, 448, all_ones, 2.0**60, 2.0**-126, 1e-45, -3, 0, np.inf, np.nan]
    out = device.put(np.full(x.shape, 7, np.float32))
    views = (qt.view(each) for each in (device.put(x), device.put(divisors), out))
    compiled = divide_rows[(16,)](*views)
    assert "rcp.rn" in compiled.asm["ptx"]
    with np.errstate(all="ignore"):
        assert_same(device.get(out), x / divisors)


@qt.jit
def extremes(x, out, AXIS: tl.constexpr):
    tile = x.load((0, 0), (ROWS, COLUMNS))
    out.store((0, 0), tl.max(tile, AXIS))
    out.store((1, 0), tl.min(tile, AXIS))
    out.store((2, 0), tl.max(tl.abs(tile), AXIS))
    out.store((3, 0), tl.min(tl.abs(tile), AXIS))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_extremes_of_16_bit_floats(device, rng, dtype, axis):
    x = rng.integers(0, 1 << 16, (ROWS, COLUMNS), np.uint16).view(dtype)
    x[3], x[:, 5] = np.nan, np.nan
    out = device.put(np.full((4, x.shape[1 - axis]), 7, np.float32))
    extremes[(1,)](qt.view(device.put(x)), qt.view(out), axis)
    with np.errstate(invalid="ignore"):
        wide = np.where(np.isnan(x), np.nan, x.astype(np.float32))
    expected = [
        pick.reduce(each, axis) for each in (wide, abs(wide)) for pick in (np.fmax, np.fmin)
    ]
    np.testing.assert_array_equal(device.get(out), expected)

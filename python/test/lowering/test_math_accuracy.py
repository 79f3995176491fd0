"""The elementary functions against float64, in units in the last place."""

import math

import numpy as np
import pytest

import quartile as qt
import quartile.language as tl

SPECIAL = [0.0, -0.0, 1.0, -1.0, 1e-40, -1e-40, 3e38, -3e38, np.inf, -np.inf, np.nan]
REFERENCES = {
    "exp2": np.exp2,
    "log": np.log,
    "log2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


@qt.jit
def apply(x, out, NAME: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, getattr(tl, NAME)(tl.load(x + i)))


def get_error(device, name, x, reference):
    """The largest error in units in the last place, once the special values agree."""
    out = device.put(np.full_like(x, 0.625))
    apply[(x.size // 256,)](device.put(x), out, name)
    actual = device.get(out)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    return np.max(np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite])))


@pytest.mark.parametrize("name", REFERENCES)
def test_error_is_a_few_units(device, rng, name):
    any_bits = rng.integers(0, 1 << 32, 2048, np.uint32).view(np.float32)
    with np.errstate(invalid="ignore"):
        parts = [
            any_bits,
            rng.normal(0, 2, 4096),
            rng.normal(0, 3000, 2048 - len(SPECIAL)),
            SPECIAL,
        ]
        x = np.concatenate(parts).astype(np.float32)
    assert get_error(device, name, x, REFERENCES[name]) <= 3


def test_error_of_exp_grows_with_its_argument(device, rng):
    assert get_error(device, "exp", rng.uniform(-1, 1, 1024).astype(np.float32), np.exp) <= 3
    assert get_error(device, "exp", rng.uniform(-110, 90, 1024).astype(np.float32), np.exp) <= 128

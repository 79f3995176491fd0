"""The functions of the language that the random programs leave out."""

import math

import numpy as np
import pytest
from kernel_text import define
from launching import AsView, launch, poisoned
from ml_dtypes import bfloat16

import quartile as qt
import quartile.language as tl

PREAMBLE = """
@qt.jit
def compose(a, b, c, d):
    return a * c, b * c + d
"""


def recurrence(x):
    result = x.copy()
    for column in range(1, x.shape[1]):
        result[:, column] += result[:, column - 1] / 2
    return result


def with_nans(x):
    return np.where(x > 0.5, np.nan, x)


EXPRESSIONS = {
    "tl.erf(x) + tl.tanh(x)": lambda x: np.vectorize(math.erf)(x) + np.tanh(x),
    "tl.sin(x) * tl.math.cos(x)": lambda x: np.sin(x) * np.cos(x),
    "tl.log(x.abs()) + tl.log2(tl.sqrt(x * x))": lambda x: np.log(abs(x)) + np.log2(abs(x)),
    "tl.fma(tl.floor(x), tl.ceil(x), 0.5)": lambda x: np.floor(x) * np.ceil(x) + 0.5,
    "tl.clamp(x, -0.5, 0.25) % 0.2": lambda x: np.fmod(np.clip(x, -0.5, 0.25), np.float32(0.2)),
    "tl.softmax(x, 1)": lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    "tl.cumprod(x, 0, reverse=True)": lambda x: np.cumprod(x[::-1], 0)[::-1],
    "tl.associative_scan((x * 0 + 0.5, x), 1, compose)[1]": recurrence,
    "x * 0 + tl.argmax(x, None)": lambda x: x * 0 + x.argmax(),
    "x * 0 + tl.where(x > 0.5, float('nan'), x).argmin(1, keep_dims=True)": lambda x: (
        x * 0 + np.nanargmin(with_nans(x), 1)[:, None]
    ),
    "tl.maximum(tl.where(x > 0.5, float('nan'), x), 0.0, tl.PropagateNan.ALL)": lambda x: (
        np.maximum(with_nans(x), 0)
    ),
    "tl.cat(*x.reshape(8, 16, 2).split()).reshape(8, 32)": lambda x: np.vstack(
        [x[:, ::2], x[:, 1::2]]
    ).reshape(8, 32),
    "x.to(tl.bfloat16, fp_downcast_rounding='rtz')": lambda x: (
        x.view(np.uint32) & 0xFFFF0000
    ).view(np.float32),
    "x.to(tl.bfloat16) * x.to(tl.bfloat16)": lambda x: x.astype(bfloat16) * x.astype(bfloat16),
    "tl.full((8, 32), 1e6, tl.float8e4nv)": lambda x: x * 0 + 448,
    "tl.inline_asm_elementwise('max.f16x2 $0, $1, $2;', '=r,r,r', "
    "[x.to(tl.float16), tl.cast(0, tl.float16)], tl.float16, True, 2)": lambda x: np.maximum(
        x.astype(np.float16), 0
    ),
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(device, rng, tmp_path, expression):
    body = f"x = source.load((0, 0), (8, 32))\nout.store((0, 0), {expression})"
    kernel = define(tmp_path / "expression.py", "source, out", body, PREAMBLE)
    x, out = rng.standard_normal((8, 32), np.float32), poisoned((8, 32))
    launch(device, kernel, (1,), AsView(x), AsView(out))
    np.testing.assert_allclose(out, np.float64(EXPRESSIONS[expression](x)), rtol=1e-5, atol=2e-6)


@qt.jit
def square_high(x):
    x += tl.arange(0, 32)
    tl.store(x, tl.umulhi(tl.load(x), tl.load(x)))


@pytest.mark.parametrize("bits", [32, 64])
def test_umulhi(device, rng, bits):
    x = rng.integers(0, 2**bits, 32, f"uint{bits}")
    expected = [each * each >> bits for each in x.tolist()]
    launch(device, square_high, (1,), x)
    assert x.tolist() == expected


@qt.jit
def swizzle(out):
    i, j = tl.program_id(0), tl.program_id(1)
    row, column = tl.swizzle2d(i, j, 3, 2, 2)
    tl.store(out + row * 2 + column, i * 2 + j)


def test_swizzle2d(device):
    out = poisoned((3, 2), np.int32)
    launch(device, swizzle, (3, 2), out)
    assert out.tolist() == [[0, 2], [1, 3], [4, 5]]


@qt.jit
def update(x, out, NAME: tl.constexpr):
    span = tl.arange(0, 16)
    getattr(tl, NAME)(out + span, tl.load(x + tl.program_id(0) * 16 + span), span < 15)


@pytest.mark.parametrize(
    ("name", "combine", "dtype"),
    [
        ("atomic_add", np.add, np.float16),
        ("atomic_max", np.maximum, np.float32),
        ("atomic_min", np.minimum, np.float32),
        ("atomic_max", np.maximum, np.uint32),
        ("atomic_min", np.minimum, np.int64),
        ("atomic_and", np.bitwise_and, np.int32),
        ("atomic_or", np.bitwise_or, np.int64),
        ("atomic_xor", np.bitwise_xor, np.int32),
    ],
)
def test_atomics(device, rng, name, combine, dtype):
    x = rng.integers(-40, 20, (4, 16)).astype(dtype)
    out = x[3].copy()
    launch(device, update, (3,), x, out, name)
    np.testing.assert_array_equal(out, [*combine.reduce(x, dtype=dtype)[:15], x[3, 15]])


@qt.jit
def add_under_lock(lock, total):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    total += tl.arange(0, 256)
    tl.store(total, tl.load(total) + tl.program_id(0))
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_lock(device):
    total = np.zeros(256, np.int32)
    launch(device, add_under_lock, (6,), np.zeros(1, np.int32), total)
    np.testing.assert_array_equal(total, 15)


@qt.jit
def through_addresses(flags, out, row):
    address = flags.to(tl.int64)
    flag = tl.load(address.to(tl.pointer_type(tl.int1)) + tl.arange(0, 4))
    out.store((0, 0), ~flag)
    out.store((row, 0), flag)


def test_booleans_and_offsets_beyond_32_bits(device):
    flags, out = np.array([True, False, False, True]), np.zeros((1, 4), bool)
    launch(device, through_addresses, (1,), flags, AsView(out), 2**32)
    np.testing.assert_array_equal(out[0], ~flags)


@qt.jit
def padded(x, out):
    descriptor = tl.make_tensor_descriptor(x, [3], [1], [4], padding_option="nan")
    tl.store(out + tl.arange(0, 4), tl.load_tensor_descriptor(descriptor, [0]))


def test_descriptor_pads_with_nan(device):
    out = np.zeros(4, np.float32)
    launch(device, padded, (1,), np.float32([1, 2, 3, 4]), out)
    np.testing.assert_array_equal(out, [1, 2, 3, np.nan])


@qt.jit
def add_below_100(a, b):
    tl.device_assert(a + b < 100, "too large")
    return a + b


@pytest.mark.parametrize("scans", [False, True])
def test_a_combiner_may_assert(scans):
    @qt.jit
    def kernel(x, SCANS: tl.constexpr):
        at = x + tl.arange(0, 64)
        if SCANS:
            tl.store(at, tl.associative_scan(tl.load(at), 0, add_below_100))
        else:
            tl.store(at, tl.reduce(tl.load(at), 0, add_below_100))

    x = np.ones(64, np.int32)
    with qt.simulate("sm_90a"):
        kernel[(1,)](x, scans)
        assert x[-1] == 64
        with pytest.raises(qt.SimulationError, match="too large"):
            kernel[(1,)](x, scans)

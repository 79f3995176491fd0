"""`attention` and its gradients against float64."""

import tracemalloc
from unittest import mock

import attention_support as reference
import numpy as np
import pytest
from attention_support import ALL_FAMILIES, ROUNDING, assert_rows_close, normal
from devices import Device
from ops_support import Framed
from reference import relative_error
from warp_targets import checking_launches

import quartile as qt
from quartile._native import cost

# Heads of q, heads of k, queries, keys, d, and the mask.
CASES = {
    "causal": (4, 2, 150, 290, 128, {"causal": True}),
    "window and sinks": (2, 1, 200, 333, 80, {"causal": True, "window": 70, "sinks": True}),
    "more queries than keys": (1, 1, 200, 37, 64, {"causal": True, "scale": 0.3}),
}
RARER_CASES = {
    "plain": (2, 2, 128, 256, 64, {}),
    "wide": (2, 1, 70, 130, 256, {"causal": True}),
    "odd heads": (3, 1, 33, 200, 96, {"sinks": True}),
    "narrow": (1, 1, 40, 50, 20, {"causal": True, "window": 1}),
    "window alone": (1, 1, 140, 300, 160, {"window": 100}),
    "one query": (6, 2, 1, 700, 128, {"causal": True, "window": 500, "sinks": True}),
}
EVERY_CASE = [*CASES, *(pytest.param(name, marks=pytest.mark.slow) for name in RARER_CASES)]


def make(rng, name, dtype="bfloat16", batch=1):
    """q, k and v, which lie tokens first as a model has them, and the options."""
    heads, sources, queries, keys, size, options = {**CASES, **RARER_CASES}[name]
    extents = (queries, heads), (keys, sources), (keys, sources)
    arrays = [normal(rng, (batch, *each, size), dtype).swapaxes(1, 2) for each in extents]
    if "sinks" in options:
        options = {**options, "sinks": rng.uniform(0, 5, heads).astype(np.float32)}
    return arrays, options


def put(device, options):
    return {**options, "sinks": device.put(options.get("sinks"))}


def check_forward(device, rng, name, dtype, batch=1):
    arrays, options = make(rng, name, dtype, batch)
    out = Framed(device, arrays[0].shape)
    qt.ops.attention(*map(device.put, arrays), out=out.array, **put(device, options))
    assert_rows_close(out.read(), reference.attend(*arrays, **options), ROUNDING[dtype])


def check_backward(device, rng, name, dtype):
    arrays, options = make(rng, name, dtype)
    d_out, moved = normal(rng, arrays[0].shape, dtype), list(map(device.put, arrays))
    out, lse = qt.ops.attention(*moved, return_lse=True, **put(device, options))
    expected = reference.find_weights(*arrays[:2], **options)[2]
    np.testing.assert_allclose(device.get(lse), expected, atol=1e-4)
    found = qt.ops.attention_backward(device.put(d_out), *moved, out, lse, **put(device, options))
    assert len(found) == 3 + ("sinks" in options)
    for each, wanted in zip(
        found, reference.find_gradients(d_out, *arrays, **options), strict=False
    ):
        error = np.linalg.norm(device.get(each).astype(np.float64) - wanted)
        assert error <= 2 * ROUNDING[dtype] * max(np.linalg.norm(wanted), 1)


def check_format(device, rng, name, format):
    """The means are far larger than what varies, so only smoothing keeps the error small."""
    arrays, options = make(rng, name, "float16")
    for x, size in zip(arrays, (1, 8, 1), strict=True):
        x += size * normal(rng, (1, x.shape[1], 1, x.shape[3]), "float16")
    if "sinks" in options:
        options["sinks"] = np.median(reference.find_weights(*arrays[:2])[2][0], 1).astype("f4")
    moved = map(device.put, arrays)
    out, lse = qt.ops.attention(*moved, format=format, return_lse=True, **put(device, options))
    bound = {"nvfp4": 0.12, "mxfp8": 0.035}[format]
    assert 1e-3 < relative_error(device.get(out), reference.attend(*arrays, **options)) < bound
    expected = reference.find_weights(*arrays[:2], **options)[2]
    np.testing.assert_allclose(device.get(lse), expected, atol=12 * bound)


@pytest.mark.parametrize("name", EVERY_CASE)
def test_forward(device, rng, name):
    check_forward(device, rng, name, "float16" if "window" in name else "bfloat16", batch=2)


@pytest.mark.parametrize("name", EVERY_CASE[1:])
def test_backward(device, rng, name):
    check_backward(device, rng, name, "bfloat16")


@pytest.mark.parametrize(("name", "format"), [("causal", "nvfp4"), ("window and sinks", "mxfp8")])
def test_formats(device, rng, name, format):
    check_format(device, rng, name, format)


@pytest.mark.parametrize("target", ["sm_80", "sm_120a"])
def test_warps_that_multiply_by_themselves(rng, target):
    with qt.simulate(target):
        check_backward(Device(target), rng, "window and sinks", "float16")
        check_format(Device(target), rng, "more queries than keys", "nvfp4")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "causal", "odd heads", "wide"])
@pytest.mark.parametrize("target", cost.TARGETS)
def test_every_target(rng, target, name):
    with qt.simulate(target):
        with checking_launches():
            check_forward(Device(target), rng, name, "bfloat16")
        if target in ALL_FAMILIES:
            check_backward(Device(target), rng, name, "float16")
            for format in ("nvfp4", "mxfp8"):
                check_format(Device(target), rng, name, format)


@pytest.mark.parametrize(
    "shape", [(0, 2, 5, 7), (1, 0, 5, 7), (1, 2, 0, 7), (1, 2, 5, 0), (1, 2, 1, 0)]
)
def test_empty_axes(rng, shape):
    batch, heads, queries, keys = shape
    q, k = normal(rng, (batch, heads, queries, 32)), normal(rng, (batch, heads, keys, 32))
    with qt.simulate("sm_90a"):
        out, lse = qt.ops.attention(q, k, k, return_lse=True, out=np.full_like(q, np.nan))
        gradients = qt.ops.attention_backward(q, q, k, k, out, lse)
        others = [qt.ops.attention(q, k, k, format=format) for format in (None, "nvfp4")]
    assert not any(each.any() for each in (out, *gradients, *others)) and (lse == -np.inf).all()


@pytest.mark.parametrize("target", ["sm_90a", pytest.param("sm_100a", marks=pytest.mark.slow)])
def test_any_strides(rng, target):
    q = normal(rng, (1, 2, 128, 70)).swapaxes(2, 3)
    k = normal(rng, (1, 2, 140, 256))[:, ::-1, ::-1, ::2]
    v = np.broadcast_to(normal(rng, (1, 1, 140, 129))[..., 1:], k.shape)
    with qt.simulate(target):
        found = qt.ops.attention(q, k, v, out=np.empty((128, 70, 2, 1), np.float32).T)
    assert_rows_close(found, reference.attend(q, k, v), ROUNDING["bfloat16"])


@pytest.mark.parametrize("format", [None, "nvfp4"])
def test_memory_grows_with_the_length_and_not_its_square(format):
    def skip(kernel, grid):  # A mock would keep the arguments alive.
        return lambda *args, **options: None

    def measure(tokens):
        x = np.zeros((1, 1, tokens, 64), np.float16)
        with qt.simulate("sm_90a"), mock.patch.object(qt.JITFunction, "__getitem__", skip):
            tracemalloc.start()
            out, lse = qt.ops.attention(x, x, x, causal=True, format=format, return_lse=True)
            qt.ops.attention_backward(x, x, x, x, out, lse, causal=True)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return peak / x.nbytes

    assert 4 <= measure(1 << 17) < 5


def test_a_row_keeps_its_bits_under_batch_invariance(rng):
    (q, k, v), _ = make(rng, "causal")
    with qt.simulate("sm_90a"), qt.ops.batch_invariant():
        among, alone = (qt.ops.attention(rows, k, v, causal=True) for rows in (q, q[:, :, -1:]))
    assert (alone == among[:, :, -1:]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": (1, 3, 8, 64), "v": (1, 3, 8, 64)}, "3 heads of k must divide the 4 heads of q"),
        ({"k": (1, 2, 8, 32)}, "k must have heads of 64 like q"),
        ({"v": (1, 2, 9, 64)}, r"v must have shape \(1, 2, 8, 64\)"),
        ({"k": (2, 2, 8, 64)}, r"k must have shape \(1, 2, 8, 64\)"),
        ({"q": (4, 8, 64)}, r"q must have axes \[batch, heads, tokens, d\]"),
        (dict.fromkeys("qkv", (1, 1, 8, 264)), "1 to 256 elements"),
        ({"v": np.zeros((1, 2, 8, 64), np.float16)}, "v must be bfloat16"),
        ({"sinks": (2,)}, r"sinks must have shape \(4,\)"),
        ({"window": 0}, "window must be a positive integer"),
        ({"scale": -1.0}, "scale must be a positive number"),
        ({"format": "mxfp4"}, "format must be 'nvfp4', 'mxfp8' or None"),
    ],
)
def test_refusals(rng, change, message):
    given = {"q": (1, 4, 8, 64), "k": (1, 2, 8, 64), "v": (1, 2, 8, 64), **change}
    arguments = {n: normal(rng, x) if isinstance(x, tuple) else x for n, x in given.items()}
    with qt.simulate("sm_90a"), pytest.raises(qt.LaunchError, match=message):
        qt.ops.attention(**arguments)

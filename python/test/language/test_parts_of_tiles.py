"""Slices, `where` and `cat` of plain and scaled tiles, `axis=` in `quantize`, and odd K."""

import numpy as np
import pytest
from kernel_text import define
from launching import AsView, launch, poisoned, small_integers
from reference import random_scaled

import quartile as qt

PLAIN = {
    "x[16:32]": lambda x: x[16:32],
    "x[:, -8:]": lambda x: x[:, -8:],
    "x[5][None] + x[..., 3, None]": lambda x: x[5][None] + x[..., 3, None],
    "x * x[-1, 2]": lambda x: x * x[-1, 2],
    "tl.cat(x[:, 32:], x[:, :32], dim=1)": lambda x: np.roll(x, 32, 1),
}
ROWS = "(tl.arange(0, 32) % 3 == 0)[:, None]"
PICKED = np.arange(32)[:, None] % 3 == 0
SCALED = {
    "x[8:16, 32:]": lambda x, y: x[8:16, 32:],
    "y.T[:32, 16:]": lambda x, y: y.T[:32, 16:],
    f"tl.where({ROWS}, x, y)": lambda x, y: np.where(PICKED, x, y),
    f"tl.where({ROWS}.T, 0, y.T)": lambda x, y: np.where(PICKED, 0, y).T,
    "tl.where(tl.program_id(0) > 0, x, y)": lambda x, y: y,
    "tl.cat(x, y)": lambda x, y: np.concatenate([x, y]),
    "tl.cat(y[:, 32:], y[:, :32], dim=1)": lambda x, y: np.roll(y, 32, 1),
}
LOAD = "x, y = a.load((0, 0), (32, 64)), b.load((0, 0), (32, 64))\n"


def run(device, tmp_path, body, a, b, expected):
    c = poisoned(expected.shape)
    given = (AsView(each) if isinstance(each, np.ndarray) else each for each in (a, b, c))
    launch(device, define(tmp_path / "kernel.py", "a, b, c", body), (1,), *given)
    np.testing.assert_array_equal(c, expected)


def make_pair(rng, format):
    factors = 2.0 ** rng.integers(-2, 3, (32, 1)).astype(np.float32)
    made = [random_scaled(rng, (32, 64), format, global_scale=each) for each in (0.5, factors)]
    return zip(*made, strict=True)


@pytest.mark.parametrize("expression", PLAIN)
def test_plain_tiles(device, tmp_path, rng, expression):
    a = small_integers(rng, (32, 64))
    run(device, tmp_path, f"{LOAD}c.store((0, 0), {expression})", a, a, PLAIN[expression](a))


@pytest.mark.parametrize("format", ["nvfp4", "mxfp8"])
@pytest.mark.parametrize("expression", SCALED)
def test_scaled_tiles(device, tmp_path, rng, expression, format):
    tensors, values = make_pair(rng, format)
    body = f"{LOAD}c.store((0, 0), {expression}.dequantize())"
    run(device, tmp_path, body, *tensors, SCALED[expression](*values))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x[:, :8]", "whole blocks of 16"),
        ("tl.where(tl.arange(0, 64) < 3, x, y)", "picks whole rows"),
        ("tl.where(True, x, 1.0)", "needs another of the same format and shape"),
        ("tl.cat(x[:, :32], y[:, :32].T)", "with its blocks along the same axis"),
        ("tl.cat(x, y, dim=1)", "different global scales"),
    ],
)
def test_refusals(tmp_path, rng, expression, message):
    kernel = define(
        tmp_path / "k.py", "a, b, c", f"{LOAD}c.store((0, 0), {expression}.dequantize())"
    )
    tensors, _ = make_pair(rng, "nvfp4")
    with qt.simulate("sm_90a"), pytest.raises(qt.Error, match=message):
        kernel[(1,)](*tensors, qt.view(poisoned((64, 128))))


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_quantising_along_the_rows_gives_a_right_factor(device, tmp_path, rng, format):
    a, b = small_integers(rng, (64, 64)), rng.standard_normal((64, 32)).astype(np.float32)
    body = (
        f"x = tl.quantize(a.load((0, 0), (64, 64)), {format!r}, 1.0)\n"
        f"y = tl.quantize(b.load((0, 0), (64, 32)), {format!r}, 0.5, axis=0)\n"
        "c.store((0, 0), tl.dot(x, y))"
    )
    x, y = qt.quantize(a, format, global_scale=1.0), qt.quantize(b.T, format, global_scale=0.5)
    run(device, tmp_path, body, a, b, x.dequantize() @ y.dequantize().T)


@pytest.mark.parametrize(
    ("depth", "kinds"),
    [(80, "float16 float16"), (96, "mxfp4 mxfp4"), (80, "nvfp4 nvfp4"), (96, "float16 nvfp4")],
)
def test_a_depth_that_is_no_power_of_two(device, tmp_path, rng, depth, kinds):
    """What follows a tile along K is the next one's, and must not count twice."""

    def make(kind):
        if kind == "float16":
            return [small_integers(rng, (64, 3 * depth))] * 2
        return random_scaled(rng, (64, 3 * depth), kind, "natural", exact=True)

    (a, x), (b, y) = map(make, kinds.split())
    body = (
        "acc = tl.zeros((64, 64), tl.float32)\n"
        f"for k in range(0, a.shape[1], {depth}):\n"
        f"    acc = tl.dot(a.load((0, k), (64, {depth})), b.load((0, k), (64, {depth})).T, acc)\n"
        "c.store((0, 0), acc)"
    )
    run(device, tmp_path, body, a, b, x.astype(np.float64) @ y.astype(np.float64).T)

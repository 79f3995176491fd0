"""Tiles whose extents are not powers of two: each op gives the right result, or is refused."""

import numpy as np
import pytest
from kernel_text import define
from launching import AsView, launch, poisoned, product, small_integers

import quartile as qt
import quartile.language as tl

LOAD = "x = a.load((8, 16), (48, 64))\n"
RIGHT = {
    "x * 2 + tl.full((48, 64), 1, tl.float32)": lambda x: x * 2 + 1,
    "x.T": lambda x: x.T,
    "x - tl.max(x, 1)[:, None]": lambda x: x - x.max(1, keepdims=True),
    "tl.argmax(x, 1)[:, None]": lambda x: x.argmax(1)[:, None],
    "tl.cumsum(x, 1)": lambda x: x.cumsum(1),
    "tl.reshape(x, (96, 32))": lambda x: x.reshape(96, 32),
    "tl.sum(tl.reshape(x.T, (64, 3, 16)), 2)": lambda x: x.T.reshape(64, 3, 16).sum(2),
    "tl.interleave(x, -x)": lambda x: np.stack([x, -x], 2).reshape(48, 128),
    "tl.interleave(x.T, -x.T)": lambda x: np.stack([x.T, -x.T], 2).reshape(64, 96),
    "tl.split(tl.reshape(x, (48, 32, 2)))[1]": lambda x: x[:, 1::2],
    "tl.dot(x, x.T)": lambda x: x @ x.T,
    "tl.dot(x.T, x)": lambda x: x.T @ x,
    "x[32:, :24]": lambda x: x[32:, :24],
}
REFUSED = [
    "tl.sum(x, 0)[None, :]",
    "tl.cumsum(x, 0)",
    "tl.sum(x[24:], 1)[None, :]",
    "tl.reshape(x.T, (96, 32))",
    "tl.reshape(x, (64, 48))",
    "tl.softmax(x, 0)",
    "tl.cat(tl.sum(x, 1), tl.sum(x, 1), can_reorder=True)[None, :]",
]


def run(device, tmp_path, a, body):
    c = poisoned((160, 160))
    launch(device, define(tmp_path / "kernel.py", "a, c", body), (1,), AsView(a), AsView(c))
    return c


def framed(tile):
    whole = poisoned((160, 160))
    whole[: len(tile), : tile.shape[1]] = tile
    return whole


@pytest.mark.parametrize("expression", RIGHT)
def test_ops_leave_the_padding_alone(device, rng, tmp_path, expression):
    a = small_integers(rng, (80, 80), np.float32)
    wanted = RIGHT[expression](a[8:56, 16:])
    found = run(device, tmp_path, a, f"{LOAD}c.store((0, 0), {expression})")
    np.testing.assert_array_equal(found, framed(wanted))


@pytest.mark.parametrize("expression", REFUSED)
def test_ops_that_would_mix_in_the_padding_are_refused(target, tmp_path, expression):
    kernel = define(tmp_path / "kernel.py", "a, c", f"{LOAD}c.store((0, 0), {expression})")
    a, c = (qt.view(np.zeros((80, 80), np.float32)) for _ in range(2))
    with pytest.raises(qt.CompileError, match=r"powers? of two"):
        kernel[(1,)](a, c)


@pytest.mark.parametrize("row", [-2147483648, -60, -20, 130, 2147483640])
def test_a_store_at_the_edges(device, rng, tmp_path, row):
    a = small_integers(rng, (80, 80), np.float32)
    wanted = poisoned((160, 160))
    for index in range(max(row, 0), min(row + 48, 160)):
        wanted[index, :64] = a[8 + index - row, 16:]
    np.testing.assert_array_equal(run(device, tmp_path, a, f"{LOAD}c.store(({row}, 0), x)"), wanted)


def test_no_pointer_is_made_of_the_padding(device, rng, tmp_path):
    a = small_integers(rng, (80, 80), np.float32)
    a[56:] = 1e9
    found = run(device, tmp_path, a, f"{LOAD}c.store((0, 0), tl.load(a.base + x.to(tl.int32) + 4))")
    np.testing.assert_array_equal(found, framed(a[0, a[8:56, 16:].astype(int) + 4]))


@pytest.mark.parametrize(("m", "n"), [(64, 56), (56, 128)])
def test_the_least_extent_that_is_no_multiple_of_16(device, rng, m, n):
    @qt.jit
    def kernel(a, b, c, M: tl.constexpr, N: tl.constexpr):
        c.store((0, 0), tl.dot(a.load((0, 0), (M, 64)), b.load((0, 0), (N, 64)).T))

    a, b = small_integers(rng, (2, 128, 64))
    c, expected = poisoned((2, 128, 128))
    launch(device, kernel, (1,), AsView(a), AsView(b), AsView(c), m, n)
    expected[:m, :n] = product(a[:m], b[:n].T)
    np.testing.assert_array_equal(c, expected)


def test_a_tile_that_is_too_large_once_padded(target):
    @qt.jit
    def kernel(a, c):
        x = a.load((0, 0), (16, 65536))
        c.store((0, 0), tl.dot(x, x.T))

    with pytest.raises(
        qt.OutOfResources, match=r"padded for the tensor cores, this dot is \d+x65536"
    ):
        kernel[(1,)](qt.view(np.zeros((16, 64), np.float16)), qt.view(poisoned((16, 16))))

"""Every fill of a ring must be waited for by all its consumers, and by at least one."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product
from reference import FORMATS, random_scaled

import quartile as qt
import quartile.language as tl


@qt.jit
def both_sides(a, b, c, ORDER: tl.constexpr):
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, a.shape[1], 128):
        tiles = a.load((0, k), (64, 128)), b.load((0, k), (64, 128))
        for left, right in ORDER:
            acc = tl.dot(tiles[left], tiles[right].T, acc)
    c.store((0, 0), acc)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("order", [((0, 1), (1, 1)), ((0, 0), (1, 0)), ((0, 1), (1, 0))], ids=str)
def test_a_tile_on_both_sides(device, rng, format, order):
    # Rows of these natural scales are no multiple of 16 bytes, so threads stage them.
    a, b = (random_scaled(rng, (64, 384), format, "natural", exact=True) for _ in range(2))
    c = poisoned((64, 64))
    launch(device, both_sides, (1,), a[0], b[0], AsView(c), order)
    values = a[1], b[1]
    expected = sum(product(values[left], values[right].T) for left, right in order)
    np.testing.assert_allclose(c, expected, atol=1e-5 * np.abs(expected).max())


@qt.jit
def square(a, k):
    return a.load((0, k * 64), (64, 64))


@qt.jit
def in_nested_loops(a, count, n):
    unused = tl.zeros((64, 64), tl.float32)
    for i in range(n):
        for k in range(n):
            tl.atomic_add(count, 1)
            unused = tl.dot(square(a, k), square(a, i), unused)


@qt.jit
def under_a_branch(a, count, n):
    unused, k = tl.zeros((64, 64), tl.float32), 0
    while k < n * n:
        tl.atomic_add(count, 1)
        if k > 0:
            unused = tl.dot(square(a, k), square(a, 0), unused)
        k += 1


@qt.jit
def taking_turns(a, count, n):
    first, second = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32)
    for k in range(n * n):
        tl.atomic_add(count, 1)
        first, second = second, tl.dot(square(a, k), square(a, 0), first)


@pytest.mark.parametrize("kernel", [in_nested_loops, under_a_branch, taking_turns], ids=str)
def test_an_unused_product_is_not_computed(device, kernel):
    count = np.zeros(1, np.int32)
    compiled = launch(device, kernel, (1,), AsView(np.ones((64, 256), np.float16)), count, 2)
    assert count[0] == 4
    assert "mma" not in compiled.asm["ptx"]

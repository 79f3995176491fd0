"""Unusual ways for factors to reach a dot, and for its result to leave it.

Each kernel runs with and without roles, which must never change a result or stall.
"""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product, small_integers
from reference import random_scaled

import quartile as qt
import quartile.language as tl

S = tl.constexpr(64)
# More than any ring has slots.
STEPS = 11


@pytest.fixture(params=[True, False], ids=["roles", "one_role"])
def options(request):
    return {"warp_specialize": request.param}


@pytest.fixture
def check(device, rng, options):
    """Runs `kernel(a, b, c, steps)` on stacks of square matrices and compares `c`."""

    def check(kernel, reference):
        a, b = (small_integers(rng, (STEPS, 64, 64)) for _ in range(2))
        expected = reference(a.astype(np.float64), b.astype(np.float64))
        c = poisoned(expected.shape)
        launch(device, kernel, (1,), AsView(a), AsView(b), AsView(c), STEPS, **options)
        np.testing.assert_array_equal(c, expected)

    return check


@qt.jit
def at(stack, i):
    return stack.load((i, 0, 0), (S, S))


@qt.jit
def zeros():
    return tl.zeros((S, S), tl.float32)


def test_a_dot_under_a_branch_that_its_loads_are_outside(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc = zeros()
        for i in range(steps):
            x, y = at(a, i), at(b, i)
            if i % 4 == 0:
                acc = tl.dot(x, y, acc)
        c.store((0, 0), acc)

    check(kernel, lambda a, b: (a @ b)[::4].sum(0))


def test_a_dot_in_each_arm(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc = zeros()
        for i in range(steps):
            x = at(a, i)
            if i % 2 == 0:
                acc = tl.dot(x, at(b, i), acc)
            else:
                y = at(b, i)
                acc = tl.dot(y, x.T, acc)
        c.store((0, 0), acc)

    check(kernel, lambda a, b: (a @ b)[::2].sum(0) + (b @ a.transpose(0, 2, 1))[1::2].sum(0))


def test_a_dot_in_a_while_loop(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc, i = zeros(), 0
        while i < steps:
            acc = tl.dot(at(a, i), at(b, i), acc)
            i += 1
        c.store((0, 0), acc)

    check(kernel, lambda a, b: (a @ b).sum(0))


def test_a_product_as_either_factor(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc = zeros()
        for i in range(steps):
            x = at(a, i)
            p = tl.dot(x, at(b, i)).to(tl.float16)
            acc = tl.dot(p, x, acc)
            acc = tl.dot(x, p, acc)
        c.store((0, 0), acc)

    check(kernel, lambda a, b: (a @ b @ a + a @ a @ b).sum(0))


def test_a_factor_that_outlives_many_products(check):
    @qt.jit
    def kernel(a, b, c, steps):
        x = at(a, 0)
        for i in range(steps):
            c.store((i, 0, 0), tl.dot(x, at(b, i)))

    check(kernel, lambda a, b: a[0] @ b)


def test_constant_factors(check):
    @qt.jit
    def kernel(a, b, c, steps):
        twos = tl.full((S, S), 2, tl.float16)
        acc = tl.dot(twos, twos)
        for i in range(steps):
            acc = tl.dot(twos, at(b, i), tl.dot(at(a, i), twos, acc))
        c.store((0, 0), acc)

    twos = np.full((64, 64), 2)
    check(kernel, lambda a, b: twos @ twos + (twos @ b + a @ twos).sum(0))


def test_factors_carried_by_the_loop(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc, x, y = zeros(), at(a, 0), at(b, 0)
        for i in range(steps):
            acc = tl.dot(x, y, acc)
            x, y = at(a, i + 1), at(b, i + 1)
        c.store((0, 0), acc)

    check(kernel, lambda a, b: (a @ b).sum(0))


def test_a_factor_that_is_also_added(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc, total = zeros(), zeros()
        for i in range(steps):
            x = at(a, i)
            acc = tl.dot(x, at(b, i) + x, acc)
            total += x
        c.store((0, 0), acc - total)

    check(kernel, lambda a, b: (a @ (b + a) - a).sum(0))


def test_accumulators_that_change_places(check):
    @qt.jit
    def kernel(a, b, c, steps):
        first, second = zeros(), zeros()
        for i in range(steps):
            x, y = at(a, i), at(b, i)
            first, second = tl.dot(y, x, second), tl.dot(x, y, first)
        c.store((0, 0, 0), first)
        c.store((1, 0, 0), second)

    def reference(a, b):
        first = second = 0
        for x, y in zip(a, b, strict=True):
            first, second = y @ x + second, x @ y + first
        return np.stack([first, second])

    check(kernel, reference)


def test_every_partial_sum_is_stored(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc = zeros()
        for i in range(steps):
            acc = tl.dot(at(a, i), at(b, i), acc)
            c.store((i, 0, 0), acc)

    check(kernel, lambda a, b: (a @ b).cumsum(0))


def test_a_product_that_is_seldom_read(check):
    @qt.jit
    def kernel(a, b, c, steps):
        for i in range(steps):
            p = tl.dot(at(a, i), at(b, i))
            tl.dot(at(b, i), at(b, i))
            if i == 1:
                c.store((0, 0), p)

    check(kernel, lambda a, b: a[1] @ b[1])


def test_a_load_steered_by_a_factor(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc = zeros()
        for i in range(steps):
            x = at(a, i)
            acc = tl.dot(x, at(b, tl.sum(x.to(tl.int32)) & 3), acc)
        c.store((0, 0), acc)

    check(kernel, lambda a, b: (a @ b[a.sum((1, 2)).astype(int) & 3]).sum(0))


def test_a_branch_steered_by_a_product(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc = zeros()
        for i in range(steps):
            x, y = at(a, i), at(b, i)
            if tl.sum(tl.dot(x, y)) > 0:
                acc = tl.dot(y, x, acc)
        c.store((0, 0), acc)

    check(kernel, lambda a, b: (b @ a)[(a @ b).sum((1, 2)) > 0].sum(0))


def test_one_sum_of_dots_of_different_types(check):
    @qt.jit
    def kernel(a, b, c, steps):
        acc = zeros()
        for i in range(steps):
            x, y = at(a, i), at(b, i)
            acc = tl.dot(x, y, acc)
            acc = tl.dot(y.to(tl.float8e4nv), x.to(tl.float8e4nv), acc)
        c.store((0, 0), acc)

    check(kernel, lambda a, b: (a @ b + b @ a).sum(0))


def test_a_low_rank_correction_to_a_scaled_product(device, rng, options):
    @qt.jit
    def kernel(a, b, down, up, c):
        acc = tl.zeros((128, 128), tl.float32)
        for k in range(0, a.shape[1], 128):
            acc = tl.dot(a.load((0, k), (128, 128)), b.load((0, k), (128, 128)).T, acc)
        c.store((0, 0), tl.dot(down.load((0, 0), (128, 16)), up.load((0, 0), (16, 128)), acc))

    (a, x), (b, y) = (random_scaled(rng, (128, 384), exact=True) for _ in range(2))
    down, up, c = (
        small_integers(rng, (128, 16)),
        small_integers(rng, (16, 128)),
        poisoned((128, 128)),
    )
    launch(device, kernel, (1,), a, b, AsView(down), AsView(up), AsView(c), **options)
    np.testing.assert_array_equal(c, x @ y.T + product(down, up))


@pytest.mark.parametrize("rows", [4, 16])
def test_padding_reads_nothing_past_unmasked_pointers(device, rng, rows):
    @qt.jit
    def kernel(a, b, c, tiles, ROWS: tl.constexpr):
        if tl.program_id(0) >= tiles:
            return
        i, j = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, 16)
        here = i[:, None] * 16 + j[None, :]
        tl.store(c + here, tl.dot(tl.load(a + here), tl.load(b + j[:, None] * 16 + j[None, :])))

    a, b = small_integers(rng, (3 * rows, 16)), small_integers(rng, (16, 16))
    c = poisoned(a.shape)
    launch(device, kernel, (8,), a, b, c, 3, rows)
    np.testing.assert_array_equal(c, product(a, b))

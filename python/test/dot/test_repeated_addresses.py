"""A tile may name an element twice. All of its load still comes before any of its store."""

import numpy as np
import pytest
from launching import launch, product, small_integers

import quartile as qt
import quartile.language as tl


@qt.jit
def add_product(a, b, c, rows, columns, depth, CLAMPS: tl.constexpr):
    m, n, k = tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
    if CLAMPS:
        m, n = tl.minimum(m, rows - 1), tl.minimum(n, columns - 1)
    else:
        m, n = m % rows, n % columns
    acc = tl.zeros((128, 128), tl.float32)
    for start in range(0, depth, 64):
        left = tl.load(a + m[:, None] * depth + (start + k)[None, :])
        right = tl.load(b + n[:, None] * depth + (start + k)[None, :])
        acc = tl.dot(left, right.T, acc)
    places = c + m[:, None] * columns + n[None, :]
    tl.store(places, tl.load(places) + acc)


@pytest.mark.parametrize("clamps", [False, True])
@pytest.mark.parametrize("options", [{}, {"num_ctas": 2}, {"split_k": 2}], ids=str)
def test_adding_to_an_output_smaller_than_the_tile(device, rng, clamps, options):
    a, b = small_integers(rng, (48, 128)), small_integers(rng, (48, 128))
    c = small_integers(rng, (48, 48), np.float32)
    expected = c + product(a, b.T)
    launch(device, add_product, (1,), a, b, c, 48, 48, 128, clamps, **options)
    np.testing.assert_array_equal(c, expected)

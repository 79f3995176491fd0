"""A loop makes Python's trips even where its counter ends near the limit of its type."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product, small_integers

import quartile as qt
import quartile.language as tl

MOST = 2**31 - 1
RANGES = [
    (MOST - 100, MOST, 64),
    (0, MOST, 2**30),
    (-MOST - 1, MOST, 2**30 + 1),
    (-MOST - 1, MOST, 2**30),
    (MOST, -MOST, 64),
    (5, 200, 64),
    (2**63 - 100, 2**63 - 1, 64),
]
DESCENDING = [(MOST, MOST - 100, -64), (MOST, 0, -(2**30))]


@qt.jit
def record(out, start, end, step):
    trips = 0
    for counter in range(start, end, step):
        tl.device_assert(trips < 8, "too many trips")
        tl.store(out + trips, counter)
        trips = trips + 1


@qt.jit
def record_constants(out, START: tl.constexpr, END: tl.constexpr, STEP: tl.constexpr):
    record(out, START, END, STEP)


@pytest.mark.parametrize(
    ("kernel", "bounds"),
    [(record, each) for each in RANGES]
    + [(record_constants, each) for each in RANGES + DESCENDING],
)
def test_the_trips_are_those_of_range(device, kernel, bounds):
    out = np.full(8, -7, np.int64)
    launch(device, kernel, (1,), out, *bounds)
    expected = list(range(*bounds))
    assert out.tolist() == expected + [-7] * (8 - len(expected))


@qt.jit
def multiply_from(a, b, c, start, end):
    acc = tl.zeros((128, 64), tl.float32)
    for counter in range(start, end, 64):
        k = (counter - start) // 64 * 64
        tl.device_assert((k >= 0) & (k < 192), "too many trips")
        acc = tl.dot(a.load((0, k), (128, 64)), b.load((0, k), (64, 64)).T, acc)
    c.store((0, 0), acc)


@pytest.mark.parametrize("split_k", [1, 2, 4])
def test_a_product_whose_counter_ends_at_the_limit(device, rng, split_k):
    a, b, c = small_integers(rng, (128, 192)), small_integers(rng, (64, 192)), poisoned((128, 64))
    views = map(AsView, (a, b, c))
    launch(device, multiply_from, (1,), *views, MOST - 150, MOST, split_k=split_k)
    np.testing.assert_array_equal(c, product(a, b.T))

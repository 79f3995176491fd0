"""Atomic loads and stores, and waiting for another program."""

import numpy as np
import pytest
from launching import launch, once, poisoned

import quartile as qt
import quartile.language as tl


@once
@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.int32, np.float64])
def test_load_and_store(device, rng, dtype):
    @qt.jit
    def kernel(x, out):
        i = tl.arange(0, 512)
        (out + i).atomic_store(tl.atomic_load(x + i, i < 300), i < 290, "relaxed", "sys")

    x, out = rng.integers(-3, 3, 300).astype(dtype), np.ones(300, dtype)
    launch(device, kernel, (1,), x, out)
    np.testing.assert_array_equal(out, [*x[:290], *[1] * 10])


@once
def test_programs_hand_sums_on(device, rng):
    @qt.jit
    def kernel(x, tickets, flags):
        turn, i = tl.atomic_add(tickets, 1), tl.arange(0, 256)
        if turn > 0:
            tl.atomic_poll(flags + turn - 1, 1)
            own = x + turn * 256 + i
            tl.store(own, tl.load(own) + tl.load(own - 256))
        tl.atomic_store(flags + turn, 1)

    x = rng.integers(-99, 99, (6, 256), np.int32)
    expected = x.cumsum(0)
    launch(device, kernel, (6,), x, np.zeros(1, np.int32), np.zeros(6, np.int32))
    np.testing.assert_array_equal(x, expected)


@once
def test_polling_times_out(device, rng):
    @qt.jit
    def kernel(flags, out):
        i = tl.arange(0, 64)
        tl.store(out + i, tl.atomic_poll(flags + i, 1, timeout_ns=1000))

    flags, out = rng.integers(0, 2, 64, np.int16), poisoned(64, np.int32)
    launch(device, kernel, (1,), flags, out)
    np.testing.assert_array_equal(out, flags)

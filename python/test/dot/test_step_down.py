"""A kernel that its usual schedule cannot fit gets a slower one."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product

import quartile as qt
import quartile.language as tl


def signs(rng, *shape, dtype=np.float32):
    return rng.integers(-1, 2, shape).astype(dtype)


def has_stepped_down(compiled):
    return "short of room" in str(compiled.remarks)


@qt.jit
def recurrence(x, w, c, trips):
    """Loaded and staged tiles take turns, and no ring can hold both kinds."""
    state = tl.zeros((128, 128), tl.float32)
    for trip in range(trips):
        mixed = tl.dot(x.load((trip, 0, 0), (128, 128)), w.load((0, 0, 0), (128, 128)).T)
        state += tl.dot(w.load((1, 0, 0), (128, 128)), mixed)
        state += tl.dot(mixed.T, x.load((trip, 0, 0), (128, 128)) * 2)
    c.store((0, 0), state)


@pytest.mark.parametrize(
    "device",
    ["sm_80", "sm_90a", "sm_100a", pytest.param("gpu", marks=pytest.mark.gpu)],
    indirect=True,
)
def test_tiles_that_take_turns(device, rng):
    x, w, c = signs(rng, 2, 128, 128), signs(rng, 2, 128, 128), poisoned((128, 128))
    compiled = launch(device, recurrence, (1,), AsView(x), AsView(w), AsView(c), 2, num_warps=8)
    mixed = product(x, w[0].T)
    np.testing.assert_array_equal(c, (w[1] @ mixed + mixed.swapaxes(1, 2) @ (2 * x)).sum(0))
    assert has_stepped_down(compiled)


@qt.jit
def all_pairs(x, c):
    """Every tile is needed to the end, and together they exceed shared memory."""
    tiles = [x.load((i, 0, 0), (64, 256)) for i in range(4)]
    for turn in tl.static_range(2):
        for i in tl.static_range(4):
            c.store((turn, i, 0, 0), tl.dot(tiles[i], tiles[(i + 1 + turn) % 4].T))


def test_factors_wait_in_registers(device, rng):
    x, c = signs(rng, 4, 64, 256), poisoned((2, 4, 64, 64))
    compiled = launch(device, all_pairs, (1,), AsView(x), AsView(c), num_warps=8)
    for turn in range(2):
        np.testing.assert_array_equal(c[turn], product(x, np.roll(x, -1 - turn, 0).swapaxes(1, 2)))
    assert "waiting in registers" in str(compiled.remarks)


@qt.jit
def many_sums(a, b, c):
    sums = [tl.zeros((16, 256), tl.float32) for _ in range(3)]
    for k in range(0, a.shape[2], 16):
        right = b.load((k, 0), (16, 256))
        sums = [tl.dot(a.load((i, 0, k), (16, 16)), right, sums[i]) for i in range(3)]
    for i in tl.static_range(3):
        c.store((i, 0, 0), sums[i])


@pytest.mark.parametrize("device", ["sm_100a"], indirect=True)
def test_more_sums_than_tensor_memory_holds(device, rng):
    a, b = signs(rng, 3, 16, 48, dtype=np.float16), signs(rng, 48, 256, dtype=np.float16)
    c = poisoned((3, 16, 256))
    arguments = AsView(a), AsView(b), AsView(c)
    compiled = launch(device, many_sums, (1,), *arguments, swap_operands=False)
    np.testing.assert_array_equal(c, product(a, b))
    assert has_stepped_down(compiled) and "mma.sync" in compiled.asm["ptx"]
    with pytest.raises(qt.OutOfResources, match="tensor memory"):
        many_sums.warmup(*map(qt.view, (a, b, c)), swap_operands=False, persistent=True)


@qt.jit
def copy(x, y, SIZE: tl.constexpr):
    tl.store(y + tl.arange(0, SIZE), tl.load(x + tl.arange(0, SIZE)))


def test_a_tile_too_large_for_its_warps_gets_more(device, rng):
    x, y = rng.standard_normal(2**16, np.float32), poisoned(2**16)
    compiled = launch(device, copy, (1,), x, y, x.size, num_warps=1)
    np.testing.assert_array_equal(y, x)
    assert compiled.metadata.num_warps == 16

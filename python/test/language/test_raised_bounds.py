"""Masks and offsets at the ends of their range, and masks that are looser than the array."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product, small_integers

import quartile as qt
import quartile.language as tl

LEAST, MOST = -(2**31), 2**31 - 1


@qt.jit
def few_rows(a, b, c, length, M: tl.constexpr, N: tl.constexpr, B_BY_ROWS: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 64)
    x = tl.load(a + m * 64 + k[None, :], m < length, 0.0)
    y = tl.load(b + (k[:, None] * N + n if B_BY_ROWS else n * 64 + k[:, None]), n < length, 0.0)
    tl.store(c + m * N + n, tl.dot(x, y))


@pytest.mark.parametrize("options", [{}, {"num_ctas": 2}, {"swap_operands": False}], ids=str)
@pytest.mark.parametrize("b_by_rows", [False, True])
@pytest.mark.parametrize(("m", "n"), [(2, 8), (16, 16), (16, 64), (64, 64), (256, 16)])
def test_a_mask_looser_than_the_array(device, rng, m, n, b_by_rows, options):
    a, b, c = small_integers(rng, (m, 64)), small_integers(rng, (64, n)), poisoned((m, n))
    stored = b if b_by_rows else b.T.copy()
    compiled = launch(device, few_rows, (1,), a, stored, c, 1024, m, n, b_by_rows, **options)
    np.testing.assert_array_equal(c, product(a, b))
    assert "cp.async.bulk.tensor" in compiled.asm["ptx"]


def test_a_loose_mask_on_rows_that_tma_cannot_address(device, rng):
    a, b, c = (
        small_integers(rng, 16 * 64 + 2)[2:],
        small_integers(rng, (64, 16)),
        poisoned((16, 16)),
    )
    launch(device, few_rows, (1,), a, b, c, 1024, 16, 16, True)
    np.testing.assert_array_equal(c, product(a.reshape(16, 64), b))


@pytest.mark.gpu
def test_the_rows_after_the_last_lie_far_outside():
    torch = pytest.importorskip("torch")

    @qt.jit
    def kernel(a, c, stride, length):
        r = tl.arange(0, 16)[:, None]
        x = tl.load(a + r * stride + tl.arange(0, 64)[None, :], r < length, 0.0)
        tl.store(c + r * 16 + r.T, tl.dot(x, x.T))

    a = torch.ones(16, 2**24, dtype=torch.float16, device="cuda")
    c = torch.zeros(16, 16, device="cuda")
    kernel[(1,)](a, c, a.stride(0), 1000)
    assert (c == 64).all()


MASKS = {
    "below": lambda rows, bound: rows < bound,
    "up to": lambda rows, bound: rows <= bound,
    "shifted": lambda rows, bound: rows - 5 < bound,
    "wrapping": lambda rows, bound: rows < bound + 9,
    "from": lambda rows, bound: rows >= bound,
    "between": lambda rows, bound: (rows > bound) & (rows < 100),
}


@qt.jit
def bounded(x, out, starts, bound, MASK: tl.constexpr, LOADS_START: tl.constexpr):
    span = tl.arange(0, 64)
    start = (
        tl.maximum(tl.load(starts + tl.program_id(0)), 0) if LOADS_START else tl.program_id(0) * 64
    )
    rows = start + span[:, None]
    if MASK == "below":
        mask = rows < bound
    elif MASK == "up to":
        mask = rows <= bound
    elif MASK == "shifted":
        mask = rows - 5 < bound
    elif MASK == "wrapping":
        mask = rows < bound + 9
    elif MASK == "from":
        mask = rows >= bound
    else:
        mask = (rows > bound) & (rows < 100)
    tile = tl.load(x + rows * 64 + span[None, :], mask, 3.0)
    copy = tl.dot(tile, (span[:, None] == span[None, :]).to(tl.float16))
    tl.store(out + rows * 64 + span[None, :], copy)


@pytest.mark.parametrize("loads_start", [False, True])
@pytest.mark.parametrize("mask", MASKS)
def test_extreme_bounds(device, rng, mask, loads_start):
    x, starts = small_integers(rng, (128, 64)), np.int32([0, 64])
    for bound in (LEAST, LEAST + 3, -(2**30), -70, -1, 0, 70, MOST - 3, MOST, 2**63 - 1, -(2**63)):
        out = poisoned((128, 64))
        launch(device, bounded, (2,), x, out, starts, bound, mask, loads_start)
        wrapping = np.array([bound], np.int32 if LEAST <= bound <= MOST else np.int64)
        inside = MASKS[mask](np.arange(128)[:, None], wrapping)
        np.testing.assert_array_equal(out, np.where(inside, x, 3), f"with a bound of {bound}")


@pytest.mark.parametrize("offset", [LEAST, LEAST + 16, 2**30, MOST - 15])
def test_far_offsets_of_unpacked_bytes_stay_outside(device, offset):
    @qt.jit
    def kernel(codes, c, offset):
        x = codes.load((0, tl.multiple_of(offset, 16)), (64, 64))
        ones = tl.full((64, 4), 127, tl.uint8)
        c.store((0, 0), tl.dot_scaled(x, ones, "e2m1", x.T, ones, "e2m1"))

    c = poisoned((64, 64))
    launch(device, kernel, (1,), AsView(np.full((64, 128), 0x22, np.uint8)), AsView(c), offset)
    np.testing.assert_array_equal(c, 0)


@qt.jit
def wrap(x, out, shift, period, MASKS_NEGATIVE: tl.constexpr):
    i = tl.arange(0, 512)
    pointers = x + 256 + (i + shift) % period
    tl.store(
        out + i, tl.load(pointers, i + shift >= 0, 0.0) if MASKS_NEGATIVE else tl.load(pointers)
    )


@pytest.mark.parametrize("masks_negative", [False, True])
@pytest.mark.parametrize(("shift", "period"), [(64, 64), (16, -48), (-64, 64), (-160, 32)])
def test_remainders_of_negative_offsets(device, rng, shift, period, masks_negative):
    x, out = rng.standard_normal(512, np.float32), poisoned(512)
    compiled = launch(device, wrap, (1,), x, out, shift, period, masks_negative)
    i = np.arange(512) + shift
    expected = x[256 + np.fmod(i, period)]
    np.testing.assert_array_equal(out, np.where(i < 0, 0, expected) if masks_negative else expected)
    assert ("ld.global.nc.v4" in compiled.asm["ptx"]) == (shift >= 0)


def test_a_remainder_of_constant_negative_offsets(device, rng):
    @qt.jit
    def kernel(x, out):
        i = tl.arange(0, 512)
        tl.store(out + i, tl.load(x + (i - 64) % 64, i >= 64, 0.0))

    x, out = rng.standard_normal(64, np.float32), poisoned(512)
    launch(device, kernel, (1,), x, out)
    np.testing.assert_array_equal(out, np.concatenate([0 * x, *[x] * 7]))


def test_a_mask_that_wraps_before_it_is_widened(device, rng):
    @qt.jit
    def kernel(a, b, c, shift, limit):
        i = tl.arange(0, 64)
        places = i[:, None] * 64 + i[None, :]
        left = tl.load(a + places, ((i + shift).to(tl.int64) < limit)[:, None], 0.0)
        tl.store(c + places, tl.dot(left, tl.load(b + places)))

    a, b, c = small_integers(rng, (64, 64)), small_integers(rng, (64, 64)), poisoned((64, 64))
    launch(device, kernel, (1,), a, b, c, MOST - 31, MOST - 15)
    a[16:32] = 0
    np.testing.assert_array_equal(c, product(a, b))


@qt.jit
def short_rows(a, b, c, length):
    m, n, k = tl.arange(0, 64)[:, None], tl.arange(0, 4)[None, :], tl.arange(0, 64)
    y = tl.load(b + k[:, None] * 8 + n, n < length, 0.0)
    tl.store(c + m * 4 + n, tl.dot(tl.load(a + m * 64 + k[None, :]), y))


def test_rows_of_under_16_bytes_are_not_widened(device, rng):
    a, b, c = small_integers(rng, (64, 64)), small_integers(rng, (64, 8)), poisoned((64, 4))
    # The array ends with the last element that the kernel reads.
    launch(device, short_rows, (1,), a, b.ravel()[:-4].copy(), c, 1000)
    np.testing.assert_array_equal(c, product(a, b[:, :4]))

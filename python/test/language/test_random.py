"""Random numbers have the bits that Philox, and Triton, give."""

import numpy as np
import pytest
from launching import launch, once, poisoned

import quartile as qt
import quartile.language as tl

SEED = 0x123456789ABCDEF


@qt.jit
def philox(counters, keys, out):
    words = [tl.load(counters + i) for i in (0, 1, 2, 3)]
    for i, word in enumerate(tl.philox_impl(*words, tl.load(keys), tl.load(keys + 1))):
        tl.store(out + i, word)


@once
def test_known_answer(device):
    """The digits of pi, from the test vectors of Random123."""
    counters = np.array([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], np.uint32)
    keys, out = np.array([0xA4093822, 0x299F31D0], np.uint32), poisoned(4, np.uint32)
    launch(device, philox, (1,), counters, keys, out)
    assert out.tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@once
def test_wide_words_match_numpy(device, rng):
    counters, keys = rng.integers(1, 2**64, 4, np.uint64), rng.integers(0, 2**64, 2, np.uint64)
    out = poisoned(4, np.uint64)
    launch(device, philox, (1,), counters, keys, out)
    counters[0] -= 1  # NumPy counts first.
    np.testing.assert_array_equal(out, np.random.Philox(counter=counters, key=keys).random_raw(4))


def random_words(offsets):
    low = np.uint64(0xFFFFFFFF)
    offsets = offsets.astype(np.uint64)
    a, b, c, d = offsets & low, offsets >> 32, offsets * 0, offsets * 0
    for step in range(10):
        first, second = (SEED + step * 0x9E3779B9) & low, ((SEED >> 32) + step * 0xBB67AE85) & low
        x, y = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (y >> 32) ^ b ^ first, y & low, (x >> 32) ^ d ^ second, x & low
    return np.array([a, b, c, d], np.uint32)


@qt.jit
def draw(seed, offsets, words, uniform, normal):
    i = tl.arange(0, 128)
    at = tl.load(offsets + i)
    for out, four, one in (
        (words, tl.randint4x, tl.randint),
        (uniform, tl.rand4x, tl.rand),
        (normal, tl.randn4x, tl.randn),
    ):
        for row, tile in enumerate((*four(seed, at), one(seed, at))):
            tl.store(out + row * 128 + i, tile)


@once
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_distributions(device, rng, dtype):
    offsets = rng.integers(0, np.iinfo(dtype).max, 128, dtype)
    outs = poisoned((5, 128), np.uint32), poisoned((5, 128)), poisoned((5, 128))
    launch(device, draw, (1,), SEED, offsets, *outs)
    words = random_words(offsets)
    signed = words.view(np.int32)
    uniform = np.where(signed < 0, ~signed, signed).astype(np.float32) * np.float32(4.6566126e-10)
    radius, angle = np.sqrt(-2 * np.log(np.float64(uniform[::2]))), 2 * np.pi * uniform[1::2]
    normal = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).reshape(4, 128)
    rows = [0, 1, 2, 3, 0]
    np.testing.assert_array_equal(outs[0], words[rows])
    np.testing.assert_array_equal(outs[1], uniform[rows])
    np.testing.assert_allclose(outs[2], normal[rows], atol=2e-5)


@once
@pytest.mark.parametrize(("dtype", "largest"), [(np.int32, 1 - 2**-24), (np.int64, 1 - 2**-23)])
def test_uniform_stays_below_one(device, dtype, largest):
    @qt.jit
    def kernel(x, out):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.uint_to_uniform_float(tl.load(x + i)))

    limits, out = np.iinfo(dtype), poisoned(4)
    launch(device, kernel, (1,), np.array([limits.min, limits.max, 0, -1], dtype), out)
    assert out.tolist() == [largest, largest, 0, 0]

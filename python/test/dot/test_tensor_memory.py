"""Sums that threads update in tensor memory, and left factors that they write there."""

import ml_dtypes
import numpy as np
import pytest
from launching import poisoned, product
from reference import random_scaled

import quartile as qt
import quartile.language as tl

SCHEDULES = pytest.mark.parametrize(
    "options",
    [{}, {"warp_specialize": False}, {"persistent": True}, {"num_warps": 4}, {"num_warps": 16}],
    ids=["default", "one_role", "persistent", "4_warps", "16_warps"],
)


@pytest.fixture(autouse=True)
def blackwell():
    with qt.simulate("sm_100a"):
        yield


def run(kernel, grid, *args, **options):
    """Launches on views of the arrays, and counts the sums and the factors in tensor memory."""
    args = [qt.view(each) if isinstance(each, np.ndarray) else each for each in args]
    remarks = "\n".join(map(str, kernel[grid](*args, **options).remarks))
    return remarks.count("sum in tensor memory"), remarks.count("a factor in tensor memory")


def signs(rng, *shape, dtype=np.float16):
    return rng.integers(-1, 2, shape).astype(dtype)


@qt.jit
def attend(x, k, v, state, start, end, rows, BN: tl.constexpr):
    acc, peak, total = state
    for n in range(start, end, BN):
        scores = tl.dot(x, k.load((n, 0), (BN, x.shape[1])).T) * 0.125
        if rows is not None:
            scores = tl.where(rows[:, None] >= n + tl.arange(0, BN)[None, :], scores, -1e30)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        acc = acc * decay[:, None]
        acc = tl.dot(weights.to(tl.float16), v.load((n, 0), (BN, x.shape[1])), acc)
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    return acc, peak, total


@qt.jit
def attention(
    q, k, v, c, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr
):
    m = tl.program_id(0) * BM
    x, peak = q.load((m, 0), (BM, D)), tl.full((BM,), -1e30, tl.float32)
    state = tl.zeros((BM, D), tl.float32), peak, tl.zeros((BM,), tl.float32)
    if CAUSAL:
        state = attend(x, k, v, state, 0, m, None, BN)
        state = attend(x, k, v, state, m, m + BM, m + tl.arange(0, BM), BN)
    else:
        state = attend(x, k, v, state, 0, k.shape[0], None, BN)
    c.store((m, 0), state[0] / state[2][:, None])


def check_attention(rng, is_causal, tile, **options):
    tokens, head = 2 * tile[0], tile[2]
    q, k, v = (rng.standard_normal((tokens, head)).astype(np.float16) for _ in range(3))
    c = poisoned((tokens, head))
    forms = run(attention, (2,), q, k, v, c, is_causal, *tile, **options)
    weights = np.exp2(product(q, k.T) / 8)
    weights = np.tril(weights) if is_causal else weights
    np.testing.assert_allclose(c, product(weights, v) / weights.sum(1)[:, None], atol=3e-3)
    return forms


@SCHEDULES
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention(rng, is_causal, options):
    sums, factors = check_attention(rng, is_causal, (128, 64, 64), **options)
    assert sums == 1 and factors >= 1


@pytest.mark.parametrize(
    ("tile", "options", "forms"),
    [
        ((128, 128, 128), {}, (1, 1)),
        ((256, 64, 64), {}, (1, 1)),
        ((256, 128, 128), {}, (1, 0)),
        ((256, 64, 64), {"num_ctas": 2}, (0, 0)),
        ((64, 64, 64), {}, (0, 0)),
        ((128, 16, 16), {}, (0, 0)),
    ],
    ids=["wide", "tall", "no_room_for_weights", "pair", "padded", "narrow"],
)
def test_what_other_tiles_get(rng, tile, options, forms):
    assert check_attention(rng, False, tile, **options) == forms


@pytest.mark.parametrize("target", ["sm_100a", "sm_100f", "sm_103a"])
def test_the_assembler_takes_both_forms(target):
    views = [qt.view(np.zeros((128, 64), each)) for each in [np.float16] * 3 + [np.float32]]
    with qt.simulate(target):
        compiled = attention.warmup(*views, False, 128, 64, 64, grid=(1,))
    assert "tcgen05.st" in compiled.asm["ptx"] and compiled.asm["cubin"]


@qt.jit
def recurrence(first, k, v, w, states, last, steps):
    """Each chunk's values are corrected by what the state predicts, as in the delta rule."""
    head = tl.program_id(0)
    state = first.load((head, 0, 0), (128, 128))
    for t in range(steps):
        states.store((head, t, 0, 0), state)
        known = tl.clamp(tl.floor(state), -2.0, 2.0).to(tl.float16)
        new = v.load((t, 0, 0), (32, 128)) - tl.dot(w.load((t, 0, 0), (32, 128)), known)
        state = tl.dot(k.load((t, 0, 0), (128, 32)), new.to(tl.float16), state * 0.5)
    if last is not None:
        last.store((head, 0, 0), state)


def check_recurrence(rng, heads, steps, keeps_last=True, **options):
    first = signs(rng, heads, 128, 128, dtype=np.float32)
    k, v, w = signs(rng, 3, 128, 32), signs(rng, 3, 32, 128), signs(rng, 3, 32, 128)
    states, last = poisoned((heads, 3, 128, 128)), poisoned(first.shape)
    results = states, last if keeps_last else None
    sums, _ = run(recurrence, (heads,), first, k, v, w, *results, steps, **options)
    assert sums == 1
    state = first
    for t in range(steps):
        np.testing.assert_array_equal(states[:, t], state)
        state = state / 2 + product(k[t], v[t] - product(w[t], np.floor(state).clip(-2, 2)))
    if keeps_last:
        np.testing.assert_array_equal(last, state)


@SCHEDULES
@pytest.mark.parametrize("steps", [0, 3])
def test_a_decayed_state(rng, steps, options):
    check_recurrence(rng, 2, steps, **options)


def test_a_last_state_that_nobody_reads(rng):
    check_recurrence(rng, 1, 3, keeps_last=False)


@qt.jit
def updates(a, b, c, tiles, steps, FORM: tl.constexpr):
    """One program takes all tiles in turn, so that each finds what the last one left."""
    for tile in range(tiles):
        acc, other = tl.full((128, 64), 3.0, tl.float32), tl.zeros((128, 64), tl.float32)
        for t in range(tile % 2 * steps):
            x, y = a.load((tile, 0, 0), (128, 64)), b.load((t, 0, 0), (64, 64))
            p = tl.dot(x, y).to(tl.float16)
            if FORM == "after":
                acc = 1.0 - tl.dot(p, y, acc)
            elif FORM == "around":
                acc = tl.dot(p, y, acc * 0.5) + 1.0
            elif FORM == "between":
                acc = tl.dot(x, y, tl.abs(tl.dot(p, y, -acc)))
            elif FORM == "two kinds":
                acc = tl.dot(x.to(tl.bfloat16), y.to(tl.bfloat16), tl.dot(p, y, acc))
            elif FORM == "read late":
                acc, other = tl.dot(p, y, acc), acc
            elif FORM == "two sums":
                acc, other = tl.dot(p, y, acc - other), tl.dot(x, y, other + acc)
            else:
                acc = -acc
                for _ in range(t):
                    acc = tl.dot(p, y, acc)
        c.store((tile, 0, 0), acc + 2.0 * other)


UPDATES = {
    "after": lambda acc, other, p, q, t: (1 - (acc + q), other),
    "around": lambda acc, other, p, q, t: (acc / 2 + q + 1, other),
    "between": lambda acc, other, p, q, t: (abs(q - acc) + p, other),
    "two kinds": lambda acc, other, p, q, t: (acc + q + p, other),
    "read late": lambda acc, other, p, q, t: (acc + q, acc),
    "two sums": lambda acc, other, p, q, t: (acc - other + q, other + acc + p),
    "inner loop": lambda acc, other, p, q, t: (t * q - acc, other),
}


@pytest.mark.parametrize("has_roles", [True, False])
@pytest.mark.parametrize("form", UPDATES)
def test_where_the_update_stands(rng, form, has_roles):
    a, b, c = signs(rng, 4, 128, 64), signs(rng, 3, 64, 64), poisoned((4, 128, 64))
    sums, _ = run(updates, (1,), a, b, c, 4, 3, form, warp_specialize=has_roles)
    assert sums == 1 + (form == "two sums")
    for tile in range(4):
        acc, other = np.full((128, 64), 3.0), 0.0
        for t in range(tile % 2 * 3):
            p = product(a[tile], b[t])
            acc, other = UPDATES[form](acc, other, p, product(p, b[t]), t)
        np.testing.assert_array_equal(c[tile], acc + 2 * other)


@qt.jit
def two_products(a, b, w, c, KIND: tl.constexpr):
    p = tl.clamp(tl.dot(a.load((0, 0), (128, 64)), b.load((0, 0), (64, 128))), -4.0, 4.0)
    c.store((0, 0), tl.dot(p.to(KIND), w.load((0, 0), (64, 128)).T))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (tl.bfloat16, ml_dtypes.bfloat16),
        (tl.float32, np.float32),
        (tl.float8e4nv, ml_dtypes.float8_e4m3fn),
        (tl.float8e5, ml_dtypes.float8_e5m2),
    ],
)
def test_each_kind_of_factor(rng, kind, dtype):
    a, b, w = signs(rng, 128, 64), signs(rng, 64, 128), signs(rng, 64, 128, dtype=dtype)
    c = poisoned((128, 64))
    assert run(two_products, (1,), a, b, w, c, kind) == (0, 1)
    np.testing.assert_array_equal(c, product(product(a, b).clip(-4, 4), w.T))


def test_the_slices_of_a_factor_share_one_slot(rng):
    a, b, c = signs(rng, 128, 64), signs(rng, 64, 128), poisoned((128, 64))
    w, values = random_scaled(rng, (64, 128), "nvfp4")
    assert run(two_products, (1,), a, b, w, c, tl.float16) == (0, 1)
    expected = product(product(a, b).clip(-4, 4), values.T)
    np.testing.assert_allclose(c, expected, atol=1e-5 * np.abs(expected).max())

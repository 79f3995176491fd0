"""Loads that run trips ahead of their loop read only what the loop would."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product

import quartile as qt
import quartile.language as tl


def integers(rng, *shape):
    return rng.integers(-3, 4, shape).astype(np.float16)


@qt.jit
def from_carried_offsets(a, b, c, start, end):
    acc, k = tl.zeros((128, 64), tl.float32), 0
    for _ in range(start, end, 3):
        acc = tl.dot(a.load((0, k), (128, 64)), b.load((0, k), (64, 64)).T, acc)
        k += 64
    c.store((0, 0), acc)


@pytest.mark.parametrize("start", [5, -(2**31), 2**31 - 62])
@pytest.mark.parametrize("trips", [0, 1, 7, 8, 21])
def test_fills_without_roles(device, rng, start, trips):
    a, b, c = integers(rng, 128, 1536), integers(rng, 64, 1536), poisoned((128, 64))
    end = start + max(3 * trips - 2, 0)
    arguments = AsView(a), AsView(b), AsView(c), start, end
    compiled = launch(device, from_carried_offsets, (1,), *arguments, warp_specialize=False)
    np.testing.assert_array_equal(c, product(a[:, : 64 * trips], b[:, : 64 * trips].T))
    # Once in front of the loop, and once in it, for each factor.
    assert compiled.asm["ptx"].count("cp.async.bulk.tensor") >= 4


@qt.jit
def gated(a, b, gates, biases, c, trips):
    acc, line = tl.zeros((64, 64), tl.float32), tl.arange(0, 64)
    biases += line[:, None] * 64 + line[None, :]
    for t in range(trips):
        acc = tl.dot(a.load((0, t * 64), (64, 64)), b.load((0, t * 64), (64, 64)).T, acc)
        acc = acc * tl.load(gates + t) + tl.load(biases, line[:, None] < 50, 2.0)
        biases += 64 * 64
    c.store((0, 0), acc)


@pytest.mark.parametrize("roles", [True, False], ids=["roles", "no roles"])
@pytest.mark.parametrize("trips", [0, 1, 5])
def test_loads_between_products(device, rng, trips, roles):
    a, b, c = integers(rng, 64, 320), integers(rng, 64, 320), poisoned((64, 64))
    # The simulator reports a read past the end of these.
    gates = rng.choice([-1, 1, 2], max(trips, 1)).astype(np.float32)
    biases = integers(rng, max(trips, 1), 64, 64)
    arguments = AsView(a), AsView(b), gates, biases, AsView(c), trips
    launch(device, gated, (1,), *arguments, warp_specialize=roles)

    expected = np.zeros((64, 64))
    biases[:, 50:] = 2
    for t in range(trips):
        k = slice(64 * t, 64 * t + 64)
        expected = (expected + product(a[:, k], b[:, k].T)) * gates[t] + biases[t]
    np.testing.assert_array_equal(c, expected)


@qt.jit
def scaled_by_powers(a, exponents, c):
    line = tl.arange(0, 64)
    powers = tl.exp2(tl.load(exponents + line[:, None] * 64 + line[None, :]))
    c.store((0, 0), tl.dot(powers.to(tl.bfloat16), a.load((0, 0), (64, 64)).to(tl.bfloat16)))


def test_an_exponential_outside_a_softmax_keeps_its_subnormals(device):
    a, c = np.eye(64, dtype=np.float32) * 2.0**100, poisoned((64, 64))
    exponents = np.full((64, 64), -127, np.float32)
    launch(device, scaled_by_powers, (1,), AsView(a), exponents, AsView(c))
    np.testing.assert_array_equal(c, np.full((64, 64), 2.0**-27))


@qt.jit
def weighted(scores, v, c, AXIS: tl.constexpr, MASKED: tl.constexpr, TURNED: tl.constexpr):
    x = scores.load((0, 0), (64, 64))
    weights = tl.exp2(x - tl.expand_dims(tl.max(x, AXIS), 1 - AXIS if TURNED else AXIS))
    if MASKED:
        weights = tl.where(tl.arange(0, 64)[None, :] > 0, weights, 0)
    c.store((0, 0), tl.dot(weights.to(tl.bfloat16), v.load((0, 0), (64, 64)).to(tl.bfloat16)))


@pytest.mark.parametrize(
    ("axis", "masked", "turned"), [(0, False, False), (1, True, False), (1, False, True)]
)
def test_a_sum_without_the_largest_weight_keeps_its_subnormals(device, axis, masked, turned):
    scores, c = np.full((64, 64), -127, np.float32), poisoned((64, 64))
    scores[(0, slice(None)) if axis == 0 else (slice(None), 0)] = 0
    if turned:
        scores[1] = -127
        scores[:, 1] = -254
    v = np.eye(64, dtype=np.float32) * 2.0**100
    launch(device, weighted, (1,), AsView(scores), AsView(v), AsView(c), axis, masked, turned)

    peaks = np.expand_dims(scores.max(axis), 1 - axis if turned else axis)
    weights = np.exp2(scores.astype(np.float64) - peaks)
    weights[:, 0] *= not masked
    np.testing.assert_array_equal(c[1], weights[1] * 2.0**100)


@qt.jit
def attention(q, k, v, c, scale):
    acc, x = tl.zeros((64, 64), tl.float32), q.load((0, 0), (64, 64))
    peak, total = tl.full((64,), -1e30, tl.float32), tl.zeros((64,), tl.float32)
    for n in range(0, k.shape[0], 64):
        scores = tl.dot(x, k.load((n, 0), (64, 64)).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights, decay = tl.exp2(scores * scale - new_peak[:, None]), tl.exp2(peak - new_peak)
        acc = tl.dot(weights.to(tl.float16), v.load((n, 0), (64, 64)), acc * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    c.store((0, 0), acc / total[:, None])


def test_the_weights_of_attention_are_flushed(device, rng):
    q, k, v = (integers(rng, rows, 64) for rows in (64, 128, 128))
    c = poisoned((64, 64))
    compiled = launch(device, attention, (1,), *map(AsView, (q, k, v, c)), 0.125)
    weights = np.exp2(product(q, k.T) / 8)
    np.testing.assert_allclose(c, product(weights, v) / weights.sum(1)[:, None], atol=5e-3)
    assert "ex2.approx.ftz" in compiled.asm["ptx"]


@qt.jit
def wide_attention(q, k, v, c, end):
    acc, x = tl.zeros((128, 128), tl.float32), q.load((0, 0), (128, 128))
    total = tl.full((128,), 1.0, tl.float32)
    for n in range(0, end, 128):
        weights = tl.exp2(tl.dot(x, k.load((n, 0), (128, 128)).T) / 64)
        acc = tl.dot(weights.to(tl.float16), v.load((n, 0), (128, 128)), acc * 0.5)
        total = total * 0.5 + tl.sum(weights, 1)
    c.store((0, 0), acc / total[:, None])


@pytest.mark.parametrize("end", [-5, 0, 2, 256, 897])
def test_attention_with_a_whole_sm_is_skewed(device, rng, end):
    q, k, v = (integers(rng, rows, 128) for rows in (128, 1024, 1024))
    c = poisoned((128, 128))
    compiled = launch(device, wide_attention, (1,), *map(AsView, (q, k, v, c)), end, num_warps=8)
    acc, total = np.zeros((128, 128)), np.ones(128)
    for n in range(0, end, 128):
        weights = np.exp2(product(q, k[n : n + 128].T) / 64)
        acc, total = acc / 2 + product(weights, v[n : n + 128]), total / 2 + weights.sum(1)
    np.testing.assert_allclose(c, acc / total[:, None], atol=5e-3)
    if compiled.target == "sm_90a":
        assert "of f16, 1 trip ahead" in compiled.explain()


@qt.jit
def recurrence(w, history, latest, trips):
    state, weights = tl.zeros((64, 64), tl.float32) + 1, w.load((0, 0), (64, 64))
    for t in range(trips):
        rounded = state.to(tl.float16)
        history.store((t * 64, 0), rounded)
        latest.store((0, 0), -rounded)
        latest.store((0, 0), rounded + 1)
        state = tl.dot(weights, rounded) - 1


def test_stores_between_products_keep_their_order(device, rng):
    w = np.eye(64, dtype=np.float16)[rng.permutation(64)] * rng.choice([-1, 1], 64).astype("f2")
    history, latest = poisoned((5 * 64, 64), np.float16), poisoned((64, 64), np.float16)
    launch(device, recurrence, (1,), *map(AsView, (w, history, latest)), 5)
    states = [np.ones((64, 64))]
    for _ in range(4):
        states.append(product(w, states[-1]) - 1)
    np.testing.assert_array_equal(history, np.concatenate(states))
    np.testing.assert_array_equal(latest, states[-1] + 1)


@qt.jit
def counts_while_it_attends(q, k, v, c, counts, end):
    acc, x = tl.zeros((128, 64), tl.float32), q.load((0, 0), (128, 64))
    line = tl.arange(0, 256)
    for n in range(0, end, 128):
        scores = tl.dot(x, k.load((n, 0), (128, 64)).T)
        weights = scores - tl.max(scores, 0)[None, :]
        acc = tl.dot(weights.to(tl.float16), v.load((n, 0), (128, 64)), acc * 0.5)
        tl.store(counts + line, tl.load(counts + (255 - line)) + 1)
    c.store((0, 0), acc)


@pytest.mark.parametrize("trips", [2, 3])
def test_the_last_trip_of_a_skewed_loop_keeps_its_barriers(device, rng, trips):
    arrays = [integers(rng, rows, 64) for rows in (128, 384, 384)] + [poisoned((128, 64))]
    counts = np.arange(256, dtype=np.float32)
    expected = counts[:: (-1) ** trips] + trips
    arguments = *map(AsView, arrays), counts, 128 * trips
    launch(device, counts_while_it_attends, (1,), *arguments, num_warps=8)
    np.testing.assert_array_equal(counts, expected)


@qt.jit
def takes_a_ticket(a, b, c, counter, tickets):
    acc, m = tl.zeros((128, 128), tl.float32), tl.program_id(0) * 128
    for k in range(0, a.shape[1], 64):
        acc = tl.dot(a.load((m, k), (128, 64)), b.load((0, k), (128, 64)).T, acc)
    c.store((m, 0), acc)
    tl.store(tickets + tl.program_id(0), tl.atomic_add(counter, 1))


@pytest.mark.parametrize("roles", [True, False], ids=["roles", "no roles"])
def test_an_atomic_does_not_hold_up_the_next_program(device, rng, roles):
    a, b, c = integers(rng, 384, 256), integers(rng, 128, 256), poisoned((384, 128))
    tickets = poisoned(3, np.int32)
    arguments = *map(AsView, (a, b, c)), np.zeros(1, np.int32), tickets
    launch(device, takes_a_ticket, (3,), *arguments, persistent=True, warp_specialize=roles)
    np.testing.assert_array_equal(c, product(a, b.T))
    assert sorted(tickets) == [0, 1, 2]

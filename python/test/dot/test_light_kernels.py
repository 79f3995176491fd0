"""Recurrences over small tiles, which run without roles so that many CTAs share an SM."""

import json

import numpy as np
import pytest
from launching import launch, poisoned, small_integers

import quartile as qt
import quartile.language as tl


@qt.jit
def chunk_states(k, v, gates, states, T, K: tl.constexpr, V: tl.constexpr, BK: tl.constexpr):
    """The state before each chunk of 64 tokens. Indices have 64 bits, and all is masked."""
    rows = (tl.program_id(0).to(tl.int64) % (K // BK) * BK + tl.arange(0, BK))[:, None]
    columns, state = tl.arange(0, V)[None, :], tl.zeros((BK, V), tl.float32)
    for chunk in range(tl.cdiv(T, 64)):
        at = chunk.to(tl.int64) * 64 + tl.arange(0, 64)
        inside = at < T
        tl.store(states + (chunk * K + rows) * V + columns, state, mask=rows < K)
        keys = tl.load(k + at[None, :] * K + rows, mask=inside[None, :] & (rows < K), other=0)
        values = tl.load(v + at[:, None] * V + columns, mask=inside[:, None], other=0)
        gate = tl.exp2(tl.load(gates + at * 3, mask=inside, other=0))
        state = tl.dot(keys, (values * gate[:, None]).to(values.dtype), state * -1)


@pytest.mark.parametrize(
    ("height", "warps", "dtype"),
    [(32, 1, np.float16), (32, 2, np.float32), (64, 2, np.float16), (64, 4, np.float32)],
)
def test_a_recurrence_is_light_and_right(device, rng, height, warps, dtype):
    k, v = rng.integers(-2, 3, (2, 300, 64)).astype(np.float16)
    gates, states = rng.integers(0, 2, (300, 3)).astype(np.float32), poisoned((5, 64, 64), dtype)
    arguments = k, v, gates, states, 300, 64, 64, height
    compiled = launch(device, chunk_states, (64 // height,), *arguments, num_warps=warps)
    state, weighted = np.zeros((64, 64)), v * 2.0 ** gates[:, :1]
    for chunk in range(5):
        np.testing.assert_array_equal(states[chunk], state)
        tokens = slice(chunk * 64, chunk * 64 + 64)
        state = k[tokens].T.astype(float) @ weighted[tokens] - state
    manifest = json.loads(compiled.manifest)
    assert manifest["threads"] == 32 * warps and manifest["shared_bytes"] < 57 * 1024


@qt.jit
def copy_below(x, out, first: tl.int32, end: tl.int64):
    steps = tl.arange(0, 1024)
    inside = first.to(tl.int64) * 16 + steps < end
    tl.store(out + steps, tl.load(x + steps, mask=inside, other=0))


@pytest.mark.parametrize("first", [-(2**31), -3, 0, 2**31 - 1])
def test_a_mask_of_64_bits_holds_at_any_distance(device, rng, first):
    x = small_integers(rng, 1024) + 5
    for end in (-(2**63), 2**63 - 16, *(first * 16 + n for n in (-16, 0, 160, 2**21, 2**32 + 16))):
        out = poisoned(1024, np.float16)
        compiled = launch(device, copy_below, (1,), x, out, first, end)
        np.testing.assert_array_equal(out, [x[i] * (first * 16 + i < end) for i in range(1024)])
        assert "ld.global.nc.v4" in compiled.asm["ptx"]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("warps", [1, 2, 8])
def test_a_scan_across_rows_passes_only_totals_between_threads(device, rng, warps, reverse):
    @qt.jit
    def kernel(x, out, REVERSE: tl.constexpr):
        offsets = tl.arange(0, 64)[:, None] * 32 + tl.arange(0, 32)[None, :]
        tl.store(out + offsets, tl.cumsum(tl.load(x + offsets), 0, reverse=REVERSE))

    x, out = small_integers(rng, (64, 32), np.float32), poisoned((64, 32))
    compiled = launch(device, kernel, (1,), x, out, reverse, num_warps=warps)
    np.testing.assert_array_equal(out, x[::-1].cumsum(0)[::-1] if reverse else x.cumsum(0))
    assert compiled.asm["ptx"].count("shfl") <= 16


@pytest.mark.parametrize("warps", [1, 2])
def test_a_persistent_kernel_of_few_warps_stages_for_itself(device, rng, warps):
    @qt.jit
    def square(x, out):
        rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
        doubled = tl.load(x + rows + columns * 17) * 2
        tl.store(out + rows * 16 + rows.T, tl.dot(doubled, doubled.T, input_precision="ieee"))

    x, out = small_integers(rng, (64, 17), np.float32), poisoned((16, 16))
    launch(device, square, (1,), x, out, num_warps=warps, persistent=True)
    np.testing.assert_array_equal(out, 4 * x[:, :16].T @ x[:, :16])

"""Attention as a plain loop. The compiler finds the schedule: see docs/guides/attention.md."""

import numpy as np

import quartile as qt
import quartile.language as tl


@qt.jit
def attention(q, k, v, out, scale, CAUSAL: tl.constexpr, D: tl.constexpr, B: tl.constexpr = 128):
    """Each array is [heads, tokens, D]. The longest programs of a head start first."""
    m, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * B, tl.program_id(1)
    queries, sums = q.load((head, m, 0), (B, D)), tl.zeros((B, D), tl.float32)
    peak, total = tl.full((B,), -1e30, tl.float32), tl.zeros((B,), tl.float32)
    end = tl.minimum(m + B, k.shape[1]) if CAUSAL else k.shape[1]
    for n in range(0, end, B):
        scores = tl.dot(queries, k.load((head, n, 0), (B, D)).T)
        if n + B > (m if CAUSAL else end):  # Only the last trip needs a mask.
            ends = m + 1 + tl.arange(0, B)[:, None] if CAUSAL else end
            scores = tl.where(tl.arange(0, B)[None, :] < ends - n, scores, -float("inf"))
        most = tl.max(scores, 1) * (scale * 1.442695)
        new_peak = tl.where(most > peak + 8, most, peak)  # It seldom moves, nor do the sums.
        weights = tl.exp2(scores * (scale * 1.442695) - new_peak[:, None])
        decay, peak = tl.exp2(peak - new_peak), new_peak
        total = total * decay + tl.sum(weights, 1)
        sums = tl.dot(weights.to(q.dtype), v.load((head, n, 0), (B, D)), sums * decay[:, None])
    out.store((head, m, 0), sums * (1 / total)[:, None])


if __name__ == "__main__":
    q, k, v, out = np.random.default_rng(0).standard_normal((4, 2, 200, 64)).astype(np.float16)
    with qt.simulate("sm_90a"):  # With PyTorch tensors on a GPU, leave this out.
        attention[qt.cdiv(200, 128), 2](*map(qt.view, (q, k, v, out)), 0.125, CAUSAL=True, D=64)
    weights = np.tril(np.exp(q.astype(float) @ k.astype(float).mT * 0.125))
    error = abs(out - weights / weights.sum(2, keepdims=True) @ v).max()
    print(f"The largest error is {error:.1e}.")
    assert error < 5e-3

"""Kernels whose loops do more than add products, written in Triton's language."""

import triton
import triton.language as tl


@triton.jit
def attend(q, keys, values, state, scale, base, start, end, rows, BN: tl.constexpr):
    """Adds the keys from `start` to `end` to a running softmax. `rows` asks for a causal mask."""
    out, peak, total = state
    for n in range(start, end, BN):
        scores = tl.dot(q, keys.load([base + n, 0]).T)
        if rows is not None:
            is_seen = rows[:, None] >= n + tl.arange(0, BN)[None, :]
            scores = tl.where(is_seen, scores, -1.0e30)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        out = tl.dot(weights.to(q.dtype), values.load([base + n, 0]), out * decay[:, None])
        peak = new_peak
    return out, peak, total


@triton.jit
def attention(
    q_ptr,
    k_ptr,
    v_ptr,
    out_ptr,
    scale,
    heads,
    tokens,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    """Each array is [heads, tokens, D]. `scale` includes log2(e)."""
    rows = heads * tokens
    keys = tl.make_tensor_descriptor(k_ptr, [rows, D], [D, 1], [BN, D])
    values = tl.make_tensor_descriptor(v_ptr, [rows, D], [D, 1], [BN, D])
    m, base = tl.program_id(0) * BM, tl.program_id(1) * tokens
    q = tl.make_tensor_descriptor(q_ptr, [rows, D], [D, 1], [BM, D]).load([base + m, 0])

    peak = tl.full([BM], -float("inf"), tl.float32)
    state = tl.zeros([BM, D], tl.float32), peak, tl.zeros([BM], tl.float32)
    if CAUSAL:
        state = attend(q, keys, values, state, scale, base, 0, m, None, BN)
        state = attend(q, keys, values, state, scale, base, m, m + BM, m + tl.arange(0, BM), BN)
    else:
        state = attend(q, keys, values, state, scale, base, 0, tokens, None, BN)
    out = (state[0] / state[2][:, None]).to(q.dtype)
    tl.make_tensor_descriptor(out_ptr, [rows, D], [D, 1], [BM, D]).store([base + m, 0], out)


@triton.jit
def delta_rule(
    k_ptr,
    w_ptr,
    u_ptr,
    gate_ptr,
    new_ptr,
    states_ptr,
    tokens,
    D: tl.constexpr,
    CHUNK: tl.constexpr,
    BV: tl.constexpr,
):
    """The gated delta rule's pass over chunks, which stores the state that each one starts from.

    `k`, `w`, `u` and `new` are [heads, tokens, D]. The gates are summed logarithms, one a token.
    """
    first = tl.program_id(1) * tokens
    columns = tl.program_id(0) * BV + tl.arange(0, BV)[None, :]
    line, depth = tl.arange(0, CHUNK), tl.arange(0, D)
    state = tl.zeros([D, BV], tl.float32)
    for t in range(0, tokens, CHUNK):
        rounded = state.to(k_ptr.dtype.element_ty)
        tl.store(states_ptr + ((first + t) // CHUNK * D + depth[:, None]) * D + columns, rounded)
        starts = (first + t + line)[:, None] * D
        predicted = tl.dot(tl.load(w_ptr + starts + depth[None, :]), rounded)
        new = tl.load(u_ptr + starts + columns) - predicted
        tl.store(new_ptr + starts + columns, new.to(rounded.dtype))
        last = tl.load(gate_ptr + first + t + CHUNK - 1)
        new *= tl.exp(last - tl.load(gate_ptr + first + t + line))[:, None]
        keys = tl.load(k_ptr + starts + depth[None, :])
        state = tl.dot(keys.T, new.to(rounded.dtype), state * tl.exp(last))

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


@triton.jit
def sum_key_gradients(state, k, v, arrays, start, end, keys, D: tl.constexpr, STEP: tl.constexpr):
    """Adds the queries from `start` to `end`. `keys` asks for a causal mask."""
    d_k, d_v = state
    q_ptr, d_out_ptr, lse_ptr, mean_ptr = arrays
    depth = tl.arange(0, D)
    for m in range(start, end, STEP):
        rows = m + tl.arange(0, STEP)
        q = tl.load(q_ptr + rows[None, :] * D + depth[:, None])
        weights = tl.exp2(tl.dot(k, q) - tl.load(lse_ptr + rows)[None, :])
        if keys is not None:
            weights = tl.where(rows[None, :] >= keys[:, None], weights, 0.0)
        d_out = tl.load(d_out_ptr + rows[:, None] * D + depth[None, :])
        d_v += tl.dot(weights.to(k.dtype), d_out)
        d_scores = weights * (tl.dot(v, tl.trans(d_out)) - tl.load(mean_ptr + rows)[None, :])
        d_k += tl.dot(d_scores.to(k.dtype), tl.trans(q))
    return d_k, d_v


@triton.jit
def sum_query_gradients(
    d_q, q, d_out, lse, mean, k_ptr, v_ptr, start, end, rows, D: tl.constexpr, STEP: tl.constexpr
):
    """Adds the keys from `start` to `end`. `rows` asks for a causal mask."""
    for n in range(start, end, STEP):
        keys = n + tl.arange(0, STEP)
        offsets = keys[None, :] * D + tl.arange(0, D)[:, None]
        k, v = tl.load(k_ptr + offsets), tl.load(v_ptr + offsets)
        weights = tl.exp2(tl.dot(q, k) - lse[:, None])
        if rows is not None:
            weights = tl.where(rows[:, None] >= keys[None, :], weights, 0.0)
        d_scores = weights * (tl.dot(d_out, v) - mean[:, None])
        d_q += tl.dot(d_scores.to(q.dtype), tl.trans(k))
    return d_q


@triton.jit
def attention_backward(
    q_ptr,
    k_ptr,
    v_ptr,
    d_out_ptr,
    lse_ptr,
    mean_ptr,
    gradients_ptr,
    scale,
    tokens,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
):
    """A program sums the gradients of some keys and values, and then those of as many queries.

    `k` has been multiplied by `scale` and log2(e), and `lse` counts in powers of two. `mean` is
    the sum of `out * d_out` over each row. `gradients` is [3, heads, tokens, D].
    """
    start, first = tl.program_id(0) * BLOCK, tl.program_id(1) * tokens
    q_ptr, k_ptr, v_ptr = q_ptr + first * D, k_ptr + first * D, v_ptr + first * D
    d_out_ptr, lse_ptr, mean_ptr = d_out_ptr + first * D, lse_ptr + first, mean_ptr + first
    own = start + tl.arange(0, BLOCK)
    tile = own[:, None] * D + tl.arange(0, D)[None, :]
    results, apart = gradients_ptr + first * D + tile, tl.num_programs(1) * tokens * D

    k, v = tl.load(k_ptr + tile), tl.load(v_ptr + tile)
    arrays = q_ptr, d_out_ptr, lse_ptr, mean_ptr
    state = tl.zeros([BLOCK, D], tl.float32), tl.zeros([BLOCK, D], tl.float32)
    if CAUSAL:
        state = sum_key_gradients(state, k, v, arrays, start, start + BLOCK, own, D, STEP)
    rest = start + BLOCK if CAUSAL else 0
    state = sum_key_gradients(state, k, v, arrays, rest, tokens, None, D, STEP)
    tl.store(results + apart, state[0] * scale)
    tl.store(results + 2 * apart, state[1])

    q, d_out = tl.load(q_ptr + tile), tl.load(d_out_ptr + tile)
    lse, mean = tl.load(lse_ptr + own), tl.load(mean_ptr + own)
    d_q = tl.zeros([BLOCK, D], tl.float32)
    if CAUSAL:
        end = start + BLOCK
        d_q = sum_query_gradients(d_q, q, d_out, lse, mean, k_ptr, v_ptr, start, end, own, D, STEP)
    end = start if CAUSAL else tokens
    d_q = sum_query_gradients(d_q, q, d_out, lse, mean, k_ptr, v_ptr, 0, end, None, D, STEP)
    tl.store(results, d_q * 0.6931471805599453)

"""The running softmax and the mask that the kernels of attention share.

Scores count in powers of two. A query's *position* is the key that it is aligned with.
"""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

import math

from .. import language as tl
from .._runtime.jit import jit

LOG2_E = math.log2(math.e)
NEVER = -math.inf
_LEAST_PEAK = -1e30
"""Finite, so that a row that has seen no key yet gets weights of zero and not NaN."""


@jit
def begin(sinks, shape: tl.constexpr):
    """The sums, peaks and totals before any key. A sink is a key whose value is zero."""
    sums, peak = tl.zeros(shape, tl.float32), tl.full(shape[:1], _LEAST_PEAK, tl.float32)
    if sinks is None:
        return sums, peak, tl.zeros_like(peak)
    scores = sinks.to(tl.float32) * LOG2_E
    peak = tl.maximum(peak, scores)
    return sums, peak, tl.exp2(scores - peak)


@jit
def weigh(state, scores, scale, SLACK: tl.constexpr = 0, GAIN: tl.constexpr = 0):
    """The weights of some more keys, and the state to which their values are to be added.

    A peak stays until a score exceeds it by `SLACK`, so that the sums seldom need rescaling. All
    weights are multiplied by 2 to the power `GAIN`. The totals may be one for each column.
    """
    sums, peak, total = state
    most = tl.max(scores, 1) * scale
    new_peak = tl.where(most > peak + SLACK, most, peak) if SLACK else tl.maximum(peak, most)
    exponents = scores * scale - (new_peak - GAIN if GAIN else new_peak)[:, None]
    weights = exp2(exponents) if GAIN else tl.exp2(exponents)
    decay = tl.exp2(peak - new_peak)
    if total.shape == weights.shape:
        total = total * decay[:, None] + weights
    else:
        total = total * decay + tl.sum(weights, 1)
    return weights, (sums * decay[:, None], new_peak, total)


@jit
def exp2(exponents):
    """Zero below 2^-126, for weights whose total the compiler cannot see to be 1 or more."""
    return tl.inline_asm_elementwise(
        "ex2.approx.ftz.f32 $0, $1;", "=f,f", [exponents], tl.float32, is_pure=True, pack=1
    )


@jit
def finish(state):
    """The result, which is zero for a row without keys, and the natural logarithm of its total."""
    sums, peak, total = state
    share = tl.where(total == 0, 0.0, 1 / total)
    return sums * share[:, None], (peak + tl.log2(total)) / LOG2_E


@jit
def find_keys(position, keys, window, CAUSAL: tl.constexpr):
    """The first key that a query sees, and the one after its last."""
    first = 0 if window is None else tl.maximum(position - window + 1, 0)
    return first, tl.minimum(position + 1, keys) if CAUSAL else keys


@jit
def hide(scores, position, n, keys, window, CAUSAL: tl.constexpr, fill: tl.constexpr):
    """Masks a tile whose rows start at `position` and its keys at `n`. Few tiles need it."""
    rows, columns = scores.shape
    first = find_keys(position + rows - 1, keys, window, CAUSAL)[0]
    is_cut = n + columns > find_keys(position, keys, window, CAUSAL)[1]
    if window is not None:
        is_cut |= n < first
    if is_cut:
        positions = position + tl.arange(0, rows)[:, None]
        firsts, ends = find_keys(positions, keys, window, CAUSAL)
        key = n + tl.arange(0, columns)[None, :]
        inside = key < ends if window is None else (key < ends) & (key >= firsts)
        scores = tl.where(inside, scores, fill)
    return scores


@jit
def find_tile(shape, together, TILE: tl.constexpr, IS_REVERSED: tl.constexpr):
    """The batch, head and first token of this program, in a grid of one axis.

    The longest programs of `together` heads start first, and their keys stay in L2.
    """
    batches, heads, tokens, _ = shape
    tiles, program = tl.cdiv(tokens, TILE), tl.program_id(0)
    head, tile = tl.swizzle2d(program // tiles, program % tiles, batches * heads, tiles, together)
    return head // heads, head % heads, (tiles - 1 - tile if IS_REVERSED else tile) * TILE


@jit
def find_key_range(position, keys, window, CAUSAL: tl.constexpr, TILE: tl.constexpr):
    """Where the loop of a tile of queries starts and ends."""
    first = find_keys(position, keys, window, CAUSAL)[0]
    return first // TILE[1] * TILE[1], find_keys(position + TILE[0] - 1, keys, window, CAUSAL)[1]

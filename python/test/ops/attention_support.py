"""Attention from its definition, in float64, and operands for its tests."""

import numpy as np
from ops_support import HALVES

ALL_FAMILIES = ["sm_80", "sm_90a", "sm_100a", "sm_120a"]
ROUNDING = {"float16": 1e-3, "bfloat16": 8e-3}


def normal(rng, shape, dtype="bfloat16"):
    return rng.standard_normal(shape).astype(HALVES[dtype])


def find_weights(q, k, causal=False, scale=None, window=None, sinks=None):
    """`[batch, heads, queries, keys]`, the weight of the sinks, and the logarithm of the total."""
    q, k = q.astype(np.float64), k.astype(np.float64).repeat(q.shape[1] // k.shape[1], 1)
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    behind = np.arange(k.shape[2] - q.shape[2], k.shape[2])[:, None] - np.arange(k.shape[2])
    scores[..., (causal & (behind < 0)) | (behind >= (window or np.inf))] = -np.inf
    sinks = np.full(q.shape[1], -np.inf) if sinks is None else sinks.astype(np.float64)
    scores = np.concatenate([scores, np.broadcast_to(sinks[:, None, None], (*q.shape[:3], 1))], -1)
    lse = np.logaddexp.reduce(scores, -1)
    weights = np.exp(scores - np.where(np.isinf(lse), 0, lse)[..., None])
    return weights[..., :-1], weights[..., -1], lse


def attend(q, k, v, **options):
    values = v.astype(np.float64).repeat(q.shape[1] // k.shape[1], 1)
    return find_weights(q, k, **options)[0] @ values


def find_gradients(d_out, q, k, v, **options):
    """Those of q, k, v and the sinks."""
    weights, of_sinks, _ = find_weights(q, k, **options)
    group, scale = q.shape[1] // k.shape[1], options.get("scale") or q.shape[-1] ** -0.5
    d_out, q = d_out.astype(np.float64), q.astype(np.float64)
    k, v = (each.astype(np.float64).repeat(group, 1) for each in (k, v))
    d_weights = d_out @ v.mT
    means = (weights * d_weights).sum(-1)
    d_scores = weights * (d_weights - means[..., None]) * scale

    def by_source(x):
        return x.reshape(x.shape[0], -1, group, *x.shape[2:]).sum(2)

    shared = by_source(d_scores.mT @ q), by_source(weights.mT @ d_out)
    return d_scores @ k, *shared, -(of_sinks * means).sum((0, 2))


def assert_rows_close(found, expected, tolerance):
    """Holds each row to its own length, or to the typical one if that is larger."""
    assert found.shape == expected.shape
    errors = np.linalg.norm(found.astype(np.float64) - expected, axis=-1)
    lengths = np.linalg.norm(expected, axis=-1)
    assert (errors <= tolerance * np.maximum(lengths, lengths.mean())).all()

"""`qt.ops.gemm` on the packed FP4 weights of real layers, beside Humming and cuBLAS.

Only weights rotate. In a model, the kernel before has just written the activations.
"""

import functools
from collections.abc import Iterator

import torch

import quartile as qt
from peers import humming_layers
from problems import models, operands
from problems.candidates import Candidate, Role, Row, Setting, close_to, in_both_types
from problems.models import Layer

FP8_TOLERANCE = 0.05
"""Rounding the activations to e4m3 costs about 0.03."""


def candidates(setting: Setting, layer: Layer, tokens: int, fp8: bool = False) -> list[Candidate]:
    """With `fp8`, each call of Quartile and of Humming first quantises the activations by rows."""
    weights = models.weights(setting, layer)
    inputs, source = [weights.packed], operands.activations(setting, tokens, layer.depth)
    expected = functools.cache(lambda: models.product(source, weights.values, None))

    def make(dtype: torch.dtype) -> list[Candidate]:
        x, values = (operands.convert(setting, each, dtype) for each in (source, weights.values))
        out = operands.empty(setting, tokens, layer.columns, dtype=dtype)
        exact, check = close_to(out, expected), close_to(out, expected)
        if fp8:
            check.tolerance = FP8_TOLERANCE

        def ours(w: qt.ScaledTensor, layout: str = "row") -> None:
            qt.ops.gemm(qt.quantize(x, "mxfp8", scale_layout=layout) if fp8 else x, w, out=out)

        found = [
            Candidate("Quartile", Role.OURS, ours, inputs, check),
            Candidate("cuBLAS", Role.CONTEXT, lambda w: torch.mm(x, w.T, out=out), [values], exact),
        ]
        if fp8 and dtype == torch.bfloat16:
            by_block = functools.partial(ours, layout="blocked")
            found.append(Candidate("A scale for each block", Role.CONTEXT, by_block, inputs, check))
        if setting.has_humming and setting.has_data and dtype == torch.bfloat16:
            peer = humming_layers.product(x, weights.natural, out, fp8=fp8)
            found.append(Candidate("Humming", Role.PEER, peer.run, [peer.weights], check))
        return found

    return in_both_types(make)


def row(setting: Setting, layer: Layer, tokens: int, goal: str, fp8: bool = False) -> Row:
    return Row(
        layer.title(tokens) + " in FP8" * fp8,
        goal,
        functools.partial(candidates, setting, layer, tokens, fp8),
        layer.flops(tokens),
        format=layer.format,
        warm_ups=humming_layers.warm_ups(setting, layer, tokens, fp8),
    )


def rows(setting: Setting) -> Iterator[Row]:
    for layer in models.DENSE:
        for tokens in layer.tokens:
            goal = "few tokens" if tokens <= models.MOST_FEW_TOKENS else "many tokens"
            yield row(setting, layer, tokens, goal)

"""`qt.ops.moe_gemm` on rows sorted by expert, beside Humming and PyTorch's grouped GEMM."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import torch

import quartile as qt
from peers import humming_layers
from problems import models, operands
from problems.candidates import Candidate, Role, Row, Setting, close_to, in_both_types
from problems.models import Layer


def candidates(setting: Setting, layer: Layer, tokens: int) -> list[Candidate]:
    weights, counts = models.weights(setting, layer), models.route(setting, layer, tokens).counts
    inputs, rows = [weights.packed], tokens * layer.choices
    source = operands.activations(setting, rows, layer.depth)
    expected = functools.cache(lambda: models.product(source, weights.values, counts))

    def make(dtype: torch.dtype) -> list[Candidate]:
        x = operands.convert(setting, source, dtype)
        out = operands.empty(setting, rows, layer.columns, dtype=dtype)
        check = close_to(out, expected)
        ours = functools.partial(qt.ops.moe_gemm, x, counts=counts, out=out)
        found = [Candidate("Quartile", Role.OURS, ours, inputs, check)]
        if not setting.has_data or dtype != torch.bfloat16:
            return found
        if setting.has_humming:
            peer = humming_layers.product(x, weights.natural, out, counts)
            found.append(Candidate("Humming", Role.PEER, peer.run, [peer.weights], check))

        # It makes its own result, so the check follows the latest one.
        results, ends = [out], counts.cumsum(0).int()

        def unquantized(w: torch.Tensor) -> None:
            results[0] = torch._grouped_mm(x, w.mT, ends)

        latest = dataclasses.replace(
            check, outputs=results, error=lambda: close_to(results[0], expected).error()
        )
        name = "PyTorch on bfloat16 weights"
        return [*found, Candidate(name, Role.CONTEXT, unquantized, [weights.values], latest)]

    return in_both_types(make)


def rows(setting: Setting) -> Iterator[Row]:
    for model in models.MIXTURES:
        goal = "experts" if model in models.TUNED_MIXTURES else "other experts"
        for layer, tokens in itertools.product((model.up, model.down), model.tokens):
            yield Row(
                layer.title(tokens),
                goal,
                functools.partial(candidates, setting, layer, tokens),
                layer.flops(tokens),
                layer.share_read(tokens),
                layer.format,
                humming_layers.warm_ups(setting, layer, tokens),
            )

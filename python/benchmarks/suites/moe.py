"""A whole layer of experts by `qt.ops.moe`, beside Humming's two grouped products alone.

Humming gets rows that are already sorted, and has no bias, gate or weighted sum to compute.
"""

import functools
from collections.abc import Iterator

import torch

import quartile as qt
from peers import humming_layers
from problems import models, operands
from problems.candidates import Candidate, Check, Role, Row, Setting, close_to, in_both_types
from problems.models import Mixture, Routes

INPUT_SIZE = 1 / 8
"""With it the result stays finite in float16, and gpt-oss clamps few of its gates."""


def gate(model: Mixture, both: torch.Tensor) -> torch.Tensor:
    if not model.is_gpt_oss:
        gates, ups = both.chunk(2, dim=1)
        return gates * gates.sigmoid() * ups
    gates, ups = both[:, 0::2].clamp(max=7), both[:, 1::2].clamp(-7, 7)
    return gates * (1.702 * gates).sigmoid() * (ups + 1)


def reference(
    setting: Setting, model: Mixture, x: torch.Tensor, routes: Routes, biases: list[torch.Tensor]
) -> torch.Tensor:
    experts, pairs = routes.ids.flatten().long().sort()
    tokens = pairs // model.up.choices

    def apply(index: int, rows: torch.Tensor) -> torch.Tensor:
        values = models.weights(setting, (model.up, model.down)[index]).values
        sums = models.product(rows, values, routes.counts)
        return sums + biases[index][experts] if biases else sums

    parts = apply(1, gate(model, apply(0, x[tokens]))) * routes.shares.flatten()[pairs, None]
    return parts.new_zeros(x.shape).index_add_(0, tokens, parts)


def two_products(setting: Setting, model: Mixture, routes: Routes) -> Candidate:
    products, checks = [], []
    for layer in (model.up, model.down):
        weights = models.weights(setting, layer)
        x = operands.activations(setting, routes.ids.numel(), layer.depth)
        out = operands.empty(setting, len(x), layer.columns, dtype=torch.bfloat16)
        products.append(humming_layers.product(x, weights.natural, out, routes.counts))
        expected = functools.partial(models.product, x, weights.values, routes.counts)
        checks.append(close_to(out, expected))

    def run(*weights: list[torch.Tensor]) -> None:
        for product, own in zip(products, weights, strict=True):
            product.run(own)

    def error() -> float:
        return sum(each.error() for each in checks) / len(checks)

    check = Check([each.outputs[0] for each in checks], error, tolerance=checks[0].tolerance)
    inputs = [each.weights for each in products]
    return Candidate("Humming's two products", Role.PEER, run, inputs, check, dtype="bfloat16")


def candidates(setting: Setting, model: Mixture, tokens: int) -> list[Candidate]:
    layers, routes = (model.up, model.down), models.route(setting, model.up, tokens)
    inputs = [models.weights(setting, layer).packed for layer in layers]
    source = operands.activations(setting, tokens, model.up.depth, size=INPUT_SIZE)
    biases = [operands.activations(setting, *each.shape[:2]) for each in layers * model.is_gpt_oss]
    expected = functools.cache(lambda: reference(setting, model, source, routes, biases))

    def make(dtype: torch.dtype) -> list[Candidate]:
        x, *added = (operands.convert(setting, each, dtype) for each in (source, *biases))
        out, extras = torch.empty_like(x), {}
        if model.is_gpt_oss:
            extras = dict(zip(("bias13", "bias2"), added, strict=True))
            extras |= {"activation": "gpt_oss", "interleaved": True}

        def ours(w13: qt.ScaledTensor, w2: qt.ScaledTensor) -> None:
            qt.ops.moe(x, w13, w2, routes.ids, routes.shares, out=out, **extras)

        return [Candidate("Quartile", Role.OURS, ours, inputs, close_to(out, expected))]

    has_peer = setting.has_humming and setting.has_data
    return in_both_types(make) + ([two_products(setting, model, routes)] if has_peer else [])


def rows(setting: Setting) -> Iterator[Row]:
    for model in models.MIXTURES:
        layers = model.up, model.down
        for tokens in model.tokens:
            yield Row(
                model.up._replace(name=model.name).title(tokens),
                "moe" if model in models.TUNED_MIXTURES else "other moe",
                functools.partial(candidates, setting, model, tokens),
                sum(layer.flops(tokens) for layer in layers),
                model.up.share_read(tokens),
                model.up.format,
                [job for each in layers for job in humming_layers.warm_ups(setting, each, tokens)],
            )

"""`qt.ops.gemm` of float16 by MXFP4 that is not packed, beside the same in bfloat16."""

import functools
from collections.abc import Iterator

import torch

import quartile as qt
from problems import models, operands
from problems.candidates import Candidate, Role, Row, Setting, close_to
from problems.models import Layer

LAYERS = [
    models.SQUARE_MX._replace(tokens=(1, 16, 64, 256, 4096)),
    models.GEMMA_DOWN._replace(tokens=(4, 600)),
    Layer("gpt-oss 20B QKV", "mxfp4", 5120, 2880, (16, 1024)),
]


def candidates(setting: Setting, layer: Layer, tokens: int) -> list[Candidate]:
    weights = models.weights(setting, layer)
    inputs, source = [weights.natural], operands.activations(setting, tokens, layer.depth)
    expected = functools.cache(lambda: models.product(source, weights.values, None))

    def make(name: str, role: Role, dtype: str) -> Candidate:
        x = operands.convert(setting, source, getattr(torch, dtype))
        out = operands.empty(setting, tokens, layer.columns, dtype=x.dtype)
        run = functools.partial(qt.ops.gemm, x, out=out)
        return Candidate(name, role, run, inputs, close_to(out, expected), dtype=dtype)

    return [make("Quartile", Role.OURS, "float16"), make("In bfloat16", Role.PEER, "bfloat16")]


def rows(setting: Setting) -> Iterator[Row]:
    for layer in LAYERS:
        for tokens in layer.tokens:
            make = functools.partial(candidates, setting, layer, tokens)
            yield Row(f"Unpacked: {layer.title(tokens)}", "unpacked", make, layer.flops(tokens))

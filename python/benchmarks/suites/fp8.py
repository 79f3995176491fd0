"""MXFP4 weights by FP8 activations. Quantising those is part of each timed call."""

from collections.abc import Iterator

from problems import models
from problems.candidates import Row, Setting
from suites import dense


def rows(setting: Setting) -> Iterator[Row]:
    for layer in models.FP8:
        for tokens in layer.tokens:
            yield dense.row(setting, layer, tokens, "fp8", fp8=True)

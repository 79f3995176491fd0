"""Products from the layers of language models, to fit the cost model and to judge it.

The two sets share no model.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

TOKENS = [(2, 6, 12, 16), (24, 32, 48, 64), (96, 128, 200, 256), (384, 512, 1000, 2048, 4096)]
"""Each weight meets one number of rows from each of these ranges."""
FORMATS = [
    *[("nvfp4", "nvfp4"), ("float16", "float16")] * 3,
    ("mxfp4", "mxfp4"),
    ("mxfp8", "mxfp8"),
    ("float16", "mxfp8"),
]
MIXED_TOKENS = [
    *[(1, 2, 5, 8), (11, 16, 23, 32), (40, 49, 64, 77), (100, 128, 150, 200)],
    *[(256, 300, 384, 500), (700, 1000, 1500, 2048, 4096)],
]
MIXED_FORMATS = [
    *[("bfloat16", "packed nvfp4"), ("bfloat16", "packed mxfp4"), ("row mxfp8", "packed mxfp4")]
    * 2,
    *[("bfloat16", "packed nvfp4"), ("float16", "packed nvfp4"), ("float16", "packed mxfp4")],
    *[("bfloat16", "nvfp4"), ("float16", "nvfp4"), ("bfloat16", "mxfp4"), ("float16", "nvfp4")],
]
"""Threads decode only the weights. The estimate has constants of its own for these."""
MOST_FLOPS = 3e11


class Weight(NamedTuple):
    kind: str
    """"gemm", "dual" or "grouped"."""
    columns: int
    depth: int
    groups: int = 1


class Product(NamedTuple):
    kind: str
    formats: tuple[str, str]
    rows: tuple[int, ...]
    """Of each group."""
    columns: int
    depth: int

    @property
    def flops(self) -> int:
        return 2 * sum(self.rows) * self.columns * self.depth * (1 + (self.kind == "dual"))


def _dense(hidden: int, qkv: int, inner: int) -> list[Weight]:
    return [
        Weight("gemm", qkv, hidden),
        Weight("dual", inner, hidden),
        Weight("gemm", hidden, inner),
    ]


def _experts(hidden: int, inner: int, groups: int) -> list[Weight]:
    return [Weight("grouped", 2 * inner, hidden, groups), Weight("grouped", hidden, inner, groups)]


FITTED = {
    "Llama 3 8B": _dense(4096, 6144, 14336),
    "Llama 3.2 1B": _dense(2048, 3072, 8192),
    "Qwen2.5 7B": _dense(3584, 4608, 18944),
    "Qwen3 4B": _dense(2560, 6144, 9728),
    "Llama 3 70B, a quarter": _dense(8192, 2560, 7168),
    "Llama 2 13B": [Weight("gemm", 5120, 5120), Weight("gemm", 15360, 5120)],
    "DeepSeek-V3's attention": [Weight("gemm", 1536, 7168), Weight("gemm", 24576, 1536)],
    "Qwen3 30B": _experts(2048, 768, 8),
    "Mixtral 8x7B, a quarter": _experts(4096, 3584, 3),
}
HELD_OUT = {
    "Phi-3 mini": _dense(3072, 9216, 8192),
    "Gemma 2 2B": _dense(2304, 4096, 9216),
    "Qwen2.5 14B": _dense(5120, 7168, 13824),
    "Qwen2.5 1.5B": _dense(1536, 2048, 8960),
    "Falcon 40B": [Weight("gemm", 9216, 8192)],
    "gpt-oss 20B": _experts(2880, 2880, 4),
    "DeepSeek-V2-Lite": _experts(2048, 1408, 6),
}


def _served(hidden: int, qkv: int, inner: int) -> list[Weight]:
    """As a server has them, with the gate and "up" in one matrix."""
    shapes = (qkv, hidden), (hidden, hidden), (2 * inner, hidden), (hidden, inner)
    return [Weight("gemm", *shape) for shape in shapes]


MIXED_FITTED = {
    "Llama 3.2 1B": _served(2048, 3072, 8192),
    "Qwen2.5 7B": _served(3584, 4608, 18944),
    "Llama 2 13B": _served(5120, 15360, 13824),
    "Llama 2 7B": [Weight("gemm", 12288, 4096), Weight("gemm", 4096, 11008)],
    "Qwen3 4B": _dense(2560, 6144, 9728),
    "Llama 3 70B, a quarter": [Weight("gemm", 2560, 8192), Weight("gemm", 8192, 7168)],
    "DeepSeek-V3's attention": [Weight("gemm", 1536, 7168), Weight("gemm", 24576, 1536)],
    "Mixtral 8x7B, a quarter": _experts(4096, 3584, 3)[:1],
}
MIXED_HELD_OUT = {
    "Phi-3 mini": _served(3072, 9216, 8192),
    "Gemma 3 27B": _served(5376, 8192, 21504),
    "Qwen2.5 1.5B": _dense(1536, 2048, 8960),
    "Qwen2.5 72B": [Weight("gemm", 10240, 8192), Weight("gemm", 8192, 29568)],
    "gpt-oss 20B's attention": [Weight("gemm", 5120, 2880), Weight("gemm", 2880, 4096)],
}


def products(
    models: dict[str, list[Weight]],
    tokens: Sequence[Sequence[int]] = TOKENS,
    pairs: Sequence[tuple[str, str]] = FORMATS,
) -> Iterator[Product]:
    rng, formats = random.Random(0), itertools.cycle(pairs)
    for weight, choices in itertools.product(itertools.chain(*models.values()), tokens):
        # Experts get uneven shares of the tokens.
        spread = 0.5 * (weight.groups > 1)
        shares = [rng.uniform(1 - spread, 1 + spread) for _ in range(weight.groups)]
        pair = next(formats)
        options = [
            Product(weight.kind, pair, tuple(math.ceil(m * s) for s in shares), *weight[1:3])
            for m in choices
        ]
        if small := [each for each in options if each.flops <= MOST_FLOPS]:
            yield rng.choice(small)

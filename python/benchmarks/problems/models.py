"""The layers of real models that the serving suites time, and their operands."""

import functools
from typing import NamedTuple

import torch

import quartile as qt
from problems import operands
from problems.candidates import Setting

DENSE_TOKENS, ROUTED_TOKENS = (1, 16, 64, 256, 1024, 4096), (1, 16, 128, 1024, 8192)
MOST_FEW_TOKENS = 64


class Layer(NamedTuple):
    """A weight of `columns` by `depth`, or one for each of `experts`."""

    name: str
    format: str
    columns: int
    depth: int
    tokens: tuple[int, ...] = DENSE_TOKENS
    experts: int = 0
    choices: int = 1
    """How many experts a token goes to."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.experts, self.columns, self.depth)[not self.experts :]

    def title(self, tokens: int) -> str:
        return f"{self.name}, {self.format.upper()}, {tokens} token{'s' * (tokens > 1)}"

    def flops(self, tokens: int) -> int:
        return 2 * tokens * self.choices * self.columns * self.depth

    def share_read(self, tokens: int) -> float:
        """The share of the experts that random routes reach."""
        return 1 - (1 - self.choices / self.experts) ** tokens if self.experts else 1


LLAMA_QKV = Layer("Llama 8B QKV", "nvfp4", 6144, 4096)
LLAMA_DOWN = Layer("Llama 8B down", "nvfp4", 4096, 14336)
SQUARE_MX = Layer("Llama 70B output", "mxfp4", 8192, 8192)
GEMMA_DOWN = Layer("Gemma 3 27B down", "mxfp4", 5376, 21504, (4, 40, 600))
DENSE = [
    LLAMA_QKV,
    Layer("Llama 8B gate and up", "nvfp4", 28672, 4096),
    LLAMA_DOWN,
    SQUARE_MX._replace(format="nvfp4"),
    SQUARE_MX,
    Layer("Qwen3 32B QKV", "nvfp4", 10240, 5120, (8, 24, 2000)),
    GEMMA_DOWN,
]
FP8 = [SQUARE_MX._replace(tokens=(16, 256, 4096)), GEMMA_DOWN._replace(tokens=(40, 600))]


class Mixture(NamedTuple):
    """A layer of gated experts."""

    name: str
    format: str
    hidden: int
    inner: int
    experts: int
    choices: int
    tokens: tuple[int, ...]
    is_gpt_oss: bool = False
    """It has biases, its own gate, and rows of the gate and of "up" in turns."""

    def _layer(self, part: str, columns: int, depth: int) -> Layer:
        routing = self.tokens, self.experts, self.choices
        return Layer(f"{self.name} {part}", self.format, columns, depth, *routing)

    @property
    def up(self) -> Layer:
        return self._layer("gate and up", 2 * self.inner, self.hidden)

    @property
    def down(self) -> Layer:
        return self._layer("down", self.hidden, self.inner)


TUNED_MIXTURES = [
    Mixture("Qwen3 30B", "nvfp4", 2048, 768, 128, 8, ROUTED_TOKENS),
    Mixture("gpt-oss 20B", "mxfp4", 2880, 2880, 32, 4, ROUTED_TOKENS, is_gpt_oss=True),
]
"""The tiles of experts were chosen from timings of these."""
OTHER_TOKENS = (1, 24, 200, 700, 4096)
OTHER_MIXTURES = [
    Mixture("Mixtral 8x7B", "nvfp4", 4096, 14336, 8, 2, OTHER_TOKENS),
    Mixture("DeepSeek-V2-Lite", "mxfp4", 2048, 1408, 64, 6, OTHER_TOKENS),
    Mixture("DeepSeek-V3 (a quarter)", "nvfp4", 7168, 512, 256, 8, OTHER_TOKENS),
    Mixture("Qwen3-Next 80B", "nvfp4", 2048, 512, 512, 10, OTHER_TOKENS),
    Mixture("gpt-oss 120B", "mxfp4", 2880, 2880, 128, 4, OTHER_TOKENS, is_gpt_oss=True),
]
MIXTURES = [*TUNED_MIXTURES, *OTHER_MIXTURES]


class Weights(NamedTuple):
    natural: qt.ScaledTensor
    packed: qt.ScaledTensor
    values: torch.Tensor
    """Exact, in bfloat16."""


@functools.lru_cache(maxsize=2)
def weights(setting: Setting, layer: Layer) -> Weights:
    """Consecutive rows share them."""
    natural = operands.weights(setting, layer.format, *layer.shape)
    values = operands.halves(setting, natural, torch.bfloat16)
    return Weights(natural, operands.packed(setting, natural), values)


class Routes(NamedTuple):
    ids: torch.Tensor
    shares: torch.Tensor
    counts: torch.Tensor


def route(setting: Setting, layer: Layer, tokens: int) -> Routes:
    """Each token goes to the experts with its highest random scores."""
    if not setting.has_data:
        pairs = functools.partial(operands.empty, setting, tokens, layer.choices)
        counts = operands.empty(setting, layer.experts, dtype=torch.int64)
        return Routes(pairs(dtype=torch.int32), pairs(dtype=torch.float32), counts)
    scores = operands.normal(setting, tokens, layer.experts, dtype=torch.float32)
    best, ids = scores.topk(layer.choices)
    return Routes(ids.int(), best.softmax(1), ids.flatten().bincount(minlength=layer.experts))


def product(x: torch.Tensor, values: torch.Tensor, counts: torch.Tensor | None) -> torch.Tensor:
    """In float64. With `counts`, the rows of `x` are sorted by expert."""
    if counts is None:
        return x.double() @ values.double().T
    runs = zip(x.split(counts.tolist()), values, strict=True)
    return torch.cat([product(run, own, None) for run, own in runs if len(run)])

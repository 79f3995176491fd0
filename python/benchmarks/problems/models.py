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

QWEN_UP = Layer("Qwen3 30B gate and up", "nvfp4", 1536, 2048, ROUTED_TOKENS, 128, 8)
QWEN_DOWN = Layer("Qwen3 30B down", "nvfp4", 2048, 768, ROUTED_TOKENS, 128, 8)
GPT_OSS_UP = Layer("gpt-oss 20B gate and up", "mxfp4", 5760, 2880, ROUTED_TOKENS, 32, 4)
GPT_OSS_DOWN = Layer("gpt-oss 20B down", "mxfp4", 2880, 2880, ROUTED_TOKENS, 32, 4)
EXPERTS = [QWEN_UP, QWEN_DOWN, GPT_OSS_UP, GPT_OSS_DOWN]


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

"""The public operations of `liger-kernel`."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

from .inputs import Drive, Inputs

Arguments = Callable[["Sizes"], tuple[Any, ...]]


class Sizes:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.normal, self.integers = inputs, inputs.normal, inputs.integers
        self.rows, self.width, self.words, self.heads = (
            (4096, 4096, 32000, 32) if inputs.is_large else (24, 328, 1000, 3)
        )

    def hidden(self) -> torch.Tensor:
        return self.normal(2, self.rows // 2, self.width)

    def vector(self) -> torch.Tensor:
        return self.normal(self.width)

    def logits(self) -> torch.Tensor:
        return self.normal(self.rows, self.words) * 1

    def chances(self, is_logarithm: bool = False) -> torch.Tensor:
        logarithms = self.logits().float().log_softmax(1)
        return logarithms if is_logarithm else logarithms.exp()

    def labels(self) -> torch.Tensor:
        return self.integers(self.words, self.rows)

    def linear(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.normal(self.rows, self.width), self.normal(self.words, self.width, scale=0.05)

    def rotated(self, *angles: int) -> tuple[torch.Tensor, ...]:
        q, k = (self.normal(1, self.rows, n, 128).transpose(1, 2) * 1 for n in (self.heads, 2))
        return q, k, *(self.normal(*angles, self.rows, 128).detach() for _ in "cs")

    def streams(self) -> tuple[Any, ...]:
        """Four residual streams, and the parameters that mix them."""
        wide = functools.partial(self.normal, dtype=torch.float32)
        mixing = self.normal(4 * 128, 24, scale=0.02), wide(24), wide(), wide(), wide()
        return self.normal(2, self.rows, 4, 128), torch.tanh, *mixing

    def experts(self) -> tuple[torch.Tensor, ...]:
        weights, ids = self.normal(self.rows, 8).softmax(1).topk(2)
        matrices = self.normal(8, 256, 192, scale=0.05), self.normal(8, 192, 128, scale=0.05)
        return self.normal(self.rows, 192), *matrices, ids.int(), weights

    def policy(self) -> tuple[Any, ...]:
        tokens = self.integers(self.words, 2, 8)
        old, reference = (self.normal(2, 8, dtype=torch.float32).detach() - 7 for _ in "or")
        advantages = self.normal(2, dtype=torch.float32).detach()
        given = old, reference, tokens, advantages, torch.ones_like(tokens)
        return self.normal(2, 9, self.words), *given, 0.9, 0.04, 0.2, 0.4, False


def _detached(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return tuple(each.detach() for each in tensors)


_FUNCTIONS: dict[str, Arguments] = {
    "attn_res": lambda s: (s.normal(4, 2, s.rows // 2, s.width), s.vector() / 16, s.vector()),
    "cross_entropy": lambda s: (s.logits(), s.labels()),
    "dyt": lambda s: (s.hidden(), s.normal(1), s.vector(), s.vector()),
    "fused_add_rms_norm": lambda s: (s.hidden(), s.hidden(), s.vector(), 1e-6),
    "fused_linear_cross_entropy": lambda s: (*s.linear(), s.labels()),
    "fused_linear_jsd": lambda s: (*s.linear(), *_detached(*s.linear())),
    "fused_linear_kl_div": lambda s: (*s.linear(), s.chances().detach()),
    "fused_neighborhood_attention": lambda s: tuple(s.normal(2, 2, 72, 64) for _ in "qkv"),
    "geglu": lambda s: (s.hidden(), s.hidden()),
    # Its atomics come in any order, which in bfloat16 changes a result by a hundredth.
    "group_norm": lambda s: (
        *(s.normal(*shape, dtype=torch.float32) for shape in ((s.rows, 8, s.width), [8], [8])),
        *(8, 4, 1e-6),
    ),
    "jsd": lambda s: (s.chances(True), s.chances(True).detach()),
    "kl_div": lambda s: (s.chances(True), s.chances().detach()),
    "layer_norm": lambda s: (s.hidden(), s.vector(), s.vector(), 1e-6),
    "mhc_forward": Sizes.streams,
    "modulated_rms_norm": lambda s: (s.hidden(), s.vector(), s.normal(2, s.width)),
    "multi_token_attention": lambda s: (s.normal(2, 2, 40, 40), s.normal(2, 2, 1, 1)),
    "poly_norm": lambda s: (s.hidden(), s.normal(3), s.normal()),
    "qwen2vl_mrope": lambda s: (*s.rotated(3, 1), [16, 24, 24]),
    "relu_squared": lambda s: (s.hidden(),),
    "rms_norm": lambda s: (s.hidden(), s.vector(), 1e-6),
    "rms_norm, short rows": lambda s: (s.normal(1 << 15, 32), s.normal(32), 1e-6),
    "rope": lambda s: s.rotated(1),
    "softmax": lambda s: (s.hidden(),),
    "softmax, long rows": lambda s: (s.normal(2, 70000),),
    "sparsemax": lambda s: (s.normal(s.rows, s.width, dtype=torch.float32),),
    "swiglu": lambda s: (s.hidden(), s.hidden()),
    "tvd": lambda s: (s.chances(), s.chances().detach()),
}
_CLASSES: dict[str, Arguments] = {
    "experimental.embedding.LigerEmbeddingFunction": lambda s: (
        s.normal(s.words, s.width, dtype=torch.float32),
        s.labels(),
    ),
    "fused_ce_tvd.LigerFusedCETVDFunction": lambda s: (s.logits(), s.logits().detach(), s.labels()),
    "fused_moe.LigerFusedMoEFunction": Sizes.experts,
    "grpo_loss.GrpoLossFunction": Sizes.policy,
    "llama4_rope.LigerLlama4RopeFunction": lambda s: (
        *(s.normal(1, s.rows, heads, 64) * 1 for heads in (4, 2)),
        torch.view_as_complex(s.normal(s.rows, 32, 2, dtype=torch.float32).detach()),
    ),
    "mlp.LigerMLPFunction": lambda s: (
        s.normal(2, s.rows, 128),
        *(s.normal(*shape, scale=0.1) for shape in ((256, 128), (256, 128), (128, 256))),
    ),
    "rope.LigerStridedRopeFunction": lambda s: (
        *(s.normal(s.rows, 1, heads, 128) * 1 for heads in (4, 2)),
        *(s.normal(s.rows, 128).detach() for _ in "cs"),
    ),
    "swiglu.LigerFusedGateUpSiLUMulFunction": lambda s: (s.normal(s.rows, s.width),),
}


def _call_function(name: str, inputs: Inputs) -> Any:
    module = importlib.import_module("liger_kernel.transformers.functional")
    return getattr(module, f"liger_{name.partition(',')[0]}")(*_FUNCTIONS[name](Sizes(inputs)))


def _apply_class(path: str, inputs: Inputs) -> Any:
    module, _, name = f"liger_kernel.ops.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name).apply(*_CLASSES[path](Sizes(inputs)))


DRIVES: dict[str, Drive] = {
    **{name: functools.partial(_call_function, name) for name in _FUNCTIONS},
    **{path.rpartition(".")[2]: functools.partial(_apply_class, path) for path in _CLASSES},
}
TIMED = ("cross_entropy", "geglu", "layer_norm", "rms_norm", "rope", "softmax", "swiglu")

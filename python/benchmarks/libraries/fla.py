"""The layers, operations and modules of `flash-linear-attention`."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import logsigmoid, normalize

from .inputs import Drive, Inputs

WIDTH = 128

_LAYERS = [
    "ABCAttention",
    "BasedLinearAttention",
    "Comba",
    "CyclicFlowAttention",
    "DeltaNet",
    "ForgettingAttention",
    "GatedDeltaNet",
    "GatedDeltaNet2",
    "GatedDeltaProduct",
    "GatedKalmaNet",
    "GatedLinearAttention",
    "GatedSlotAttention",
    "GatedSlotAttention2",
    "HGRN2Attention",
    "HGRNAttention",
    "IsotropicKalmanDeltaNetwork",
    "KimiDeltaAttention",
    "LightNetAttention",
    "LinearAttention",
    "MesaNet",
    "MultiScaleRetention",
    "PaTHAttention",
    "Parallax",
    "PrecondGatedDeltaNet",
    "PrecondKDA",
    "RWKV6Attention",
    "RWKV7Attention",
    "ReBasedLinearAttention",
    "RodimusAttention",
    "StickBreakingAttention",
    "WallAttention",
]
_LAYER_SETTINGS = {"hidden_size": WIDTH, "num_heads": 2, "num_key_value_heads": 2, "head_dim": 64}
_LAYER_SETTINGS |= {"layer_idx": 0, "num_hidden_layers": 2}

_OPERATIONS = {
    "attn.parallel_attn": "q k v",
    "based.fused_chunk_based": "short short v",
    "delta_rule.fused_recurrent_delta_rule": "q k v beta",
    "gated_delta_rule.chunk_gated_delta_rule": "q k v decay beta",
    "gated_oja_rule.chunk_gated_oja_rule": "q k small decays beta",
    "gated_oja_rule.fused_recurrent_gated_oja_rule": "fixed fixed fixed",
    "generalized_delta_rule.iplr.chunk_iplr_delta_rule": "fixed fixed fixed fixed fixed",
    "generalized_delta_rule.iplr.fused_recurrent_iplr_delta_rule": "q k v small small",
    "gla.chunk_gla": "q k v decays",
    "gla.fused_recurrent_gla": "q k v decays",
    "gsa.fused_recurrent_gsa": "q k v betas decays",
    "kda.chunk_kda": "q k v decays beta",
    "rwkv6.fused_recurrent_rwkv6": "q k v decays weight",
    "simple_gla.chunk_simple_gla": "q k v decay",
    "simple_gla.fused_chunk_simple_gla": "q k v decay",
    "simple_gla.parallel_simple_gla": "q k v decay",
    "ttt.chunk_ttt_linear": "q k v weight weight rate",
    "ttt.fused_chunk_ttt_linear": "q k v weight weight rate",
    "utils.chunk_global_cumsum": "fixed",
    "utils.softmax_fwd": "fixed",
    "utils.logsumexp_fwd": "fixed",
}
"""The kinds of the leading arguments of each."""


def _make_operand(inputs: Inputs, kind: str) -> torch.Tensor:
    tokens = (4, 4096, 16) if inputs.is_large else (2, 100, 2)
    size = 128 if inputs.is_large else 64
    unit = functools.partial(normalize, dim=-1)
    kinds: dict[str, tuple[Any, ...]] = {
        "q": (unit, *tokens, size),
        "k": (unit, *tokens, size),
        "v": (torch.clone, *tokens, size),
        "short": (unit, *tokens, 16),
        "fixed": (lambda x: unit(x) / 4, *tokens, size),
        "small": (lambda x: unit(x) / 4, *tokens, size),
        "decay": (lambda x: logsigmoid(x) / 4, *tokens),
        "decays": (lambda x: logsigmoid(x) / 4, *tokens, size),
        "beta": (torch.sigmoid, *tokens),
        "betas": (torch.sigmoid, *tokens, size),
        "rate": (lambda x: x * 5e-3, *tokens, 1),
        "weight": (torch.clone, tokens[2], size),
    }
    return inputs.mapped(*kinds[kind]).requires_grad_(kind != "fixed")


def _call_operation(path: str, inputs: Inputs) -> Any:
    module, _, name = f"fla.ops.{path}".rpartition(".")
    operation = getattr(importlib.import_module(module), name)
    return operation(*(_make_operand(inputs, kind) for kind in _OPERATIONS[path].split()))


def _call_layer(name: str, tokens: int, inputs: Inputs) -> Any:
    """Few tokens are decoded, which takes the recurrent kernels."""
    kind = getattr(importlib.import_module("fla.layers"), name)
    taken = inspect.signature(kind).parameters
    settings = {key: value for key, value in _LAYER_SETTINGS.items() if key in taken}
    layer = kind(**settings).to(inputs.device, torch.bfloat16).train(tokens > 64)
    with torch.set_grad_enabled(layer.training):
        return layer(inputs.normal(2, tokens, WIDTH))


_ACTIVATIONS = {
    "elu_p1": 1,
    "logsigmoid": 1,
    "sigmoid": 1,
    "sigmoidglu": 2,
    "swiglu": 2,
    "swish": 1,
}
_MODULES: dict[str, tuple[tuple[int, ...], str]] = {
    "FusedBitLinear": ((WIDTH, 96), "x"),
    "FusedCrossEntropyLoss": ((), "x labels"),
    "FusedKLDivLoss": ((), "x teacher words frozen"),
    "FusedLayerNormGated": ((WIDTH,), "x x"),
    "FusedLinearCrossEntropyLoss": ((), "x labels words"),
    "GroupNorm": ((4, WIDTH), "x"),
}
"""The arguments that make each, and the kinds of those that it is called with."""


def _call_activation(name: str, inputs: Inputs) -> Any:
    activation = getattr(importlib.import_module("fla.modules.activations"), name)
    return activation(*(inputs.normal(2, 50, 200) for _ in range(_ACTIVATIONS[name])))


def _call_module(name: str, inputs: Inputs) -> Any:
    settings, kinds = _MODULES[name]
    module = getattr(importlib.import_module("fla.modules"), name)(*settings)
    operands: dict[str, Callable[[], torch.Tensor]] = {
        "x": lambda: inputs.normal(50, WIDTH),
        "teacher": lambda: operands["x"]().detach(),
        "frozen": lambda: operands["words"]().detach(),
        "labels": lambda: inputs.integers(WIDTH, 50),
        "words": lambda: inputs.normal(300, WIDTH, scale=0.1),
    }
    return module.to(inputs.device, torch.bfloat16)(*(operands[kind]() for kind in kinds.split()))


DRIVES: dict[str, Drive] = {
    **{name: functools.partial(_call_layer, name, 100) for name in _LAYERS},
    **{f"{name}, decoding": functools.partial(_call_layer, name, 5) for name in _LAYERS},
    **{path.rpartition(".")[2]: functools.partial(_call_operation, path) for path in _OPERATIONS},
    **{name: functools.partial(_call_activation, name) for name in _ACTIVATIONS},
    **{name: functools.partial(_call_module, name) for name in _MODULES},
}
TIMED = ("chunk_gated_delta_rule", "chunk_gla", "chunk_simple_gla", "parallel_attn")

"""What a `LoraConfig` asks of a quantised model.

PEFT looks for `nn.Linear` and for parameters. Quantised layers are neither, so it would pass over
them without a word.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import torch
from peft.tuners import lora
from peft.tuners.tuners_utils import check_target_module_exists

from quartile.errors import ArgumentError
from quartile.torch import QuantizedExperts, QuantizedLinear

_EXPERTS_WEIGHTS = ("gate_up_proj", "up_proj", "down_proj")


def find_layers(model: Any) -> dict[str, Any]:
    """By the names that they had before any adapter."""
    return {
        name.removesuffix(".base_layer"): each
        for name, each in model.named_modules()
        if isinstance(each, (QuantizedLinear, QuantizedExperts))
    }


def _list_parents(name: str) -> list[str]:
    return [name[:index] for index, character in enumerate(name) if character == "."]


def _list_linears(model: Any) -> set[str]:
    """What PEFT means by "all-linear", but with the quantised layers."""
    head = getattr(model, "get_output_embeddings", lambda: None)()
    kinds = QuantizedLinear, torch.nn.Linear, lora.Linear
    found = {
        name for name, each in model.named_modules() if isinstance(each, kinds) and each is not head
    }
    return {name for name in found if not any(map(found.__contains__, _list_parents(name)))}


def _find_match(target: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if f".{name}".endswith(f".{target}")), None)


def _expose_bias(layer: Any) -> None:
    """PEFT decides which of these parameters are trained."""
    for side in (layer.up, layer.down) if isinstance(layer, QuantizedExperts) else [layer]:
        if side._buffers.get("bias") is not None:
            side.bias = torch.nn.Parameter(side.bias, requires_grad=False)


class Targets:
    """Notes the targets before PEFT rewrites them for a model with experts."""

    def __init__(self, model: Any, config: Any) -> None:
        self._model, self._layers = model, find_layers(model)
        if str(config.target_modules).lower() == "all-linear":
            config.target_modules = _list_linears(model)
        self._parameters = set(config.target_parameters or ())
        self._patterns = copy.deepcopy((config.rank_pattern, config.alpha_pattern))
        self._linears = [
            name
            for name, layer in self._layers.items()
            if isinstance(layer, QuantizedLinear)
            and config.target_modules
            and check_target_module_exists(config, name)
        ]

    def settle(self, config: Any) -> None:
        self._refuse_frozen(config)
        # PEFT takes a quantised `down_proj` for the weights of experts, since it is no `nn.Linear`.
        if lost := [name for name in self._linears if not check_target_module_exists(config, name)]:
            config.target_modules = {*config.target_modules, *lost}
            names = [name for name, _ in self._model.named_parameters()]
            config.target_parameters = {
                target
                for target in config.target_parameters
                if target in self._parameters or _find_match(target, names)
            }
            if not any(target.endswith("gate_up_proj") for target in config.target_parameters):
                config.rank_pattern, config.alpha_pattern = self._patterns
        if config.bias != "none":
            for layer in self._layers.values():
                _expose_bias(layer)

    def _refuse_frozen(self, config: Any) -> None:
        weights = [
            f"{name}.{leaf}"
            for name, layer in self._layers.items()
            for leaf in (_EXPERTS_WEIGHTS if isinstance(layer, QuantizedExperts) else ("weight",))
        ]
        for target in sorted(config.target_parameters or ()):
            if name := _find_match(target, weights):
                raise ArgumentError(
                    f"the adapter targets {name}, but quantised experts and quantised parameters "
                    "can have none; target only linear layers, as 'all-linear' does"
                )
        holders = dict.fromkeys(
            each for name in self._layers for each in (name, *_list_parents(name))
        )
        for target in config.modules_to_save or ():
            if name := _find_match(target, holders):
                raise ArgumentError(
                    f"modules_to_save has {target!r}, but {name} has quantised weights, which are "
                    "frozen; name it in skip= when you quantise the model"
                )

"""Choosing the global scales of activations from sample batches."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .._formats.host import LEAST_GLOBAL_SCALE, NVFP4_MAX
from ..errors import ArgumentError
from ._expert_steps import apply_gate
from ._experts import QuantizedExperts
from ._linear import QuantizedLinear
from ._weights import Weights

Sizes = dict[Weights, torch.Tensor]


def _multiply(sizes: Sizes, layer: Weights, x: torch.Tensor, *expert: int) -> torch.Tensor:
    """Notes the largest input. PyTorch makes the product, so this is quick without a GPU too."""
    x = layer._rotate(x) if isinstance(layer, QuantizedLinear) else x
    if x.numel():
        size = x.abs().amax().float()
        sizes[layer] = torch.maximum(size, sizes.get(layer, size))
    bias = None if layer.bias is None else layer.bias[expert].float()
    return torch.nn.functional.linear(x.float(), layer.weight[expert].dequantize(), bias).to(
        x.dtype
    )


def _run_experts(sizes: Sizes, layer: Any, x: torch.Tensor, *routes: Any, **named: Any) -> Any:
    ids, weights = (*routes, *named.values()) or layer.route(x)
    rows = x.reshape(-1, x.shape[-1])
    ids, weights = (each.reshape(len(rows), -1) for each in (ids, weights))
    y = torch.zeros_like(rows)
    for expert in range(layer.num_experts):
        tokens, choices = torch.where(ids == expert)
        if len(tokens):
            sums = _multiply(sizes, layer.up, rows[tokens], expert)
            hidden = apply_gate(sums, layer.activation, layer.interleaved)
            part = _multiply(sizes, layer.down, hidden, expert) * weights[tokens, choices, None]
            y.index_add_(0, tokens, part.to(y.dtype))
    return y.view(x.shape)


def _call(model: torch.nn.Module, batch: Any, device: torch.device) -> None:
    def move(value: Any) -> Any:
        return value.to(device) if isinstance(value, torch.Tensor) else value

    if isinstance(batch, Mapping):
        model(**{name: move(value) for name, value in batch.items()})
    else:
        model(*map(move, batch if isinstance(batch, (tuple, list)) else [batch]))


@torch.no_grad()  # type: ignore[untyped-decorator]
def calibrate(model: torch.nn.Module, batches: Iterable[Any]) -> None:
    """Sets the `activation_scale` of each layer with NVFP4 inputs, to fit the largest it meets.

    A batch is a tensor, a tuple of the model's arguments or a dictionary of them. Inputs are not
    quantised meanwhile. A layer that no batch reaches keeps its scale.
    """
    modules = dict(model.named_modules())
    layers = {
        name: each
        for name, each in modules.items()
        if isinstance(each, Weights) and each.activation_format == "nvfp4"
    }
    if not layers:
        raise ArgumentError("the model has no layer with activation_format='nvfp4' to calibrate")
    if isinstance(batches, (torch.Tensor, Mapping)):
        batches = [batches]
    device = next(model.parameters(), next(iter(layers.values())).weight_data).device

    sizes: Sizes = {}
    runs: dict[type, Any] = {QuantizedLinear: _multiply, QuantizedExperts: _run_experts}
    states = {each: (each.training, vars(each).get("forward")) for each in modules.values()}
    try:
        model.eval()
        for each in modules.values():
            for kind, run in runs.items():
                if isinstance(each, kind):
                    each.__dict__["forward"] = functools.partial(run, sizes, each)
        for batch in batches:
            _call(model, batch, device)
    finally:
        for each, (was_training, forward) in states.items():
            each.training = was_training
            vars(each).pop("forward", None)
            vars(each).update({} if forward is None else {"forward": forward})

    found = {name: sizes[layer].item() for name, layer in layers.items() if layer in sizes}
    if not found:
        raise ArgumentError("no batch reached a quantised layer; are there any batches?")
    for name, size in found.items():
        if not math.isfinite(size):
            raise ArgumentError(f"a batch gives {name} an input with a NaN or an infinity")
    for name, size in found.items():
        if size > 0:
            layers[name].activation_scale = max(size / NVFP4_MAX, LEAST_GLOBAL_SCALE)

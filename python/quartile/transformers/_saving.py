"""A quantised model as a checkpoint of compressed-tensors."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch

import quartile as qt
from quartile.errors import ArgumentError
from quartile.torch import QuantizedExperts, QuantizedLinear

from ._names import Names

_STORAGE = {
    "nvfp4": "nvfp4-pack-quantized",
    "mxfp4": "mxfp4-pack-quantized",
    "mxfp8": "mxfp8-quantized",
}


def find_layers(model: Any) -> dict[str, Any]:
    modules = model.named_modules(remove_duplicate=False)
    return {
        name: each
        for name, each in modules
        if isinstance(each, (QuantizedLinear, QuantizedExperts))
    }


def _find_rotations(model: Any) -> dict[str, torch.Tensor]:
    matrices = {name: getattr(each, "rotation", None) for name, each in find_layers(model).items()}
    return {name: matrix for name, matrix in matrices.items() if matrix is not None}


def _describe_rotations(model: Any) -> dict[str, Any]:
    targets = defaultdict(list)
    for name, matrix in _find_rotations(model).items():
        targets[len(matrix)].append(name)
    groups = {
        f"rotation{size}": {
            "type": "random-matrix",
            "head_dim": size,
            "apply": [{"targets": names, "location": "input"}],
        }
        for size, names in targets.items()
    }
    return {"transform_config": {"config_groups": groups}} if groups else {}


def _list_sides(layer: Any) -> list[Any]:
    return [layer.up, layer.down] if isinstance(layer, QuantizedExperts) else [layer]


def _split_experts(name: str, layer: Any, names: Names) -> Iterator[tuple[str, Any, Any]]:
    """Each expert's linear layers, with the side that each is from."""
    is_gated = layer.up.out_features == 2 * layer.down.in_features
    leaves = "gate_up_proj" if is_gated else "up_proj", "down_proj"
    for side, leaf in zip(_list_sides(layer), leaves, strict=True):
        weight, parts = side.weight.with_scale_layout("natural").cpu(), names.name_parts(name, leaf)
        size = side.out_features // len(parts)
        for index, part in enumerate(parts):
            is_strided = layer.interleaved and len(parts) > 1
            rows = slice(index, None, 2) if is_strided else slice(index * size, (index + 1) * size)
            for expert in range(len(weight)):
                yield f"{name}.{expert}.{part}", weight[expert, rows], side
        if side.bias is not None:
            yield f"{name}.{leaf}_bias", side.bias, None


def list_tensors(model: Any) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """What the checkpoint holds, and the metadata for its headers."""
    layers, names = find_layers(model), Names(model)
    entries: list[tuple[str, Any, Any]] = []
    for name, layer in layers.items():
        if any(side.is_shard for side in _list_sides(layer)):
            raise ArgumentError(
                f"{name} is divided between ranks; save the model before dividing it"
            )
        if name.endswith(".base_layer"):
            raise ArgumentError(f"{name} is wrapped by an adapter, which a checkpoint cannot hold")
        if isinstance(layer, QuantizedExperts):
            entries += _split_experts(name, layer, names)
        else:
            entries.append((name, layer.weight, layer))
            entries += [] if layer.bias is None else [(f"{name}.bias", layer.bias, None)]
    scales = {
        name: side.activation_scale
        for name, _, side in entries
        if side is not None
        and side.activation_format == "nvfp4"
        and side.activation_scale is not None
    }
    tensors, metadata = qt.flatten_layers(
        {name: each for name, each, _ in entries}, activation_scales=scales
    )

    rotations = {
        f"{name}.rotation{len(matrix)}_input.weight": matrix.cpu().clone()
        for name, matrix in _find_rotations(model).items()
    }

    # A layer's own state would be a second copy of its weights on the GPU.
    holders = [
        (model.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2], layer)
        for name, layer in layers.items()
    ]
    try:
        for parent, leaf, _ in holders:
            setattr(parent, leaf, torch.nn.Module())
        return model.state_dict() | tensors | rotations, metadata
    finally:
        for parent, leaf, layer in holders:
            setattr(parent, leaf, layer)


def _describe_format(format: str, dynamic: bool | str) -> dict[str, Any]:
    has_global_scale = format == "nvfp4" and dynamic is not True
    return {
        "num_bits": 8 if format == "mxfp8" else 4,
        "type": "float",
        "symmetric": True,
        "strategy": "tensor_group" if has_global_scale else "group",
        "group_size": 16 if format == "nvfp4" else 32,
        "dynamic": dynamic,
        "scale_dtype": "torch.float8_e4m3fn" if format == "nvfp4" else "torch.uint8",
    }


def describe(model: Any) -> dict[str, Any]:
    """The checkpoint's `quantization_config`."""
    targets = defaultdict(list)
    for name, layer in find_layers(model).items():
        sides = _list_sides(layer)
        is_calibrated = all(side.activation_scale is not None for side in sides)
        target = rf"re:{re.escape(name)}\..*" if isinstance(layer, QuantizedExperts) else name
        targets[sides[0].format, sides[0].activation_format, is_calibrated].append(target)
    groups = {}
    for index, ((format, inputs, is_calibrated), names) in enumerate(targets.items()):
        dynamic = "local" if is_calibrated and inputs == "nvfp4" else True
        groups[f"group_{index}"] = {
            "targets": ["Linear"] if len(targets) == 1 else names,
            "weights": _describe_format(format, dynamic=False),
            "input_activations": inputs and _describe_format(inputs, dynamic),
            "format": _STORAGE[format],
        }
    storage = {group["format"] for group in groups.values()}
    return {
        "quant_method": "compressed-tensors",
        "format": storage.pop() if len(storage) == 1 else "mixed-precision",
        "quantization_status": "compressed",
        "config_groups": groups,
        "ignore": [name for name, module in model.named_modules() if _is_plain_product(module)],
        **_describe_rotations(model),
    }


def _is_plain_product(module: torch.nn.Module) -> bool:
    own = dict(module.named_parameters(recurse=False))
    has_matrix = ("weight" in own and own["weight"].dim() == 2) or "down_proj" in own
    return has_matrix and not isinstance(module, torch.nn.Embedding)

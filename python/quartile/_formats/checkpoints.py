"""Reading block-scaled checkpoints that ModelOpt, compressed-tensors or gpt-oss wrote."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import _arrays
from .._arrays import Array
from ..errors import ArgumentError, CheckpointError
from .safetensors import Shards
from .tensor import ScaledTensor


@dataclass(frozen=True)
class _Scheme:
    """The endings of a quantised layer's tensor names."""

    format: str
    values: str
    scales: str
    global_scale: str | None = None
    divides: bool = False
    """Whether the stored global scale is the reciprocal of ours."""
    stored_as: str | None = None
    """The values' dtype in the file, where the names alone do not tell the format."""

    def describes(self, shards: Shards, layer: str, ending: str) -> bool:
        own = list(filter(None, (self.values, self.scales, self.global_scale)))
        return (
            ending in own
            and all(layer + part in shards for part in own)
            and self.stored_as in (None, shards.dtype(layer + self.values))
        )


_SCHEMES = (
    _Scheme("nvfp4", ".weight", ".weight_scale", ".weight_scale_2"),
    _Scheme("nvfp4", ".weight_packed", ".weight_scale", ".weight_global_scale", divides=True),
    _Scheme("mxfp4", ".weight_packed", ".weight_scale"),
    _Scheme("mxfp4", ".weight", ".weight_scale", stored_as="U8"),
    _Scheme("mxfp8", ".weight", ".weight_scale", stored_as="F8_E4M3"),
    _Scheme("mxfp4", ".blocks", ".scales"),
    _Scheme("mxfp4", "_blocks", "_scales"),
)

_UNSUPPORTED_ENDINGS = (".weight_scale_inv", ".weight_zero_point", ".pre_quant_scale", ".qweight")
"""Tensors of other schemes, without which a layer's weights would be wrong."""

_KNOWN_SETTINGS = {
    "quant_algo": ("NVFP4", "W4A16_NVFP4", "MXFP4", "MXFP8"),
    "format": ("nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized"),
    "quant_method": ("modelopt", "modelopt_fp4", "compressed-tensors", "mxfp4"),
}


def load_safetensors(
    path: str | os.PathLike[str], *, device: Any = None
) -> dict[str, ScaledTensor]:
    """The quantised weights of a checkpoint, by layer name, with natural scales.

    Args:
        path: A `.safetensors` file, the index of a sharded checkpoint, or the folder of either.
        device: A PyTorch device, to get tensors on it rather than NumPy arrays.
    """
    shards = Shards(Path(path))
    layers = dict(_find_layers(shards))
    if not layers:
        raise CheckpointError(f"{path} holds no NVFP4, MXFP4 or MXFP8 weights")
    _check_settings(shards.folder, next(name + s.values for name, s in layers.items()))
    return {name: _load_layer(shards, name, scheme, device) for name, scheme in layers.items()}


def _find_layers(shards: Shards) -> Iterator[tuple[str, _Scheme]]:
    """Every tensor that suggests quantisation must belong to a known scheme."""
    telling = {ending for s in _SCHEMES for ending in (s.values, s.scales, s.global_scale)}
    endings = sorted(filter(None, telling - {".weight"} | set(_UNSUPPORTED_ENDINGS)))
    for name in shards.names:
        ending = next((ending for ending in endings if name.endswith(ending)), None)
        if ending is None:
            continue
        layer = name.removesuffix(ending)
        for scheme in _SCHEMES:
            if scheme.describes(shards, layer, ending):
                yield layer, scheme
                break
        else:
            parts = sorted(layer + e for e in (*endings, ".weight") if layer + e in shards)
            raise CheckpointError(
                f"tensor {name!r} is of an unknown quantisation scheme, or a tensor that goes "
                f"with it is missing; its layer has {', '.join(parts)}"
            )


def _check_settings(folder: Path, example: str) -> None:
    """Some schemes use the same tensors as ours, and differ only in their settings."""
    files = {"hf_quant_config.json": "quantization", "config.json": "quantization_config"}
    for file, section in files.items():
        if not (folder / file).is_file():
            continue
        try:
            settings = dict(json.loads((folder / file).read_bytes()).get(section) or {})
        except (OSError, ValueError, AttributeError, TypeError) as error:
            raise CheckpointError(f"cannot read {folder / file}: {error}") from error
        for setting, known in _KNOWN_SETTINGS.items():
            if settings.get(setting) not in (None, *known):
                raise CheckpointError(
                    f"tensor {example!r} is of an unknown quantisation scheme: {file} has "
                    f"{setting} {settings[setting]!r}, not one of {', '.join(known)}"
                )


def _load_layer(shards: Shards, layer: str, scheme: _Scheme, device: Any) -> ScaledTensor:
    data, scales = shards.read(layer + scheme.values), shards.read(layer + scheme.scales)
    if data.ndim == scales.ndim + 1 >= 3:  # The bytes of each block have an axis of their own.
        data = data.reshape(*data.shape[:-2], data.shape[-2] * data.shape[-1])
    global_scale = _read_global_scale(shards, layer, scheme, data.shape)
    try:
        tensor = ScaledTensor(data, scales, scheme.format, global_scale=global_scale)
    except ArgumentError as error:
        raise CheckpointError(
            f"tensors {layer + scheme.values!r} and {layer + scheme.scales!r} are not "
            f"{scheme.format}, so their scheme is unknown or incomplete: {error}"
        ) from None

    codes = scales.view(np.uint8)
    invalid = codes >= 0x7F if scheme.format == "nvfp4" else codes == 0xFF
    if invalid.any():
        position = np.argwhere(invalid)[0].tolist()
        code = codes[tuple(position)]
        kind = "NaN" if code & 0x7F == 0x7F else "negative"
        raise CheckpointError(
            f"tensor {layer + scheme.scales!r} has a {kind} scale (0x{code:02X}) at {position}"
        )
    if device is None:
        return tensor
    if isinstance(global_scale, np.ndarray):
        global_scale = _to_torch(global_scale, device)
    data, scales = _to_torch(data, device), _to_torch(scales, device)
    return ScaledTensor(data, scales, scheme.format, global_scale=global_scale)


def _read_global_scale(
    shards: Shards, layer: str, scheme: _Scheme, shape: tuple[int, ...]
) -> float | Array | None:
    if scheme.global_scale is None:
        return None
    name = layer + scheme.global_scale
    stored = shards.read(name).astype(np.float32)
    with np.errstate(all="ignore"):
        scale = np.float32(1) / stored if scheme.divides else stored
    if not np.all(np.isfinite(stored) & np.isfinite(scale) & (scale >= 0)):
        raise CheckpointError(f"tensor {name!r} has a NaN, infinite or negative global scale")
    if scale.size == 1:
        return float(scale.item())
    if len(shape) > 2 and scale.shape == shape[:-2]:
        return scale[..., None, None]  # One for each expert.
    if scale.shape in (shape[:-1], (*shape[:-1], 1)):
        return scale.reshape(*shape[:-1], 1)
    raise CheckpointError(
        f"tensor {name!r} has shape {scale.shape}, which is not one global scale for the "
        f"layer, for each expert or for each row of {shape[:-1]}"
    )


def _to_torch(array: Array, device: Any) -> Array:
    import torch

    tensor = torch.from_numpy(array.view(f"u{array.itemsize}"))
    return _arrays.view_as(tensor, array.dtype.name).to(device)

"""Writing scaled tensors in the scheme of compressed-tensors."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _arrays
from .._arrays import Array
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError, CheckpointError
from .divisors import Divisors
from .schemes import COMPRESSED_TENSORS as SCHEME
from .shards import DTYPES, LENGTH_BYTES
from .weights import check_codes

_STORED_DTYPES = {
    **{dtype: name for name, dtype in DTYPES.items()},
    "uint8": "U8",
    "int8": "I8",
    "int16": "I16",
    "uint64": "U64",
    "bool": "BOOL",
    "float8_e5m2": "F8_E5M2",
}
_WIDEST_BYTES = 8
_FP8 = _arrays.numpy_dtype("float8_e4m3fn")


class Flattened(NamedTuple):
    tensors: dict[str, Array]
    """On the host and contiguous. Each is of the kind that it was, NumPy or PyTorch."""
    metadata: dict[str, str]


def flatten_layers(
    layers: Mapping[str, Any], *, activation_scales: Mapping[str, Any] | None = None
) -> Flattened:
    """The tensors and the metadata that `save_safetensors` would write, for another writer."""
    if not isinstance(layers, Mapping) or not all(isinstance(name, str) for name in layers):
        raise ArgumentError("layers must be a dictionary of scaled tensors by name")
    if rotated := [name for name in getattr(layers, "rotations", {}) if name in layers]:
        raise ArgumentError(
            f"the input of layer {rotated[0]!r} is rotated, which the file would not say; save "
            "the whole model with save_pretrained, or pass dict(layers) for the weights alone"
        )
    if activation_scales is None:
        known = getattr(layers, "activation_scales", {})
        activation_scales = {name: scale for name, scale in known.items() if name in layers}
    for name in activation_scales:
        if getattr(layers.get(name), "format", None) != "nvfp4":
            raise ArgumentError(f"activation_scales has {name!r}, which is no NVFP4 layer")

    tensors: dict[str, Array] = {}
    divisors = Divisors()
    for name, layer in layers.items():
        like = layer.data if isinstance(layer, ScaledTensor) else layer
        if isinstance(layer, ScaledTensor):
            parts = _take_apart(name, layer, activation_scales.get(name), divisors)
        else:
            _arrays.describe(layer, f"layers[{name!r}]")
            parts = {"": _arrays.to_host(layer.resolve_neg() if _arrays.is_torch(layer) else layer)}
        for ending, part in parts.items():
            if name + ending in tensors:
                raise ArgumentError(f"two entries of layers would be stored as {name + ending!r}")
            array = np.asarray(part, order="C")
            tensors[name + ending] = _arrays.to_torch(array) if _arrays.is_torch(like) else array
    return Flattened(tensors, divisors.metadata)


def _take_apart(
    name: str, layer: ScaledTensor, activation_scale: Any, divisors: Divisors
) -> dict[str, NDArray[Any]]:
    natural = layer.with_scale_layout("natural")
    data, scales = (_arrays.to_host(each).view(np.uint8) for each in (natural.data, natural.scales))
    check_codes(name, scales, layer.format)
    if layer.format == "nvfp4":
        parts = {SCHEME.values: data, SCHEME.scales: scales.view(_FP8)}
        factors = {
            SCHEME.global_divisor: _shape_factor(_to_floats(layer.global_scale), layer.shape),
            SCHEME.activation_divisor: activation_scale,
        }
        for ending, factor in factors.items():
            if ending and factor is not None:
                parts[ending] = divisors.invert(name + ending, np.atleast_1d(_to_floats(factor)))
        return parts
    if (_to_floats(layer.global_scale) != 1).any():
        raise ArgumentError(
            f"layer {name!r} is {layer.format} with a global scale, which no scheme can store"
        )
    if layer.format == "mxfp8":
        return {".weight": data.view(_FP8), SCHEME.scales: scales}
    return {SCHEME.values: data, SCHEME.scales: scales}


def _to_floats(scale: Any) -> NDArray[np.float32]:
    if _arrays.is_torch(scale):
        scale = _arrays.to_host(scale.resolve_neg())
    return np.asarray(1 if scale is None else scale, np.float32)


def _shape_factor(scale: NDArray[np.float32], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """One for the layer, for each matrix or for each row."""
    if scale.size and (scale == scale.flat[0]).all():
        return scale.reshape(-1)[:1]
    rows = np.broadcast_to(scale, (*shape[:-1], 1))
    return rows[..., :1, :] if (rows == rows[..., :1, :]).all() else rows


def save_safetensors(
    layers: Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    activation_scales: Mapping[str, Any] | None = None,
) -> None:
    """Writes one file, which `load_safetensors` reads back exactly. A failure changes nothing.

    Args:
        layers: Scaled tensors by layer name. Any other array is stored under its own name.
        path: The file, or a folder in which to write `model.safetensors`.
        activation_scales: Those of NVFP4 layers. By default they are the ones that `layers`
            was loaded with.
    """
    tensors, metadata = flatten_layers(layers, activation_scales=activation_scales)
    file = Path(path)
    if file.is_dir() or not file.suffix:
        if file.is_dir() and (index := next(file.glob("*.safetensors.index.json"), None)):
            raise CheckpointError(f"{index} would hide the new file; choose another folder")
        file = file / "model.safetensors"
    # The widest come first, so that each is aligned.
    arrays = sorted(
        ((name, _arrays.to_numpy(each)) for name, each in tensors.items()),
        key=lambda item: -item[1].itemsize,
    )
    header: dict[str, Any] = {"__metadata__": {"format": "pt", **metadata}}
    end = 0
    for name, array in arrays:
        if name in header:
            raise ArgumentError(f"{name!r} cannot be the name of a tensor")
        dtype, offsets = _STORED_DTYPES[array.dtype.name], [end, end := end + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _WIDEST_BYTES)

    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as stream:
            stream.write(len(text).to_bytes(LENGTH_BYTES, "little") + text)
            for _, array in arrays:
                stream.write(array.reshape(-1).view(np.uint8).data)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(partial, file)
    finally:
        partial.unlink(missing_ok=True)

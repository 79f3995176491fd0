"""A layer's global scale and activation scale, as multipliers whatever the writer stored."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import CheckpointError
from . import divisors
from .inventory import Layer
from .schemes import COMPRESSED_TENSORS, FOUR_OVER_SIX, FP_QUANT
from .shards import Shards

Factor = float | NDArray[np.float32]

_LARGEST_E2M1 = 6
_LARGEST_NVFP4 = _LARGEST_E2M1 * 448


def global_scale(
    shards: Shards, layer: Layer, format: str, shape: tuple[int, ...]
) -> Factor | None:
    """`shape` is that of the values."""
    scheme = layer.scheme
    factor, divisor = layer.find(scheme.global_scale), layer.find(scheme.global_divisor)
    name = factor or divisor
    if name is None or (scheme is FOUR_OVER_SIX and format != "nvfp4"):
        return None
    if format != "nvfp4" and scheme is not FP_QUANT:
        raise CheckpointError(f"tensor {name!r} has an unknown meaning in a layer of {format}")
    if scheme.global_scale and scheme.global_divisor and not (factor and divisor):
        raise CheckpointError(f"tensor {name!r} is only half of its layer's global scale")

    top = _read(shards, factor) if factor else np.float32(1)
    bottom: Any = _read(shards, divisor) if divisor else np.float32(1)
    if scheme is FOUR_OVER_SIX:
        bottom = np.float32(_amax_divisor(layer))
    if factor and bottom.size != 1:
        raise CheckpointError(f"tensor {divisor!r} has shape {bottom.shape}, and is not one number")
    with np.errstate(all="ignore"):
        scale = np.asarray(top / bottom) if factor else divisors.invert(bottom, shards.reciprocals)
    if not np.all(np.isfinite(bottom) & np.isfinite(scale) & (scale >= 0)):
        raise CheckpointError(f"tensor {name!r} has a NaN, infinite or negative global scale")
    return _spread(name, layer, scale, shape[:-1])


def _amax_divisor(layer: Layer) -> float:
    stated = {each.amax_divisor for each in layer.statements if each.amax_divisor}
    if len(stated) != 1:
        raise CheckpointError(f"the settings do not give layer {layer.name!r} one scale_rule")
    return stated.pop()


def _spread(name: str, layer: Layer, scale: NDArray[Any], rows: tuple[int, ...]) -> Factor:
    experts = rows[:-1]
    if scale.size == 1:
        return float(scale.item())
    if experts and scale.shape in (experts, (*experts, 1), (*experts, 1, 1)):
        return scale.reshape(*experts, 1, 1)
    if scale.shape in (rows, (*rows, 1)):
        return scale.reshape(*rows, 1)
    if experts and scale.shape == (*experts, 2):  # One for the gate, and one for the linear part.
        if np.array_equal(scale[..., 0], scale[..., 1]):
            return scale[..., :1, None].copy()
        is_in_halves = layer.scheme is COMPRESSED_TENSORS and layer.name.endswith("gate_up_proj")
        if is_in_halves and rows[-1] % 2 == 0:
            return scale.repeat(rows[-1] // 2, axis=-1)[..., None]
    raise CheckpointError(
        f"tensor {name!r} has shape {scale.shape}, which is not one global scale for the "
        f"layer, for each expert or for each row of {rows}"
    )


def activation_tensor(layer: Layer) -> str | None:
    return next(filter(None, map(layer.find, layer.scheme.activation_endings)), None)


def activation_scale(
    shards: Shards, layer: Layer, name: str, shape: tuple[int, ...]
) -> Factor | None:
    """The largest calibrated input over 2688, or None if `name` holds no usable scale."""
    if not shards.dtype(name).endswith(("F16", "F32", "F64")):
        return None
    scale = _read(shards, name)
    declared = [each for each in layer.statements if each.formats == ("nvfp4",)]
    with np.errstate(all="ignore"):
        if name == layer.find(layer.scheme.activation_divisor):
            scale = divisors.invert(scale, shards.reciprocals)
        elif name == layer.find(layer.scheme.activation_amax):
            scale = scale / np.float32(_LARGEST_NVFP4)
        elif declared and all(each.fp8_inputs for each in declared):
            scale = scale / np.float32(_LARGEST_E2M1)
    if scale.size == 0 or not np.all(np.isfinite(scale) & (scale > 0)):
        return None
    if len(shape) == 3 and scale.size > 1 and len(scale) == shape[0]:
        return np.asarray(scale.reshape(shape[0], -1).max(axis=1))
    # Parts of a fused layer share their input. A scale for each of its columns is another thing.
    return float(scale.max()) if scale.size <= 4 else None


def _read(shards: Shards, name: str) -> NDArray[np.float32]:
    if not shards.dtype(name).startswith(("F", "BF")) or shards.dtype(name) == "F4":
        raise CheckpointError(
            f"tensor {name!r} is of an unknown quantisation scheme: it is {shards.dtype(name)}"
        )
    with np.errstate(over="ignore"):
        return shards.read(name).astype(np.float32)


def activation_format(layer: Layer, format: str) -> str | None:
    """What the layer's input is quantised to. Without settings, a stored scale tells."""
    stated = {each.inputs for each in layer.statements if each.formats == (format,) and each.inputs}
    if not stated:
        is_fp8 = any(each.fp8_inputs for each in layer.statements)
        return format if format == "nvfp4" and activation_tensor(layer) and not is_fp8 else None
    suitable = {"nvfp4"} if format == "nvfp4" else {"mxfp4", "mxfp8"}
    return stated.pop() if len(stated) == 1 and stated <= suitable else None

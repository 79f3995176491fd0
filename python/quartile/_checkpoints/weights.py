"""Reads a layer's tensors, and brings them into Quartile's conventions."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._formats import layouts
from .._formats.formats import find_format
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError, CheckpointError
from . import factors
from .inventory import Layer
from .schemes import FOUR_OVER_SIX, FP_QUANT, MODELOPT, MODELOPT_EXPERTS, TORCHAO
from .settings import Settings
from .shards import Shards

Shape = tuple[int, ...]

_EXPERTS_BY_INPUT = {"gpt_oss", "llama4", "llama4_text"}
"""Models whose experts are [E, K, N] before they are quantised."""


@dataclass
class Reader:
    shards: Shards
    settings: Settings
    scale_layout: str | None
    nibble_order: str | None
    allows_rotations: bool = False
    guessed_layouts: list[str] = field(default_factory=list)
    guessed_orders: list[str] = field(default_factory=list)

    def read(self, layer: Layer, format: str) -> ScaledTensor:
        self._check_rotation(layer)
        data, stored = self.shards.read(layer.values), self.shards.read(layer.scales)
        try:
            dtypes = self.shards.dtype(layer.values), self.shards.dtype(layer.scales)
            if data.itemsize != 1 or dtypes[1] not in ("U8", "F8_E4M3", "F8_E8M0"):
                raise ArgumentError(f"they are {' and '.join(dtypes)}")
            data, scales = self._arrange(layer, format, data, stored)
            data, scales = self._crop(layer, format, data, scales)
            global_scale = factors.global_scale(self.shards, layer, format, data.shape)
            if format == "nvfp4" and global_scale is None and layer.scheme is not TORCHAO:
                raise ArgumentError("their global scale is missing")
            tensor = ScaledTensor(data, scales, format, global_scale=global_scale)
        except ArgumentError as error:
            raise CheckpointError(
                f"tensors {layer.values!r} and {layer.scales!r} are not {format}, so their scheme "
                f"is unknown or incomplete: {error}"
            ) from None
        check_codes(layer.scales, scales, format)
        return tensor

    def _check_rotation(self, layer: Layer) -> None:
        if layer.scheme.rotation is None:
            return
        name = layer.stem + layer.scheme.rotation
        if name not in self.shards:
            raise CheckpointError(
                f"tensor {layer.values!r} is of an unknown quantisation scheme, or {name!r} is "
                "missing"
            )
        matrix = self.shards.read(name).astype(np.float32)
        is_identity = matrix.ndim == 2 and np.array_equal(matrix, np.eye(len(matrix)))
        if not is_identity and not self.allows_rotations:
            raise CheckpointError(
                f"tensor {name!r} rotates the inputs of layer {layer.name!r} at run time; pass "
                "rotations=True, and apply them"
            )

    def _arrange(
        self, layer: Layer, format: str, data: NDArray[Any], scales: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """K last, the even element in the low nibble, and a natural scale for each block."""
        spec = find_format(format)
        block = _stored_block(layer, format)
        block_bytes = block // spec.packing
        if data.ndim == scales.ndim + 1 >= 3 and data.shape == (*scales.shape, block_bytes):
            data = data.reshape(*data.shape[:-2], data.shape[-2] * block_bytes)
        if data.ndim < 2:
            raise ArgumentError(f"the values' shape is {data.shape}")
        is_by_input = self.settings.model_types & _EXPERTS_BY_INPUT
        is_transposed = layer.scheme is MODELOPT_EXPERTS and _is_transposed(
            data, scales, block_bytes
        )
        if is_transposed:
            data, scales = (np.ascontiguousarray(each.swapaxes(1, 2)) for each in (data, scales))
        elif layer.scheme is MODELOPT_EXPERTS and is_by_input and block != 16:
            # ModelOpt turns the experts before it quantises them only for plain NVFP4.
            raise ArgumentError("their blocks lie along the output features, not along K")
        if data.shape[-1] % block_bytes:
            raise ArgumentError(f"rows of {data.shape[-1]} bytes are not blocks of {block} values")

        natural = (*data.shape[:-1], data.shape[-1] // block_bytes)
        stored_shape = scales.shape
        # ModelOpt blocks the scales of its NVFP4 matrices, and leaves all others as they are.
        is_modelopt = is_transposed or "quantization_config" in self.settings.header_keys
        is_untouched = is_modelopt and (format != "nvfp4" or layer.scheme is MODELOPT_EXPERTS)
        layout, cause = _stated(layer, "scale_layout", None if is_untouched else self.scale_layout)
        if is_untouched and layout is None:
            layout = "natural"
        codes = self._natural_scales(layer, scales.view(np.uint8), natural, layout, cause)
        scales = codes.view(scales.dtype)
        if block != spec.block:
            scales = scales.repeat(block // spec.block, axis=-1)

        order, _ = _stated(layer, "nibble_order", self.nibble_order)
        if spec.packing == 2 and order == "high_first":
            data = (data << 4) | (data >> 4)
        # Files for ComfyUI always have blocked scales.
        may_be_comfy = format == "nvfp4" and layout != "natural" and _is_whole_atoms(stored_shape)
        if order is None and may_be_comfy:
            keys = self.settings.header_keys
            if "_quantization_metadata" in keys and "quantization_config" not in keys:
                self.guessed_orders.append(layer.name)
        return data, scales

    def _natural_scales(
        self, layer: Layer, codes: NDArray[Any], natural: Shape, layout: str | None, cause: str
    ) -> NDArray[Any]:
        if layer.scheme is FOUR_OVER_SIX:
            flags = self._recorded_shape(layer)[4:]
            layout = "natural" if flags[1:] == [0] else "blocked"
        if layout == "blocked":
            if (scales := _from_blocked(layer, codes, natural)) is None:
                raise ArgumentError(
                    f"{cause}, so the scales should be blocked, with shape "
                    f"{layouts.padded_shape(natural)}, but they have {codes.shape}"
                )
            return scales
        # Only the exports that can block the scales write settings into the header.
        marks = self.settings.header_keys & {"_quantization_metadata", "quantization_config"}
        may_be_blocked = layout is None and layer.scheme is MODELOPT and marks
        if codes.shape == natural:
            if may_be_blocked and _is_whole_atoms(natural):
                self.guessed_layouts.append(layer.name)
            return codes

        # Writers pad with zeros, which lie elsewhere in each layout.
        readings = [_without_padding(codes, natural, any_padding=layer.scheme is FP_QUANT)]
        if may_be_blocked and _is_whole_atoms(codes.shape):
            readings.append(_without_padding(layouts.unblock(codes, codes.shape), natural))
        fitting = [each for each in readings if each is not None]
        if len(fitting) == 1:
            return fitting[0]
        hint = "; if they are blocked, pass scale_layout='blocked'"
        raise ArgumentError(
            f"the scales should have shape {natural}, but have {codes.shape}"
            + (hint if codes.shape in layouts.contiguous_blocked_shapes(natural) else "")
        )

    def _recorded_shape(self, layer: Layer) -> list[int]:
        """For four-over-six: rows and K, both again with padding, and then flags."""
        name = layer.find(layer.scheme.shape)
        if name is None:
            raise ArgumentError(f"tensor {layer.stem + str(layer.scheme.shape)!r} is missing")
        record = self.shards.read(name)
        if record.dtype.kind != "i" or record.size == 0 or record.ndim not in (1, 2):
            raise ArgumentError(f"tensor {name!r} does not hold a shape")
        rows = np.unique(np.atleast_2d(record), axis=0)
        if len(rows) > 1:
            raise ArgumentError(f"tensor {name!r} gives the experts different shapes")
        return [int(extent) for extent in rows[0]]

    def _crop(
        self, layer: Layer, format: str, data: NDArray[Any], scales: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Checks a recorded shape, and removes four-over-six's padding."""
        name = layer.find(layer.scheme.shape)
        if name is None:
            return data, scales
        spec, record = find_format(format), self._recorded_shape(layer)
        shape = [*data.shape[:-1], data.shape[-1] * spec.packing]
        if layer.scheme is not FOUR_OVER_SIX:
            if record[-2:] != shape[-2:]:
                raise ArgumentError(f"tensor {name!r} gives the shape {record}, not {shape}")
            return data, scales
        fits = record[2:4] == shape[-2:] and record[4:] in ([], [1, 0], [1, 1])
        if not (fits and 0 <= record[0] <= shape[-2] and 0 <= record[1] <= shape[-1]):
            raise ArgumentError(f"tensor {name!r} holds {record}, which does not fit {shape}")
        rows, depth = record[:2]
        if depth % spec.block:
            raise ArgumentError(f"K = {depth} is not a multiple of {spec.block}")
        return (
            np.ascontiguousarray(data[..., :rows, : depth // spec.packing]),
            np.ascontiguousarray(scales[..., :rows, : depth // spec.block]),
        )


def _stated(layer: Layer, fact: str, argument: str | None) -> tuple[str | None, str]:
    """What the caller or the settings say of `fact`, and who says it."""
    said = {getattr(each, fact): each.quote for each in layer.statements if getattr(each, fact)}
    if argument:
        said.setdefault(argument, f"{fact}={argument!r} was given")
    if len(said) > 1:
        accounts = ", but ".join(f"{quote} ({value})" for value, quote in said.items())
        raise CheckpointError(f"the {fact} of layer {layer.name!r} is in dispute: {accounts}")
    return next(iter(said.items()), (None, "its writer blocks them"))


def _stored_block(layer: Layer, format: str) -> int:
    """A block that is a multiple of the format's own is exact once its scale is repeated."""
    own = find_format(format).block
    stated = {each.block: each for each in layer.statements if each.formats == (format,)}
    blocks = sorted(block for block in stated if block)
    if not blocks or own in blocks:
        return own
    if blocks[0] < 0 or blocks[0] % own:
        raise ArgumentError(f"{stated[blocks[0]].quote} with a group_size of {blocks[0]}")
    return blocks[0]


def _is_transposed(data: NDArray[Any], scales: NDArray[Any], block_bytes: int) -> bool:
    if data.ndim != 3 or scales.ndim != 3:
        return False
    return data.shape == (len(scales), scales.shape[1] * block_bytes, scales.shape[2])


def _is_whole_atoms(shape: Shape) -> bool:
    return len(shape) >= 2 and shape == layouts.padded_shape(shape)


def _from_blocked(layer: Layer, codes: NDArray[Any], natural: Shape) -> NDArray[Any] | None:
    if layer.scheme is TORCHAO:  # It blocks the rows of all experts as one matrix.
        matrix = (math.prod(natural[:-1]), natural[-1])
        if codes.size != math.prod(layouts.padded_shape(matrix)):
            return None
        return np.reshape(layouts.unblock(codes.ravel(), matrix), natural)
    if codes.shape in layouts.contiguous_blocked_shapes(natural):
        return np.asarray(layouts.unblock(codes, natural))
    if _is_whole_atoms(codes.shape):
        return _without_padding(layouts.unblock(codes, codes.shape), natural)
    return None


def _without_padding(
    codes: NDArray[Any], natural: Shape, any_padding: bool = False
) -> NDArray[Any] | None:
    """The top left corner of a larger matrix, if the rest is padding."""
    if codes.ndim != len(natural):
        return None
    corner = codes[..., : natural[-2], : natural[-1]]
    if corner.shape != natural:
        return None
    is_padding = any_padding and codes.shape == layouts.padded_shape(natural)
    if is_padding or np.count_nonzero(corner) == np.count_nonzero(codes):
        return np.ascontiguousarray(corner)
    return None


def check_codes(name: str, scales: NDArray[Any], format: str) -> None:
    codes = scales.view(np.uint8)
    invalid = codes >= 0x7F if format == "nvfp4" else codes == 0xFF
    if invalid.any():
        position = np.argwhere(invalid)[0].tolist()
        code = codes[tuple(position)]
        kind = "NaN" if code & 0x7F == 0x7F else "negative"
        raise CheckpointError(f"tensor {name!r} has a {kind} scale (0x{code:02X}) at {position}")

"""Scaled weights as the buffers of a module, and their state."""

from __future__ import annotations

import math
import numbers
from typing import Any, TypeVar

import torch

from .. import _arrays
from .._formats.formats import find_format
from .._formats.quantization import check_scale_range
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError
from ._operators import scale_tensor

W = TypeVar("W", bound="Weights")

_WEIGHT_SCALE, ACTIVATION_SCALE = "weight_global_scale", "activation_scale_bits"


def check_formats(format: str, activation_format: str | None) -> None:
    """Raises unless weights and activations of these formats can be multiplied."""
    block = find_format(format).block
    if activation_format and find_format(activation_format).block != block:
        raise ArgumentError(
            f"activation_format must have blocks of {block} like {format}, "
            f"but is {activation_format}"
        )


def to_bits(scale: torch.Tensor | None) -> torch.Tensor | None:
    """Integer buffers are safe from half(), float() and to(dtype)."""
    return None if scale is None else scale.detach().float().resolve_neg().view(torch.int32)


def from_bits(bits: torch.Tensor | None) -> torch.Tensor | None:
    if bits is None:
        return None
    if torch.jit.is_tracing():  # It cannot record a view as another dtype.
        return torch.ops.quartile.floats_from_bits(bits)
    return bits.view(torch.float32)


def _check_activation_scale(scale: Any, device: torch.device) -> torch.Tensor:
    """A copy, so that loading one layer's state leaves the others alone."""
    is_number = isinstance(scale, numbers.Real)
    if not is_number:
        layout = _arrays.describe(scale, "activation_scale")
        if math.prod(layout.shape) != 1 or "float" not in layout.dtype:
            raise ArgumentError(
                f"activation_scale must be one float, not {layout.dtype} of shape {layout.shape}"
            )
    if isinstance(scale, torch.Tensor) and scale.untyped_storage().device.type == "meta":
        return scale.detach().to(device, torch.float32, copy=True).reshape(())
    value = float(scale if is_number else scale.item())
    check_scale_range("activation_scale", value)
    return torch.full((), value, dtype=torch.float32, device=device)


def _repack(weight: ScaledTensor, old: ScaledTensor) -> ScaledTensor:
    """Packs into the memory of `old` if the layout is the same, so that captured graphs follow."""
    new = weight._pack()
    if (new.scale_layout, new._device) != (old.scale_layout, old._device):
        return new
    old.data.copy_(new.data)
    old.scales.copy_(new.scales)
    return old


class Weights(torch.nn.Module):  # type: ignore[misc]
    """A scaled weight `[..., N, K]`, its bias `[..., N]`, and how its input is quantised."""

    _version = 2
    """Version 1 of the state has no activation scale."""
    _scale_layout = "blocked"
    """Of the buffers. The state and pickles always hold blocked scales."""
    is_shard = False
    """Whether other ranks hold the rest of the weight."""

    def __init__(
        self,
        weight: ScaledTensor,
        bias: torch.Tensor | None = None,
        *,
        activation_format: str | None = None,
        activation_scale: float | torch.Tensor | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(weight, ScaledTensor) or not isinstance(weight.data, torch.Tensor):
            raise ArgumentError(
                "weight must be a ScaledTensor of PyTorch tensors, as qt.quantize gives for a "
                "tensor and qt.load_safetensors gives with device="
            )
        if bias is not None and tuple(bias.shape) != weight.shape[:-1]:
            raise ArgumentError(
                f"bias must have shape {weight.shape[:-1]}, not {tuple(bias.shape)}"
            )
        check_formats(weight.format, activation_format)
        self.format, self.activation_format = weight.format, activation_format

        self._replace(weight, bias)
        self.register_buffer(ACTIVATION_SCALE, None)
        self.activation_scale = activation_scale
        self._put_absent_buffers_last()

    def _put_absent_buffers_last(self) -> None:
        """torch.export miscounts the buffers that follow absent ones."""
        for name in [name for name, buffer in self._buffers.items() if buffer is None]:
            self._buffers[name] = self._buffers.pop(name)

    @property
    def weight(self) -> ScaledTensor:
        """The layer's own memory. Unless packed, quantising into it changes the layer."""
        weight = self._wrap_weight()
        weight._on_new_global_scale = self._set_weight_scale
        return weight

    @property
    def activation_scale(self) -> torch.Tensor | None:
        return from_bits(self.activation_scale_bits)

    @activation_scale.setter
    def activation_scale(self, scale: float | torch.Tensor | None) -> None:
        if scale is not None:
            if not self.activation_format:
                raise ArgumentError("activation_scale needs an activation_format")
            scale = _check_activation_scale(scale, self.weight_data.device)
        self.activation_scale_bits = to_bits(scale)

    def _replace(self, weight: ScaledTensor, bias: torch.Tensor | None) -> None:
        self.out_features, self.in_features = weight.shape[-2:]
        self._hold(weight if weight._is_packed else weight.with_scale_layout("blocked"))
        self.register_buffer(_WEIGHT_SCALE, to_bits(scale_tensor(weight.global_scale, weight.data)))
        # A copy, since a bias that is mapped from a checkpoint may be misaligned.
        copy = None if bias is None else bias.detach().clone(memory_format=torch.contiguous_format)
        self.register_buffer("bias", copy)

    def _list_tensors(self) -> tuple[Any, ...]:
        """Values, scales, the bits of the global scale, and the bias."""
        held = self._buffers  # Several times quicker than attributes.
        bias = held["bias"] if "bias" in held else self.bias  # noqa: SIM401
        return held["weight_data"], held["weight_scales"], held[_WEIGHT_SCALE], bias

    def _describe(self) -> tuple[Any, ...]:
        """All that decides which kernels multiply by it."""
        buffers = (
            self.weight_data,
            self.weight_global_scale,
            self.activation_scale_bits,
            self.bias,
        )
        facts = [
            None if each is None else (each.shape, each.stride(), each.dtype) for each in buffers
        ]
        return self.format, self._scale_layout, self.activation_format, *facts

    def _stand_in(self: W) -> W:
        """A twin on the host, in memory that is never touched."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        twin._parameters = {}
        twin._buffers = {
            name: None if each is None else torch.empty_like(each, device="cpu")
            for name, each in (self._buffers | self._parameters).items()
        }
        return twin

    def _hold(self, weight: ScaledTensor) -> None:
        self.register_buffer("weight_data", weight.data.view(torch.uint8))
        self.register_buffer("weight_scales", weight.scales.view(torch.uint8))
        self._scale_layout = weight.scale_layout

    def _unpacked_buffers(self) -> dict[str, torch.Tensor]:
        """What stands for the packed buffers in a file."""
        if self._scale_layout == "blocked":
            return {}
        weight = self._wrap_weight().with_scale_layout("blocked")
        return {"weight_data": weight.data, "weight_scales": weight.scales}

    def _wrap_weight(self) -> ScaledTensor:
        return ScaledTensor(
            self.weight_data,
            self.weight_scales,
            self.format,
            scale_layout=self._scale_layout,
            global_scale=from_bits(self.weight_global_scale),
        )

    def _set_weight_scale(self, scale: float | torch.Tensor | None) -> None:
        self.weight_global_scale = to_bits(scale_tensor(scale, self.weight_data))

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        state["_buffers"] = {**self._buffers, **self._unpacked_buffers()}
        state["_was_packed"] = state.pop("_scale_layout", "blocked") != "blocked"
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._buffers.setdefault(ACTIVATION_SCALE, None)
        if self.__dict__.pop("_was_packed", False):
            self._hold(self._wrap_weight()._pack())

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        state.update({prefix + name: each for name, each in self._unpacked_buffers().items()})

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        """Stored values mean nothing without their global scale, even if `strict` is False."""
        weight_key, activation_key = prefix + _WEIGHT_SCALE, prefix + ACTIVATION_SCALE
        for key in (weight_key, activation_key):
            if key in state and state[key].is_floating_point():
                state[key] = to_bits(state[key])
        if weight_key in state and self.format == "nvfp4":
            self._make_room(_WEIGHT_SCALE, state[weight_key])
        if activation_key in state and self.activation_format:
            self._make_room(ACTIVATION_SCALE, state[activation_key])
        elif self.activation_scale_bits is not None and metadata.get("version", 1) < 2:
            state[activation_key] = self.activation_scale_bits

        is_wanted = self.weight_global_scale is not None
        if prefix + "weight_data" in state and (weight_key in state) != is_wanted:
            has, lacks = ("layer", "state") if is_wanted else ("state", "layer")
            errors.append(
                f"the {has} has {weight_key} and the {lacks} does not; is the format the same?"
            )
            return
        held = self._wrap_weight() if self._scale_layout != "blocked" else None
        if held is not None:
            self._hold(held.with_scale_layout("blocked"))
        super()._load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, errors)
        if held is not None:
            loaded, assigns = self._wrap_weight(), metadata.get("assign_to_params_buffers")
            self._hold(loaded._pack() if assigns else _repack(loaded, held))

    def _make_room(self, name: str, stored: torch.Tensor) -> None:
        own = self._buffers[name]
        if own is None or own.shape != stored.shape:
            self._buffers[name] = self.weight_data.new_empty(stored.shape, dtype=torch.int32)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, format={self.format}, "
            f"activation_format={self.activation_format}"
        )

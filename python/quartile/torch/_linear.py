"""A linear layer with quantised weights, and layers that share one launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _arrays
from .._formats.quantization import quantize
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError
from ..ops._invariance import is_batch_invariant
from ._expert_steps import needs_gradient
from ._gradients import EagerLayerGemm
from ._projections import project
from ._replay import check_input, is_dispatched, may_launch
from ._weights import ACTIVATION_SCALE, Weights, from_bits, to_bits

_ROTATION = "rotation_bits"
_LARGEST_COPIED = 256
"""Layers can share a larger rotation. Copies of the others keep a state fit for safetensors."""
_is_compiling = torch.compiler.is_compiling


class QuantizedLinear(Weights):
    """`x @ weight.T + bias` with frozen weights, in the dtype of `x`.

    Args:
        weight: `[out_features, in_features]`, of PyTorch tensors. A packed one stays packed.
        bias: `[out_features]`.
        activation_format: A format to quantise `x` to at each call. Without one,
            a 16-bit `x` is used as it is and a float32 `x` is rounded to bfloat16.
        activation_scale: A calibrated global scale for `x`: for NVFP4, the largest
            magnitude to expect over 2688. Without one, each row is scaled by itself.
        rotation: A square matrix by which each run of `x` is multiplied first, as some
            checkpoints need.
    """

    _shared_input: SharedInput | None = None

    def __init__(
        self,
        weight: ScaledTensor,
        bias: torch.Tensor | None = None,
        *,
        activation_format: str | None = None,
        activation_scale: float | torch.Tensor | None = None,
        rotation: torch.Tensor | None = None,
    ) -> None:
        if isinstance(weight, ScaledTensor) and len(weight.shape) != 2:
            raise ArgumentError(f"weight must be [out_features, in_features], not {weight.shape}")
        super().__init__(
            weight, bias, activation_format=activation_format, activation_scale=activation_scale
        )
        self.rotation = rotation

    @property
    def rotation(self) -> torch.Tensor | None:
        return from_bits(self._buffers.get(_ROTATION))

    @rotation.setter
    def rotation(self, matrix: torch.Tensor | None) -> None:
        if matrix is None:
            self._buffers.pop(_ROTATION, None)
            return
        shape = _arrays.describe(matrix, "rotation").shape
        if len(shape) != 2 or not 0 < shape[0] == shape[1] or self.in_features % shape[0]:
            raise ArgumentError(
                f"rotation must be square, with a side that divides {self.in_features}, not {shape}"
            )
        is_copied = shape[0] <= _LARGEST_COPIED
        held = torch.as_tensor(matrix).to(self.weight_data.device, copy=is_copied).contiguous()
        self.register_buffer(_ROTATION, to_bits(held))
        self._put_absent_buffers_last()

    def _rotate(self, x: torch.Tensor) -> torch.Tensor:
        if (matrix := self.rotation) is None:
            return x
        check_input(x, self.in_features)
        with torch.autocast(x.device.type, enabled=False):
            runs = x.unflatten(-1, (-1, len(matrix))).float()
            return (runs @ matrix).flatten(-2).to(x.dtype)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """Stored values mean nothing without their rotation."""
        if prefix + "weight_data" in state:
            matrix = from_bits(state.get(prefix + _ROTATION))
            self.rotation = None if matrix is None else matrix.clone()
        super()._load_from_state_dict(state, prefix, *others)

    @classmethod
    def from_linear(
        cls,
        linear: torch.nn.Linear,
        format: str,
        *,
        activation_format: str | None = None,
        activation_scale: float | torch.Tensor | None = None,
    ) -> QuantizedLinear:
        """Quantises the weights of `linear`, on their device."""
        weight = quantize(linear.weight.detach(), format)
        return cls(
            weight,
            linear.bias,
            activation_format=activation_format,
            activation_scale=activation_scale,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if _ROTATION in self._buffers:
            x = self._rotate(x)
        shared = self._shared_input
        if shared is not None and (y := shared.take(self, x)) is not None:
            return y
        if not _is_compiling() and _is_ordinary(x):
            parts = self._list_tensors()
            kinds, scale = (self.format, self._scale_layout), self._buffers[ACTIVATION_SCALE]
            if may_launch(x, parts[0], parts[3]):
                return project(x, kinds, self.activation_format, scale, *parts)[0]
            if not is_dispatched(x, parts[0], parts[3]):
                return EagerLayerGemm.apply(x, *parts, *kinds, self.activation_format, scale)
        check_input(x, self.in_features)
        return torch.ops.quartile.layer_gemm(
            *(x, *self._list_tensors(), self.format, self._scale_layout),
            *(self.activation_format, self.activation_scale_bits, is_batch_invariant()),
        )


def _is_ordinary(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.layout is torch.strided and not x.is_nested


def _gather(layers: Sequence[QuantizedLinear]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
    kinds: tuple[str, ...] = ()
    parts: tuple[Any, ...] = ()
    for each in layers:
        kinds += (each.format, each._scale_layout)
        parts += each._list_tensors()
    return kinds, parts


def make_rehearsal(layers: Sequence[QuantizedLinear], dtype: torch.dtype) -> Callable[[int], Any]:
    """A function of the tokens that makes the launches of layers which share an input."""
    first, *_ = twins = [each._stand_in() for each in layers]
    kinds, parts = _gather(twins)
    inputs = first.activation_format, first.activation_scale_bits
    # Rounding the input would touch its memory.
    given = torch.bfloat16 if dtype is torch.float32 and not first.activation_format else dtype

    def run(tokens: int) -> None:
        x = torch.empty(tokens, first.in_features, dtype=given, device="cpu")
        project(x, kinds, *inputs, *parts, dtype=dtype)

    return run


class SharedInput:
    """Layers of one module that it gives the same input. The first call makes all their results.

    It holds the layers and the results only while that module runs.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.layers: list[QuantizedLinear] | None = None
        self.pending: tuple[torch.Tensor, list[torch.Tensor | None]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(SharedInput(self.names))

    def find_layers(self, module: torch.nn.Module) -> list[QuantizedLinear] | None:
        """None if they have since been wrapped, or quantise their inputs differently."""
        layers = [module._modules.get(name) for name in self.names]
        first = layers[0]
        for each in layers:
            if (
                type(each) is not QuantizedLinear
                or each.in_features != first.in_features
                or each.activation_format != first.activation_format
                or each._buffers[ACTIVATION_SCALE] is not None
                or _ROTATION in each._buffers
            ):
                return None
        return layers

    def open(self, module: torch.nn.Module, arguments: object) -> None:
        self.layers, self.pending = self.find_layers(module), None

    def close(self, module: torch.nn.Module, arguments: object, result: object) -> None:
        self.layers = self.pending = None

    def take(self, layer: QuantizedLinear, x: torch.Tensor) -> torch.Tensor | None:
        """The result of `layer`, or None if it must make its own."""
        layers, pending = self.layers, self.pending
        if layers is None:
            return None
        if pending is None:
            results = self._multiply(layers, x)
            if results is None:
                return None
            pending = self.pending = x, results
        elif pending[0] is not x:
            return None
        for index, each in enumerate(layers):
            if each is layer:
                y, pending[1][index] = pending[1][index], None
                return y
        return None

    def _multiply(self, layers: list[QuantizedLinear], x: torch.Tensor) -> list[Any] | None:
        (kinds, parts), format = _gather(layers), layers[0].activation_format
        if torch.is_grad_enabled() and needs_gradient(x, *parts[3::4]):
            return None
        if _is_compiling():
            check_input(x, layers[0].in_features)
            lists = [list(parts[index::4]) for index in range(4)]
            names = ",".join(kinds[::2]), ",".join(kinds[1::2])
            operator = torch.ops.quartile.layer_gemms
            return list(operator(x, *lists, *names, format, None, is_batch_invariant()))
        if not _is_ordinary(x) or not may_launch(x, parts[0]):
            return None
        return project(x, kinds, format, None, *parts)


def share_input(module: torch.nn.Module, *names: str) -> None:
    """Makes the layers of `module` with these names take one launch.

    The forward pass of `module` should give them the same tensor, and must not change that
    tensor between their calls. A layer that gets another tensor takes a launch of its own.
    """
    layers = [getattr(module, name, None) for name in names]
    if len(set(names)) < max(len(names), 2):
        raise ArgumentError(f"names must be those of two or more layers, not {names}")
    for name, layer in zip(names, layers, strict=True):
        if not isinstance(layer, QuantizedLinear):
            raise ArgumentError(f"{name!r} must be a QuantizedLinear, not a {type(layer).__name__}")
        if layer._shared_input is not None and layer._shared_input.names != names:
            raise ArgumentError(f"{name!r} already shares with {layer._shared_input.names}")
    if all(layer._shared_input is not None for layer in layers):  # type: ignore[union-attr]
        return
    shared = SharedInput(names)
    for layer in layers:
        layer._shared_input = shared  # type: ignore[union-attr]
    module.register_forward_pre_hook(shared.open)
    module.register_forward_hook(shared.close)

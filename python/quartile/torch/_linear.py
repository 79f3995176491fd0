"""A linear layer with quantised weights, and layers that share one launch."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .._formats.quantization import quantize
from .._formats.tensor import ScaledTensor
from .._native import runtime
from .._tracing import refuse_tangents
from ..errors import ArgumentError
from ..ops._invariance import is_batch_invariant
from ._projections import Projections, check_input
from ._weights import Weights

_is_compiling = torch.compiler.is_compiling
_NO_KEYWORDS: dict[str, Any] = {}


class _Prepared(NamedTuple):
    """A layer's product, for as long as the layer has these buffers."""

    buffers: tuple[torch.Tensor | None, ...]
    settings: tuple[object, ...]
    projections: Projections


class QuantizedLinear(Weights):
    """`x @ weight.T + bias` for inference, in the dtype of `x`.

    Args:
        weight: `[out_features, in_features]`, of PyTorch tensors. A packed one stays packed.
        bias: `[out_features]`.
        activation_format: A format to quantise `x` to at each call. Without one,
            a 16-bit `x` is used as it is and a float32 `x` is rounded to bfloat16.
        activation_scale: A calibrated global scale for `x`: for NVFP4, the largest
            magnitude to expect over 2688. Without one, each row is scaled by itself.
    """

    _prepared: _Prepared | None = None
    _shared_input: SharedInput | None = None

    def __init__(
        self,
        weight: ScaledTensor,
        bias: torch.Tensor | None = None,
        *,
        activation_format: str | None = None,
        activation_scale: float | torch.Tensor | None = None,
    ) -> None:
        if isinstance(weight, ScaledTensor) and len(weight.shape) != 2:
            raise ArgumentError(f"weight must be [out_features, in_features], not {weight.shape}")
        super().__init__(
            weight, bias, activation_format=activation_format, activation_scale=activation_scale
        )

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
        shared = self._shared_input
        if shared is not None and (y := shared.take(self, x)) is not None:
            return y
        if not _is_compiling() and _may_launch(x, self):
            return self._prepare()(x)[0]
        check_input(x, self.in_features)
        return torch.ops.quartile.layer_gemm(
            x,
            *self._operands(),
            self.bias,
            self.activation_format,
            self.activation_scale,
            is_batch_invariant(),
        )

    def _prepare(self) -> Projections:
        buffers, prepared = self._buffers, self._prepared
        # The float view of a scale would not follow an assignment to `data`.
        bits = buffers["weight_global_scale"]
        settings = self.activation_format, len(buffers), bits is None or bits.data_ptr()
        if (
            prepared is None
            or prepared.settings != settings
            or not all(map(operator.is_, buffers.values(), prepared.buffers))
        ):
            projections = _project([self])
            if "bias" not in buffers:  # It has been made a parameter, which is not watched.
                return projections
            prepared = self._prepared = _Prepared(tuple(buffers.values()), settings, projections)
        return prepared.projections

    def _forget(self) -> None:
        """Lets go of buffers that are being replaced."""
        self.__dict__.pop("_prepared", None)
        if self._shared_input is not None:
            self._shared_input.prepared = None

    def _hold(self, weight: ScaledTensor) -> None:
        self._forget()
        super()._hold(weight)

    def _apply(self, *arguments: Any, **keywords: Any) -> Any:
        self._forget()
        return super()._apply(*arguments, **keywords)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_prepared", None)
        return state


def _may_launch(x: torch.Tensor, layer: QuantizedLinear) -> bool:
    """Otherwise an operator serves. A backward pass then fails instead of skipping the layer."""
    if not isinstance(x, torch.Tensor):
        raise ArgumentError(f"x must be a PyTorch tensor, not a {type(x).__name__}")
    is_dispatched, followed = runtime.inspect_call((x, layer._buffers["weight_data"]), _NO_KEYWORDS)
    if followed:
        refuse_tangents("QuantizedLinear", followed)
    return not is_dispatched and not followed and not x.is_nested


def _project(layers: Sequence[QuantizedLinear]) -> Projections:
    weights, biases = [each._wrap_weight() for each in layers], [each.bias for each in layers]
    return Projections(weights, biases, layers[0].activation_format, layers[0].activation_scale)


def make_rehearsal(layers: Sequence[QuantizedLinear], dtype: torch.dtype) -> Callable[[int], Any]:
    """A function of the tokens that makes the launches of layers which share an input."""
    projections = _project([each._stand_in() for each in layers])
    # Rounding the input would touch its memory.
    is_rounded = dtype is torch.float32 and not layers[0].activation_format
    given, features = torch.bfloat16 if is_rounded else dtype, layers[0].in_features
    return lambda tokens: projections(
        torch.empty(tokens, features, dtype=given, device="cpu"), dtype
    )


class SharedInput:
    """Layers of one module that it gives the same input. The first call makes all their results.

    It holds the layers and the results only while that module runs.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.layers: list[QuantizedLinear] | None = None
        self.pending: tuple[torch.Tensor, list[torch.Tensor | None]] | None = None
        self.prepared: tuple[list[Projections], Projections] | None = None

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
                or each._buffers["activation_scale_bits"] is not None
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
        if _is_compiling():
            check_input(x, layers[0].in_features)
            data, scales, global_scales, formats, layouts = zip(
                *[each._operands() for each in layers], strict=True
            )
            results = torch.ops.quartile.layer_gemms(
                *(x, list(data), list(scales), list(global_scales)),
                *(",".join(formats), ",".join(layouts), [each.bias for each in layers]),
                *(layers[0].activation_format, None, is_batch_invariant()),
            )
            return list(results)
        if not _may_launch(x, layers[0]):
            return None
        parts, prepared = [each._prepare() for each in layers], self.prepared
        if prepared is None or prepared[0] != parts:
            if len({each.weight_data.device for each in layers}) > 1:
                return None
            prepared = self.prepared = parts, _project(layers)
        return prepared[1](x)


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

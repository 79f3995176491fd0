"""A linear layer whose three products are all in FP4."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from .. import ops
from .._formats.both_ways import quantize_both_ways
from .._formats.formats import find_format
from .._formats.recipes import make_recipe
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError
from ._operators import scale_tensor
from ._replay import check_input
from ._sites import share_hooks

_FORMATS = ("nvfp4", "mxfp4")


class _Settings(NamedTuple):
    format: str
    rounding: str
    hadamard: bool

    def quantize(self, matrix: torch.Tensor, **recipe: Any) -> tuple[ScaledTensor, ScaledTensor]:
        # Clipping would bias the gradients, and hide an overflow from a scaler of the loss.
        recipe |= {"scale_rule": "rceil", "saturate": False}
        return quantize_both_ways(matrix.detach(), self.format, **recipe)


def _take_apart(tensor: ScaledTensor, is_needed: bool) -> tuple[Any, ...]:
    if not is_needed:
        return None, None, None
    return tensor.data, tensor.scales, scale_tensor(tensor.global_scale, tensor.data)


class _Product(torch.autograd.Function):  # type: ignore[misc]
    """It saves only the FP4 transposes of the input and of the weight."""

    @staticmethod
    def forward(
        ctx: Any, x: Any, weight: Any, bias: Any, seed: Any, settings: _Settings, dtype: torch.dtype
    ) -> torch.Tensor:
        side = find_format(settings.format).block
        rows, transposed_rows = settings.quantize(x, hadamard=settings.hadamard)
        weights, transposed_weights = settings.quantize(weight, block=(side, side))
        ctx.save_for_backward(
            seed,
            *_take_apart(transposed_weights, ctx.needs_input_grad[0]),
            *_take_apart(transposed_rows, ctx.needs_input_grad[1]),
        )
        ctx.settings = settings
        ctx.dtypes = x.dtype, weight.dtype, None if bias is None else bias.dtype
        return ops.gemm(rows, weights, None if bias is None else bias.detach(), out_dtype=dtype)

    @staticmethod
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise ArgumentError("TrainingLinear has no second derivative; leave out create_graph")
        (seed, *parts), settings = ctx.saved_tensors, ctx.settings
        recipe = {"rounding": settings.rounding, "hadamard": settings.hadamard}
        gradients: list[Any] = [None] * 6
        for index, factor in enumerate(settings.quantize(d_out, seed=seed, **recipe)):
            if ctx.needs_input_grad[index]:
                data, scales, scale = parts[3 * index :][:3]
                other = ScaledTensor(
                    data, scales, settings.format, scale_layout="blocked", global_scale=scale
                )
                gradients[index] = ops.gemm(factor, other, out_dtype=ctx.dtypes[index])
        if ctx.needs_input_grad[2]:
            gradients[2] = d_out.sum(0, dtype=torch.float32).to(ctx.dtypes[2])
        return tuple(gradients)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _multiply(*arguments: Any) -> torch.Tensor:
    """Dynamo does not let a backward pass read strides, so it must not look inside."""
    *tensors, format, rounding, hadamard, dtype = arguments
    return _Product.apply(*tensors, _Settings(format, rounding, hadamard), dtype)


def _check_replaceable(linear: Any) -> None:
    name = type(linear).__name__
    if not isinstance(linear, torch.nn.Linear):
        raise ArgumentError(f"linear must be an nn.Linear, not a {name}")
    forward = getattr(linear.forward, "__func__", None)
    if forward not in (torch.nn.Linear.forward, TrainingLinear.forward):
        raise ArgumentError(f"this {name} has a forward of its own, which would be lost")
    for each in (linear.weight, linear.bias):
        if each is not None and type(each) is not torch.nn.Parameter:
            raise ArgumentError(
                f"this {name} has a {type(each).__name__} in place of a plain parameter; convert "
                "a layer once it is initialised, and before it is parametrised or sharded"
            )


class TrainingLinear(torch.nn.Linear):  # type: ignore[misc]
    """An `nn.Linear` that keeps its weights in high precision, and multiplies in FP4.

    Args:
        format: "nvfp4" or "mxfp4".
        rounding: Of the result's gradient, as for `qt.quantize`. Its seed comes from PyTorch's
            generator.
        hadamard: Whether the factors of the weight's gradient are rotated along the tokens.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        format: str = "nvfp4",
        rounding: str = "stochastic",
        hadamard: bool = True,
    ) -> None:
        if format not in _FORMATS:
            raise ArgumentError(f"format must be one of {_FORMATS}, not {format!r}")
        make_recipe(find_format(format), "rceil", rounding, None, hadamard)
        super().__init__(in_features, out_features, bias, device, dtype)
        self.format, self.rounding, self.hadamard = format, rounding, hadamard

    @classmethod
    def from_linear(
        cls,
        linear: torch.nn.Linear,
        format: str,
        *,
        rounding: str = "stochastic",
        hadamard: bool = True,
    ) -> TrainingLinear:
        """It shares the parameters and hooks of `linear`, so optimisers and ties still hold."""
        _check_replaceable(linear)
        sizes = linear.in_features, linear.out_features
        layer = cls(*sizes, device="meta", format=format, rounding=rounding, hadamard=hadamard)
        layer.weight, layer.bias, layer.training = linear.weight, linear.bias, linear.training
        share_hooks(linear, layer)
        return layer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        check_input(x, self.in_features)
        kind = x.device.type
        is_cast = kind != "meta" and torch.is_autocast_enabled(kind)
        dtype = torch.get_autocast_dtype(kind) if is_cast else x.dtype
        # Reentrant checkpointing runs first without gradients, and must draw as much as later.
        if self.rounding != "nearest":
            seed = torch.randint(1 << 62, (), device=x.device)
        else:
            seed = torch.zeros((), dtype=torch.int64, device=x.device)
        rows = x.reshape(x.shape[:-1].numel(), self.in_features)
        recipe = self.format, self.rounding, self.hadamard
        y = _multiply(rows, self.weight, self.bias, seed, *recipe, dtype)
        return y.view(*x.shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        recipe = f"format={self.format}, rounding={self.rounding}, hadamard={self.hadamard}"
        return f"{super().extra_repr()}, {recipe}"

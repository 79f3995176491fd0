"""A linear layer with quantised weights."""

from __future__ import annotations

import math

import torch

from .. import ops
from .._formats.convert import quantize
from .._formats.formats import find_format
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError
from . import _traced
from ._operators import scale_tensor


class QuantizedLinear(torch.nn.Module):  # type: ignore[misc]
    """`x @ weight.T + bias` for inference, in the dtype of `x`.

    Args:
        weight: `[out_features, in_features]`, of PyTorch tensors.
        bias: `[out_features]`.
        activation_format: A format to quantise `x` to at each call. Without one,
            a 16-bit `x` is used as it is and a float32 `x` is rounded to bfloat16.
    """

    def __init__(
        self,
        weight: ScaledTensor,
        bias: torch.Tensor | None = None,
        *,
        activation_format: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(weight, ScaledTensor) or not isinstance(weight.data, torch.Tensor):
            raise ArgumentError(
                "weight must be a ScaledTensor of PyTorch tensors, as qt.quantize gives for a "
                "tensor and qt.load_safetensors gives with device="
            )
        if len(weight.shape) != 2:
            raise ArgumentError(f"weight must be [out_features, in_features], not {weight.shape}")
        if bias is not None and tuple(bias.shape) != weight.shape[:1]:
            raise ArgumentError(f"bias must have shape {weight.shape[:1]}, not {tuple(bias.shape)}")
        if activation_format and find_format(activation_format).block != weight._format.block:
            raise ArgumentError(
                f"activation_format must have blocks of {weight._format.block} like "
                f"{weight.format}, but is {activation_format}"
            )
        self.out_features, self.in_features = weight.shape
        self.format, self.activation_format = weight.format, activation_format

        # Integer buffers are safe from half(), float() and to(dtype).
        scale = scale_tensor(weight.global_scale, weight.data)
        scales = weight.with_scale_layout("blocked").scales
        self.register_buffer("weight_data", weight.data.view(torch.uint8))
        self.register_buffer("weight_scales", scales.view(torch.uint8))
        self.register_buffer(
            "weight_global_scale", None if scale is None else scale.detach().view(torch.int32)
        )
        # A copy, since a bias that is mapped from a checkpoint may be misaligned.
        self.register_buffer("bias", None if bias is None else bias.detach().clone())

    @classmethod
    def from_linear(
        cls, linear: torch.nn.Linear, format: str, *, activation_format: str | None = None
    ) -> QuantizedLinear:
        """Quantises the weights of `linear`, on their device."""
        weight = quantize(linear.weight.detach(), format)
        return cls(weight, linear.bias, activation_format=activation_format)

    @property
    def weight(self) -> ScaledTensor:
        bits = self.weight_global_scale
        return ScaledTensor(
            self.weight_data,
            self.weight_scales,
            self.format,
            scale_layout="blocked",
            global_scale=None if bits is None else bits.view(torch.float32),
        )

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, format={self.format}, "
            f"activation_format={self.activation_format}"
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dim() == 0 or x.shape[-1] != self.in_features:
            raise ArgumentError(f"x must be [..., {self.in_features}], not {tuple(x.shape)}")
        if x.dtype not in (torch.float16, torch.bfloat16, torch.float32):
            raise ArgumentError(f"x must be float16, bfloat16 or float32, not {x.dtype}")
        # By way of operators, a backward pass fails instead of skipping this layer.
        is_recorded = x.requires_grad and torch.is_grad_enabled()
        rows = x.reshape(math.prod(x.shape[:-1]), self.in_features)
        if self.activation_format:
            rows = (_traced.quantize if is_recorded else quantize)(rows, self.activation_format)
        elif x.dtype == torch.float32:
            rows = rows.bfloat16()
        gemm = _traced.gemm if is_recorded else ops.gemm
        y = gemm(rows, self.weight, self.bias, out_dtype=x.dtype)
        return y.view(*x.shape[:-1], self.out_features)

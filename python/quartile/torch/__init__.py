"""Quartile in PyTorch. Importing this module registers the operators of `torch.ops.quartile`."""

from ._linear import QuantizedLinear
from ._scaled_mm import scaled_mm

__all__ = ["QuantizedLinear", "scaled_mm"]

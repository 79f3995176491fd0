"""Quartile in PyTorch. Importing this module registers the operators of `torch.ops.quartile`."""

from . import _attention  # noqa: F401  It registers operators.
from ._linear import QuantizedLinear
from ._scaled_mm import scaled_mm

__all__ = ["QuantizedLinear", "scaled_mm"]

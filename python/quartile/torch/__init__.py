"""Quartile in PyTorch. Importing this module registers the operators of `torch.ops.quartile`."""

from . import _attention, _gradients  # noqa: F401  They register operators and derivatives.
from ._calibration import calibrate
from ._experts import QuantizedExperts
from ._linear import QuantizedLinear, share_input
from ._models import default_device, quantize_model
from ._scaled_mm import scaled_mm
from ._sites import Site, find_sites
from ._training import TrainingLinear
from ._warm_up import warm_up
from ._weights import check_formats

__all__ = [
    "QuantizedExperts",
    "QuantizedLinear",
    "Site",
    "TrainingLinear",
    "calibrate",
    "check_formats",
    "default_device",
    "find_sites",
    "quantize_model",
    "scaled_mm",
    "share_input",
    "warm_up",
]

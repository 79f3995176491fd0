"""Quartile: a tile language and compiler for block-scaled FP4."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _unsupported, sim
from ._arguments import view
from ._formats.check import check_scale_layout
from ._formats.checkpoints import load_safetensors
from ._formats.convert import dequantize, quantize
from ._formats.tensor import ScaledTensor, empty_scaled
from ._math import cdiv, next_power_of_2
from ._version import __version__
from .errors import CompileError, Error, LaunchError, OutOfResources, SimulationError

__all__ = [
    "CompileError",
    "Error",
    "LaunchError",
    "OutOfResources",
    "ScaledTensor",
    "SimulationError",
    "__version__",
    "cdiv",
    "check_scale_layout",
    "dequantize",
    "empty_scaled",
    "load_safetensors",
    "next_power_of_2",
    "quantize",
    "sim",
    "view",
]

if not _TYPE_CHECKING:  # A type checker would take it to define every name.
    __getattr__ = _unsupported.refuse_other_names(__name__)

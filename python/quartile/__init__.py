"""Quartile: a tile language and compiler for block-scaled FP4."""

from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _tracing, _unsupported, language, ops, sim, testing, tools
from ._arguments import view
from ._checkpoints import flatten_layers, load_safetensors, open_safetensors, save_safetensors
from ._formats.both_ways import quantize_both_ways
from ._formats.check import check_scale_layout
from ._formats.quantization import quantize
from ._formats.tensor import ScaledTensor, cat, dequantize, empty_scaled, pack
from ._math import cdiv, next_power_of_2
from ._runtime.autotune import Config, autotune, heuristics
from ._runtime.backend import compile_only, simulate
from ._runtime.jit import JITFunction, jit, set_allocator
from ._runtime.loading import load_kernel
from ._version import __version__
from .errors import CompileError, Error, LaunchError, OutOfResources, SimulationError
from .language import constexpr_function

__all__ = [
    "CompileError",
    "Config",
    "Error",
    "JITFunction",
    "LaunchError",
    "OutOfResources",
    "ScaledTensor",
    "SimulationError",
    "__version__",
    "autotune",
    "cat",
    "cdiv",
    "check_scale_layout",
    "compile_only",
    "constexpr_function",
    "dequantize",
    "empty_scaled",
    "flatten_layers",
    "heuristics",
    "jit",
    "language",
    "load_kernel",
    "load_safetensors",
    "next_power_of_2",
    "open_safetensors",
    "ops",
    "pack",
    "quantize",
    "quantize_both_ways",
    "save_safetensors",
    "set_allocator",
    "sim",
    "simulate",
    "testing",
    "tools",
    "view",
]


def _load_stand_ins() -> _ModuleType:
    from .torch import _traced  # PyTorch is optional.

    return _traced


def _load_launches() -> _ModuleType:
    from .torch import _launches

    return _launches


_tracing.load_stand_ins, _tracing.load_launches = _load_stand_ins, _load_launches

if not _TYPE_CHECKING:  # A type checker would take it to define every name.
    __getattr__ = _unsupported.refuse_other_names(__name__)

"""Quartile: a tile language and compiler for block-scaled FP4."""

from .errors import CompileError, Error, LaunchError, OutOfResources, SimulationError

__all__ = ["CompileError", "Error", "LaunchError", "OutOfResources", "SimulationError"]

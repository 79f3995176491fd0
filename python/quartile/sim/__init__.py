"""Runs anyone's PTX on the CPU, and checks it. See docs/simulator.md."""

from ._launch import launch
from ._tensor_map import TensorMap

__all__ = ["TensorMap", "launch"]

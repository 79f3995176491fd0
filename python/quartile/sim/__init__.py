"""Runs anyone's PTX on the CPU, and checks it. See docs/guides/simulator.md."""

from ._launch import launch
from ._prediction import Activity, Prediction
from ._profile import Counters, Profile, profile
from ._sample import sample
from ._tensor_map import TensorMap
from .cuda import CudaFile, load_cuda

__all__ = [
    "Activity",
    "Counters",
    "CudaFile",
    "Prediction",
    "Profile",
    "TensorMap",
    "launch",
    "load_cuda",
    "profile",
    "sample",
]

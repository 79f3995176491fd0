"""Runs anyone's PTX on the CPU, and checks it. See docs/simulator.md."""

from ._launch import launch
from ._profile import Counters, Profile, profile
from ._sample import sample
from ._tensor_map import TensorMap

__all__ = ["Counters", "Profile", "TensorMap", "launch", "profile", "sample"]

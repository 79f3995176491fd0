"""The GPU that a kernel is compiled for. Outside a kernel, it is where a launch would run."""

from __future__ import annotations

from dataclasses import dataclass

from ._settings import target_name
from ._unsupported import refuse as _refuse

__all__ = [
    "cuda_capability_geq",
    "current_target",
    "is_cuda",
    "is_hip",
    "is_hip_cdna3",
    "is_hip_cdna4",
    "is_hip_gfx1250",
]


@dataclass(frozen=True)
class GPUTarget:
    backend: str
    arch: int
    warp_size: int


def current_target() -> GPUTarget:
    """Its `backend` is "cuda", its `arch` a number such as 90, and its `warp_size` 32."""
    return GPUTarget("cuda", int(target_name().removeprefix("sm_").rstrip("af")), 32)


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    """Whether the target's compute capability is at least `major.minor`."""
    return bool(current_target().arch >= major * 10 + minor)


def is_cuda() -> bool:
    """True, since every target is NVIDIA's."""
    return True


def is_hip() -> bool:
    """False, since no target is AMD's."""
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip


def __getattr__(name: str) -> object:
    raise _refuse("tl.target_info", name, __all__)

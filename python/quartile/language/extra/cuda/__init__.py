"""What NVIDIA's GPUs have beyond the language."""

from ..._unsupported import refuse as _refuse
from . import libdevice
from .gdc import gdc_launch_dependents, gdc_wait
from .utils import globaltimer, num_threads, num_warps, smid

__all__ = [
    "gdc_launch_dependents",
    "gdc_wait",
    "globaltimer",
    "libdevice",
    "num_threads",
    "num_warps",
    "smid",
]


def __getattr__(name: str) -> object:
    raise _refuse("tl.extra.cuda", name, __all__)

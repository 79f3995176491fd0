"""What only some GPUs have, under the module paths that Triton gives it."""

from .._unsupported import refuse as _refuse
from . import cuda, libdevice

__all__ = ["cuda", "libdevice"]


def __getattr__(name: str) -> object:
    raise _refuse("tl.extra", name, __all__)

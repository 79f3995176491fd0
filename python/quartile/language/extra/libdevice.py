"""The functions of `cuda.libdevice`, under the path that names no vendor."""

from .._unsupported import refuse as _refuse
from .cuda.libdevice import *  # noqa: F403
from .cuda.libdevice import __all__


def __getattr__(name: str) -> object:
    raise _refuse("libdevice", name, __all__)

"""Special registers, and the size of a program."""

from __future__ import annotations

from typing import Any

from ..._program import inline_asm_elementwise
from ..._settings import current_settings
from ..._types import int32, int64

_DEFAULT_WARPS = 4
_WARP_SIZE = 32


def globaltimer() -> Any:
    """The GPU's time in nanoseconds, as an int64."""
    return inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", (), int64, False, 1)


def smid() -> Any:
    """The number of the SM that runs this program."""
    return inline_asm_elementwise("mov.u32 $0, %smid;", "=r", (), int32, True, 1)


def num_warps() -> int:
    """The launch's `num_warps`, or 4 if it gave none. The compiler may add warps of its own."""
    return current_settings().num_warps or _DEFAULT_WARPS


def num_threads() -> int:
    """The threads of `num_warps()` warps."""
    return num_warps() * _WARP_SIZE

"""The memory that a host array is a slice of."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .. import _arrays
from ..errors import LaunchError


def find_bounds(owner: Any) -> tuple[int, int] | None:
    """The first address of the storage and the one after its last, if its owner tells them."""
    if isinstance(owner, np.ndarray) and owner.flags.owndata:
        return byte_bounds(owner)
    if _arrays.is_torch(owner):
        storage = owner.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    if isinstance(owner, memoryview):
        return find_bounds(owner.obj)
    if hasattr(owner, "__array_interface__"):  # NumPy's stride tricks put such an object between.
        return find_bounds(getattr(owner, "base", None))
    try:
        return byte_bounds(np.frombuffer(owner, np.uint8))
    except (TypeError, ValueError, BufferError):
        return None


def find_mapping(address: int) -> tuple[int, bool]:
    """Where the readable memory that holds `address` ends, and whether it can be written."""
    end, access = address, ""
    with open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            span, flags = line.decode(errors="replace").split()[:2]
            first, last = (int(each, 16) for each in span.split("-"))
            # One allocation may lie across neighbouring mappings.
            if first <= end < last and flags[0] == "r" and access in ("", flags[:2]):
                end, access = last, flags[:2]
    if not access:
        raise LaunchError(f"the simulator runs on host memory, and there is none at {address:#x}")
    return end, access == "rw"

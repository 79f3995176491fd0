"""A program's right result: Python runs the kernel's own text, with NumPy behind `tl`.

Nothing here uses the compiler or its language. A program whose result could depend on rounding or
on the order of programs raises `Ambiguous`.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import DTYPES, Data, window
from ..program import Argument, Array, Launch, Scaled
from . import language
from .memory import Cells, Pointer, ScaledView, View
from .tiles import Ambiguous, widen

__all__ = ["Ambiguous", "expect"]


def _bind(
    name: str, argument: Argument, launch: Launch, data: Data, cells: dict[str, Cells]
) -> Any:
    if isinstance(argument, Scaled):
        values = data.scaled[name].decode(argument.format)
        if (factor := data.scaled[name].global_scale) is not None:
            values = values * factor
        cells[name] = Cells(values.ravel(), argument.format, argument.is_output)
        strides = [stride // values.itemsize for stride in values.strides]
        return ScaledView(Pointer(cells[name], 0), values.shape, strides, argument.global_scale)
    if not isinstance(argument, Array):
        return argument
    storage, flat = launch.storages[argument.storage], data.flat[argument.storage]
    part = window(flat, storage, argument)
    base = Pointer(cells[argument.storage], (part.ctypes.data - flat.ctypes.data) // flat.itemsize)
    return View(base, part.shape, storage.strides) if argument.is_view else base


def expect(function: Callable[..., None], launch: Launch, data: Data) -> dict[str, NDArray[Any]]:
    """The flat memory of each output after the launch, by the name of its storage or argument."""
    position = (0, 0, 0)
    grid = (*launch.grid, 1, 1)[:3]
    tl = SimpleNamespace(
        **vars(language),
        **{name: name for name in DTYPES},
        program_id=lambda axis: position[axis],
        num_programs=lambda axis: grid[axis],
    )
    kernel = FunctionType(function.__code__, {"tl": tl})
    with np.errstate(all="ignore"):
        cells = {
            name: Cells(widen(data.flat[name]), storage.dtype, storage.is_output)
            for name, storage in launch.storages.items()
        }
        bound = [_bind(name, each, launch, data, cells) for name, each in launch.arguments.items()]
        for number, (x, y, z) in enumerate(np.ndindex(grid)):
            position = x, y, z
            for each in cells.values():
                each.program = number
            kernel(*bound)
    return {name: each.values for name, each in cells.items() if each.is_output}

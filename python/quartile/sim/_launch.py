"""Turns Python values into the parameters of a PTX entry, and runs it."""

import functools
import numbers
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from .. import _arrays
from .._native import simulator
from ..errors import ArgumentError, LaunchError
from . import _checks
from ._memory import Buffer, host_array, span
from ._tensor_map import TensorMap

Extents = int | Sequence[int]


@functools.lru_cache(maxsize=16)
def _load(ptx: bytes, entry: bytes) -> simulator.Kernel:
    return simulator.Kernel(ptx, entry)


def _encode(text: str | bytes, name: str) -> bytes:
    if not isinstance(text, str | bytes):
        raise ArgumentError(f"{name} must be text, not a {type(text).__name__}")
    return text if isinstance(text, bytes) else text.encode(errors="replace")


def load(ptx: str | bytes, entry: str) -> simulator.Kernel:
    return _load(_encode(ptx, "ptx"), _encode(entry, "entry"))


def _unsigned(value: int, name: str, bits: int) -> int:
    if not isinstance(value, numbers.Integral):
        raise ArgumentError(f"{name} must be an integer, not {value!r}")
    if not 0 <= value < 2**bits:
        raise LaunchError(f"{name} must be in 0..2^{bits}-1, not {value}")
    return operator.index(value)


def _extents(value: Extents, name: str) -> list[int]:
    given = list(value) if isinstance(value, Iterable) else [value]
    if not 1 <= len(given) <= 3:
        raise LaunchError(f"{name} must have one to three extents, not {len(given)}")
    return [_unsigned(extent, name, 32) for extent in given] + [1] * (3 - len(given))


def _pack_number(value: numbers.Real, name: str, kind: str, size: int) -> bytes:
    if isinstance(value, numbers.Integral) and kind != "float":
        number, limit = int(value), 2 ** (8 * size)
        if not -limit // 2 <= number < limit:
            raise LaunchError(f"{name} has {8 * size} bits, too few for {number}")
        return int(number % limit).to_bytes(size, "little")
    if kind not in ("float", "bits") or size not in (2, 4, 8):
        raise ArgumentError(f"{name} is not floating-point, but is given {value!r}")
    return bytes(np.array(float(value), f"<f{size}").data)


def _pack(value: object, name: str, kind: str, size: int, buffers: list[Buffer]) -> bytes:
    """The bytes of one parameter. Adds the memory that it reaches to `buffers`."""
    if isinstance(value, np.bool_):
        value = int(value)
    if isinstance(value, numbers.Real):
        return _pack_number(value, name, kind, size)
    if isinstance(value, TensorMap):
        buffers.append(span(value._array, name))
    if isinstance(value, TensorMap | bytes | bytearray):
        packed = bytes(value)
        if len(packed) != size:
            raise LaunchError(f"{name} has {size} bytes, but is given {len(packed)}")
        return packed

    address = 0
    if value is not None:
        array = host_array(value, name)
        buffers.append(span(array, name))
        address = array.ctypes.data
    if size != 8 or kind == "float":
        raise ArgumentError(f"{name} is not a pointer: it has {size} bytes, of kind {kind}")
    return address.to_bytes(8, "little")


def launch(
    ptx: str | bytes,
    grid: Extents,
    block: Extents,
    args: Iterable[object],
    *,
    shared_bytes: int = 0,
    cluster: Extents | None = None,
    entry: str | None = None,
    buffers: Iterable[_arrays.Array] = (),
    seed: int = 0,
    strict: bool = False,
    waive: str | Iterable[str] = (),
    global_races: bool = False,
    max_steps: int | None = None,
) -> None:
    """Runs an entry of `ptx` on host arrays; raises `SimulationError` if it does wrong.

    `grid` counts CTAs. `args` follow the entry's parameters: an array or `None` for a pointer,
    an int, a float, `bytes`, or a `TensorMap`. Global addresses are host addresses, and
    `buffers` lists the arrays that are reached only through raw bytes. `seed` chooses the
    schedule, `strict` adds the rules that today's hardware forgives, `waive` names checks to
    leave out, `global_races` looks for races between CTAs on global memory, and `max_steps`
    limits the instructions that one warp executes.
    """
    checks = (bool(strict), _checks.waivers(waive), bool(global_races))
    kernel = load(ptx, entry or "")
    values, parameters = list(args), kernel.parameters
    if len(values) != len(parameters):
        raise ArgumentError(f"the entry takes {len(parameters)} arguments, not {len(values)}")

    # Holding the arrays keeps those alive that an iterator made.
    extra = [host_array(array, f"buffers[{i}]") for i, array in enumerate(buffers)]
    memory = [span(array, f"buffers[{i}]") for i, array in enumerate(extra)]
    packed = [
        _pack(value, f"argument {i} ({name})", kind, size, memory)
        for i, (value, (name, kind, size)) in enumerate(zip(values, parameters, strict=True))
    ]
    kernel.launch(
        _extents(grid, "grid"),
        _extents(block, "block"),
        None if cluster is None else _extents(cluster, "cluster"),
        _unsigned(shared_bytes, "shared_bytes", 32),
        packed,
        memory,
        _unsigned(seed, "seed", 64),
        checks,
        None if max_steps is None else _unsigned(max_steps, "max_steps", 64),
    )

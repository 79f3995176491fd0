"""What a call's checks conclude, remembered for the next call on the same memory.

The checks take longer than a small product does, and a model makes the same
calls over and over.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from .. import _arrays
from .._arguments import View
from .._formats.tensor import ScaledTensor
from .._native import runtime
from .._runtime import backend
from .._runtime.jit import JITFunction
from ..errors import LaunchError
from ..language._packed_views import CODED, NARROW
from . import _tiles
from ._invariance import is_batch_invariant
from ._operands import Matrix, Operand, Shape
from ._rounding import round_rows
from ._work import Extent, Tile, Work

_CAPACITY = 4096

P = TypeVar("P")


class Result(NamedTuple):
    shape: Shape
    kind: str

    def provide(self, out: Matrix | None, like: Matrix) -> Matrix:
        """`out`, or else a new array beside `like`."""
        if out is not None:
            return out
        beside = like._data if isinstance(like, ScaledTensor) else like
        return _arrays.empty(self.shape, self.kind, beside)


class Decoding(NamedTuple):
    """A factor that may be decoded once beforehand."""

    side: int
    dtype: str
    plan: Plan
    """For its 16-bit values."""


class Launch(NamedTuple):
    """All of a launch but its arrays."""

    kernel: JITFunction
    grid: tuple[int]
    constants: tuple[object, ...]
    options: dict[str, Any]

    def run(self, *arrays: object) -> None:
        kernel, grid, constants, options = self
        kernel[grid](*arrays, *constants, **options)


class Plan(NamedTuple):
    """It refers to no array, and so keeps none alive."""

    results: tuple[Result, ...]
    device: str
    work: Work
    """Of the results that are not empty."""
    launches: dict[Hashable, Launch]
    """Those that have been chosen, by kernel and best tile."""
    has_one_weight: bool = False
    """Whether all rows meet a `b` of one shape, on which a batch-invariant split may depend."""
    apart: Plan | None = None
    """If the result lies between the elements of an input: the plan for one that does not."""
    decoding: Decoding | None = None
    assumes_near_scales: bool = False
    """Whether `_near_kernels.py` has the product."""
    nominal: Work | None = None
    """What the tile is chosen for, if that is not `work`."""

    def list_tiles(self) -> tuple[Tile, ...]:
        place, work = backend.for_device(self.device), self.nominal or self.work
        if is_batch_invariant():
            work = _tiles.order_sums(work, self.has_one_weight, place.multiprocessors)
        return _tiles.list_choices(work, place.target, place.multiprocessors)

    def choose_tile(self) -> Tile:
        return self.list_tiles()[0]

    def with_rounded_rows(self) -> Plan:
        """The plan that takes the tile of `round_rows` rows."""
        extents = tuple(each._replace(rows=round_rows(each.rows)) for each in self.work.extents)
        decoding = self.decoding
        return self._replace(
            nominal=self.work._replace(extents=extents),
            decoding=decoding and decoding._replace(plan=decoding.plan.with_rounded_rows()),
        )

    def prepare(self, kernel: JITFunction, arguments: Sequence[object]) -> Launch:
        """With the best tile that has registers enough."""
        *wishes, tile = tiles = self.list_tiles()
        key = kernel, tiles[0]
        if (launch := self.launches.get(key)) is not None:
            return launch
        for wish in wishes:
            options: dict[str, Any] = wish.options
            if not kernel.warmup(*arguments, *wish.constants, **options)._spills:
                tile = wish
                break
        copies = self.work.count_tiles(tile.rows, tile.columns) if self.nominal else tile.copies
        launch = self.launches[key] = Launch(kernel, (copies,), tile.constants, tile.options)
        return launch

    def launch(self, kernel: JITFunction, arguments: Sequence[object]) -> None:
        self.prepare(kernel, arguments).run(*arguments)


def make_plan(
    factors: Sequence[Operand],
    results: Sequence[Operand],
    is_interleaved: bool,
    extents: Sequence[Extent] | None = None,
) -> Plan:
    """`factors` are those of the deepest product. By default `extents` are the results'.

    `is_interleaved` says whether a result lies between the elements of another array.
    """
    if extents is None:
        extents = [Extent(math.prod(c.shape[:-2]), *c.shape[-2:]) for c in results]
    kinds = {each.kind for each in factors}
    has_mx_scales = not kinds.isdisjoint(("mxfp4", "mxfp8"))
    layouts = {each.value._scale_layout for each in factors if each.is_scaled}
    is_packed = not layouts.isdisjoint((CODED, NARROW))
    work = Work(
        extents=tuple(each for each in extents if 0 not in each),
        depth=factors[0].shape[-1],
        bits=tuple(each.bits for each in factors),
        least_columns=results[0].block,
        has_mx_scales=has_mx_scales,
        has_partial_sums=kinds == {"float16", "mxfp8"},
        allows_clusters=not is_interleaved,
        is_packed=is_packed,
        multiplies_fp8=layouts == {"row", NARROW},
        stages_twice=kinds == {"float16", "mxfp4"} and not is_packed,
    )
    return Plan(tuple(Result(c.shape, c.kind) for c in results), factors[0].device, work, {})


def argument(value: Matrix | None) -> object:
    """What a kernel takes."""
    return value if value is None or isinstance(value, ScaledTensor | int) else View(value, None)


def _identify(value: Any) -> object:
    """All that the checks look at, addresses included."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, ScaledTensor):
        return (
            value._format.name,
            value._layout_name,
            value._global_strides,
            runtime.identify_array(value._data),
            runtime.identify_array(value._scales),
            value._global_strides and runtime.identify_array(value._global_scale),
        )
    if identity := runtime.identify_array(value):
        return identity
    if isinstance(value, (list, tuple)):
        return (list, *map(_identify, value))
    return value if isinstance(value, str) else _arrays.find_dtype_name(value) or type(value)


def remembered(check: Callable[..., P]) -> Callable[..., P]:
    plans: dict[Hashable, P] = {}

    @functools.wraps(check)
    def find(*arguments: Any) -> P:
        try:
            key = tuple(map(_identify, arguments))
        except (LaunchError, RecursionError):
            return check(*arguments)  # It says which argument is at fault.
        if (plan := plans.get(key)) is None:
            if len(plans) >= _CAPACITY:
                plans.clear()
            plan = plans[key] = check(*arguments)
        return plan

    return find

"""From a launch's signature to the parameters of the IR function, and back to values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .. import _signature as spec
from ..errors import CompileError
from ..language import dtype, pointer_type, tensor, tensor_descriptor
from ..language._casts import cast
from ..language._constexpr import like, unwrap
from ..language._memory import load
from ..language._packed_views import CODED, NARROW, WIDE, PackedView
from ..language._row_views import RowScaledView
from ..language._scaled_tiles import FORMATS
from ..language._scaled_views import ScaledView
from ..language._tensor import constant
from ..language._types import BY_NAME, float32, int1, int32, int64, uint8
from ..language._views import View

Leaf = spec.Scalar | spec.Pointer

_VIEW_LAYOUTS = {"natural": "strided", "row": "strided", "blocked": "blocked"}


def parameters(name: str, argument: object) -> Iterator[tuple[str, Leaf]]:
    """The scalars and pointers of `argument` that are passed at run time, each with a name."""
    if isinstance(argument, spec.Scalar | spec.Pointer):
        if isinstance(argument, spec.Pointer) or argument.value is None:
            yield name, argument
    elif isinstance(argument, tuple):
        for index, item in enumerate(argument):
            yield from parameters(f"{name}[{index}]", item)
    elif isinstance(argument, spec.Group):
        yield from parameters(name, argument.items)
    elif isinstance(argument, spec.View | spec.Descriptor | spec.Scaled):
        for field, part in vars(argument).items():
            is_main = field in ("base", "view", "values")
            yield from parameters(name if is_main else f"{name}.{field}", part)


def name_pointers(arguments: Mapping[str, spec.Argument]) -> list[tuple[str, int]]:
    """For each parameter, its name and the bytes of what it points to. A scalar has neither."""
    return [
        (name, max(BY_NAME[leaf.dtype].itemsize, 1)) if isinstance(leaf, spec.Pointer) else ("", 0)
        for outer, argument in arguments.items()
        for name, leaf in parameters(outer, argument)
    ]


def leaf_type(leaf: Leaf) -> dtype:
    element = BY_NAME[leaf.dtype]
    return pointer_type(element) if isinstance(leaf, spec.Pointer) else element


def divisibility(leaf: Leaf) -> int:
    return leaf.alignment if isinstance(leaf, spec.Pointer) else leaf.divisibility


def _scales_by_row(argument: spec.Argument) -> bool:
    return isinstance(argument, spec.Scaled) and any(
        stride.value != 0 for stride in argument.global_strides
    )


def _widen_alike(items: tuple[spec.Argument, ...]) -> tuple[spec.Argument, ...]:
    """Narrow scales are coded ones too, and so can be picked among them."""
    layouts = [item.scale_layout if isinstance(item, spec.Scaled) else None for item in items]
    return tuple(
        replace(item, scale_layout=CODED)
        if isinstance(item, spec.Scaled) and item.scale_layout == NARROW and CODED in layouts
        else item
        for item in items
    )


def _float_pointers(value: Any) -> Iterator[tensor]:
    """Where the float32 arrays among the arguments start, but for those of scaled tensors."""
    if isinstance(value, tuple):
        for item in value:
            yield from _float_pointers(item)
    elif isinstance(value, tensor_descriptor | View):
        yield from _float_pointers(value.base if isinstance(value, View) else value._view)
    elif isinstance(value, tensor) and value.dtype == pointer_type(float32):
        yield value


class Binder:
    """Takes the function's parameters in order, and builds what the kernel sees."""

    def __init__(self, handles: list[int], may_alias: bool) -> None:
        self._handles = iter(handles)
        self._may_alias = may_alias
        self._scale_pointers: dict[ScaledView, tensor] = {}

    def bind_all(self, arguments: Mapping[str, spec.Argument]) -> dict[str, Any]:
        values = {name: self._bind(name, argument) for name, argument in arguments.items()}
        if not self._may_alias or not self._scale_pointers:
            return values
        plain = list(_float_pointers(tuple(values.values())))
        return {name: self._mark_shared_scales(value, plain) for name, value in values.items()}

    def _mark_shared_scales(self, value: Any, plain: list[tensor]) -> Any:
        """A kernel may write a global scale through a second argument that is the same array."""
        if type(value) is tuple or hasattr(type(value), "_fields"):
            return like(value, (self._mark_shared_scales(item, plain) for item in value))
        if not isinstance(value, ScaledView):
            return value
        is_shared = constant(False, int1)
        if (own := self._scale_pointers.get(value)) is not None:
            for other in plain:
                is_shared = is_shared | (cast(own, int64) == cast(other, int64))
        return replace(value, _is_scale_shared=is_shared)

    def _bind(self, name: str, argument: spec.Argument, by_row: bool = False) -> Any:
        match argument:
            case spec.Scalar() | spec.Pointer():
                return self._leaf(argument)
            case spec.View():
                return self._view(name, argument)
            case spec.Descriptor():
                return self._descriptor(name, argument)
            case spec.Scaled():
                return self._scaled(name, argument, by_row or _scales_by_row(argument))
            case spec.Group(items, spec.Retyped):
                pointer, element = (self._bind(name, item) for item in items)
                return cast(pointer, pointer_type(element))
            case spec.Group():
                # An item of one row must have the type of the others, to be picked among them.
                by_row = any(map(_scales_by_row, argument.items))
                bound = (self._bind(name, item, by_row) for item in _widen_alike(argument.items))
                return argument.kind(*bound) if argument.kind else tuple(bound)
            case spec.Constant():
                return unwrap(argument.value)

    def _leaf(self, leaf: Leaf) -> tensor:
        if isinstance(leaf, spec.Scalar) and leaf.value is not None:
            return constant(leaf.value, leaf_type(leaf))
        return tensor(next(self._handles), leaf_type(leaf), ())

    def _leaves(self, leaves: tuple[spec.Scalar, ...]) -> tuple[tensor, ...]:
        return tuple(map(self._leaf, leaves))

    def _view(self, name: str, view: spec.View) -> View:
        return View(
            self._leaf(view.base), self._leaves(view.shape), self._leaves(view.strides), name
        )

    def _descriptor(self, name: str, descriptor: spec.Descriptor) -> tensor_descriptor:
        view = self._view(name, descriptor.view)
        rounds = isinstance(descriptor.padding, spec.RoundingPadding)
        if rounds and view.dtype != float32:
            raise CompileError(f"round_f32_to_tf32 is for float32, but `{name}` is {view.dtype}")
        return tensor_descriptor(view, descriptor.block_shape, descriptor.padding == "nan", rounds)

    def _scaled(self, name: str, scaled: spec.Scaled, by_row: bool) -> ScaledView:
        layout = FORMATS[scaled.format]
        is_packed = scaled.scale_layout.startswith(CODED)
        values = self._view(name, scaled.values)
        *rows, depth = values.shape
        scale = uint8 if is_packed and scaled.scale_layout != WIDE else layout.scale
        scales = View(
            cast(self._leaf(scaled.scales), pointer_type(scale)),
            (*rows, constant(1, int32) if scaled.scale_layout == "row" else depth // layout.block),
            self._leaves(scaled.scale_strides),
            f"{name}.scales",
            "packed" if is_packed else _VIEW_LAYOUTS[scaled.scale_layout],
        )
        make: Callable[[tensor | View | None], ScaledView]
        if is_packed:
            values = replace(values, _layout="packed")
            make = functools.partial(
                PackedView, scaled.format, values, scales, _layout=scaled.scale_layout
            )
        else:
            kind = RowScaledView if scaled.scale_layout == "row" else ScaledView
            make = functools.partial(kind, scaled.format, values, scales)
        factor = None if scaled.global_scale is None else self._leaf(scaled.global_scale)
        strides = self._leaves(scaled.global_strides)
        if factor is None or not factor.dtype.is_ptr():
            return make(factor)
        if by_row:
            result = make(View(factor, tuple(rows), strides, f"{name}.global_scale"))
        else:
            exists = functools.reduce(operator.and_, (extent > 0 for extent in rows))
            result = make(load(factor, exists, 1.0))
        self._scale_pointers[result] = factor
        return result

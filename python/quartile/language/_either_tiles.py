"""The functions that take plain and scaled tiles alike."""

from __future__ import annotations

from typing import Any

from ..errors import CompileError
from . import _operators, _shapes
from ._casts import cast
from ._program import device_assert
from ._scaled_tiles import ScaledTile
from ._tensor import tensor, to_tensor
from ._types import float32, uint8


def _check_alike(name: str, a: Any, b: Any) -> None:
    both = isinstance(a, ScaledTile) and isinstance(b, ScaledTile)
    if not both or (a.format, a.shape, a.scales.shape) != (b.format, b.shape, b.scales.shape):
        raise CompileError(
            f"{name} of a scaled tile needs another of the same format and shape, with its blocks "
            f"along the same axis, but is given {a!r} and {b!r}"
        )


def _global_scales(*tiles: ScaledTile) -> list[tensor]:
    return [cast(1.0, float32) if t.global_scale is None else t.global_scale for t in tiles]


def _select_codes(condition: tensor, x: tensor, y: tensor) -> tensor:
    codes = (cast(each, uint8, bitcast=True) for each in (x, y))
    return cast(_operators.where(condition, *codes), x.dtype, bitcast=True)


def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where `condition` holds and `y` elsewhere. Both are always evaluated.

    Of scaled tiles it picks whole rows: the condition has the extent 1 along their blocks. One of
    the two may then be the number 0.
    """
    tile = x if isinstance(x, ScaledTile) else y
    if not isinstance(tile, ScaledTile):
        return _operators.where(condition, x, y)
    x, y = (tile._zeroed() if isinstance(v, int | float) and v == 0 else v for v in (x, y))
    _check_alike("where", x, y)
    condition = to_tensor(condition)
    if _shapes.common_shape(condition.shape, tile._row_shape) != tile._row_shape:
        raise CompileError(
            f"where picks whole rows of {tile!r}, so its condition must broadcast to "
            f"{list(tile._row_shape)}, but is {condition.type}"
        )
    factor = x.global_scale
    if factor is not y.global_scale:
        factor = _operators.where(condition, *_global_scales(x, y))
        factor = _shapes.broadcast_to(factor, tile._row_shape) if factor.shape else factor
    values = _operators.where(condition, x.values, y.values)
    return ScaledTile(values, _select_codes(condition, x.scales, y.scales), x.format, factor)


def cat(input: Any, other: Any, can_reorder: bool = False, dim: int = 0) -> Any:
    """Concatenates two tiles of one shape along `dim`.

    Scaled tiles that meet along their blocks must have the same global scale.
    """
    if not isinstance(input, ScaledTile) and not isinstance(other, ScaledTile):
        return _shapes.cat(input, other, dim)
    _check_alike("cat", input, other)
    axis, factor = _shapes.to_axis(dim, len(input.shape)), input.global_scale
    is_same = factor is other.global_scale
    if axis == input._block_axis and not is_same:
        first, second = _global_scales(input, other)
        problem = "tiles that are concatenated along their blocks have different global scales"
        device_assert(first == second, problem)
    elif axis != input._block_axis and not (is_same and (factor is None or not factor.shape)):
        rows = (_shapes.broadcast_to(f, input._row_shape) for f in _global_scales(input, other))
        factor = _shapes.cat(next(rows), next(rows), axis)
    values = _shapes.cat(input.values, other.values, axis)
    return ScaledTile(values, _shapes.cat(input.scales, other.scales, axis), input.format, factor)

"""Block-scaled tiles: making them, and turning them into plain ones."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..errors import CompileError
from . import _types
from ._casts import cast, full
from ._emitter import choose, current
from ._operators import multiply_exactly
from ._program import device_assert
from ._shapes import reshape, spell_out, to_run, trans
from ._tensor import Shape, Structure, emit, tensor, to_tensor
from ._types import float4e2m1, float8e4nv, float8e8m0, float32, require_dtype, uint8


class Format(NamedTuple):
    element: _types.dtype
    scale: _types.dtype
    block: int
    largest: float


FORMATS = {
    "nvfp4": Format(float4e2m1, float8e4nv, 16, 6.0),
    "mxfp4": Format(float4e2m1, float8e8m0, 32, 6.0),
    "mxfp8": Format(float8e4nv, float8e8m0, 32, 448.0),
}


class Factor(NamedTuple):
    """An operand as a dot takes it. The global scale of a scaled tile comes on top."""

    parts: tuple[tensor, ...]
    """Values, and their scales if they have any."""
    unit: tensor | None = None
    """What they must be multiplied by: a scalar, or a tile with one entry per row."""
    fits_fp8: bool = False

    def transpose(self) -> Factor:
        unit = trans(self.unit) if self.unit is not None and self.unit.shape else self.unit
        return self._replace(parts=tuple(map(trans, self.parts)), unit=unit)


@dataclass(frozen=True, eq=False, repr=False)
class ScaledTile(Structure):
    """A tile of narrow `values` with one of `scales` per block, in a `format`.

    `global_scale` is None, a scalar, or a tile with one entry per row.
    """

    values: tensor
    scales: tensor
    format: str
    global_scale: tensor | None = None
    # The argument that it was loaded from.
    _argument: str = field(default="", compare=False)
    # The values and the options that it was quantised from. `replace` forgets them, as it must.
    _source: tuple[tensor, dict[str, Any]] | None = field(default=None, init=False, compare=False)
    # A form that is cheaper to multiply. `replace` forgets this too.
    _factor: Factor | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        if self._argument and self.global_scale is not None:
            current().globally_scaled[self.scales._handle] = self

    def __repr__(self) -> str:
        return f"an {self.format} tile of shape {list(self.shape)}"

    @property
    def shape(self) -> Shape:
        """The shape of the values."""
        return self.values.shape

    @property
    def T(self) -> ScaledTile:
        """The tile with the last two axes of its values and scales swapped."""
        factor = self.global_scale
        if factor is not None and factor.shape:
            factor = trans(factor)
        return replace(
            self, values=trans(self.values), scales=trans(self.scales), global_scale=factor
        )._with_factor(self._factor and self._factor.transpose())

    @property
    def _block_axis(self) -> int:
        pairs = zip(self.shape, self.scales.shape, strict=True)
        return [whole != blocks for whole, blocks in pairs].index(True)

    @property
    def _row_shape(self) -> Shape:
        """That of a global scale for each row."""
        return tuple(1 if axis == self._block_axis else n for axis, n in enumerate(self.shape))

    def __getitem__(self, index: Any) -> ScaledTile:
        """A part of the tile, with whole blocks."""
        indices, axis = spell_out(index, len(self.shape)), self._block_axis
        place = [at for at, each in enumerate(indices) if each is not None][axis]
        run, block = to_run(indices[place], self.shape[axis]), FORMATS[self.format].block
        if len(run) % block:
            raise CompileError(f"a slice of {self!r} must have whole blocks of {block}")

        def take(tile: tensor, along: slice) -> Any:
            return tile[(*indices[:place], along, *indices[place + 1 :])]

        factor = self.global_scale
        return replace(
            self,
            values=take(self.values, indices[place]),
            scales=take(self.scales, slice(run.start // block, run.stop // block)),
            global_scale=take(factor, slice(None))
            if factor is not None and factor.shape
            else factor,
        )

    def _zeroed(self) -> ScaledTile:
        values = full(self.shape, 0.0, self.values.dtype)
        return replace(self, values=values, scales=full(self.scales.shape, 1.0, self.scales.dtype))

    def _with_factor(self, factor: Factor | None) -> ScaledTile:
        object.__setattr__(self, "_factor", factor)
        return self

    def dequantize(self, dtype: _types.dtype = float32) -> tensor:
        """The real values: multiplied in float32 and rounded once to `dtype`."""
        is_half, gain = dtype in (_types.float16, _types.bfloat16), _find_gain(self)
        if is_half and gain:
            attributes = {"gain": f"{gain} : si32"}
            return emit(
                "tile.apply_scale", [self.values, self.scales], dtype, self.shape, attributes
            )
        is_direct = self.global_scale is None and is_half
        product = dtype if is_direct else float32
        result = emit("tile.apply_scale", [self.values, self.scales], product, self.shape)
        if self.global_scale is not None:
            result = multiply_exactly(result, self.global_scale)
        return cast(result, require_dtype(dtype))


def _find_gain(tile: ScaledTile) -> int:
    """The exponent of a constant global scale that NVFP4's own scales can take on, or else 0."""
    known = None if tile.global_scale is None else tile.global_scale._known
    if tile.format != "nvfp4" or known is None:
        return 0
    return next((gain for gain in range(-15, 0) if known == 2.0**gain), 0)


def require_no_global_scale(tile: ScaledTile, problem: str) -> None:
    """A global scale may be dropped only if it is 1."""
    if (factor := tile.global_scale) is None or factor._known == 1:
        return
    if factor._known is not None:
        raise CompileError(problem)
    device_assert(factor == 1.0, problem)


def check_bare_scales(scales: Any, user: str) -> None:
    """A kernel that takes a loaded tile apart must also look at its global scale."""
    tile = current().globally_scaled.get(scales._handle) if isinstance(scales, tensor) else None
    if tile is not None and not current().foresight.holds(("reads scale", tile._argument)):
        require_no_global_scale(
            tile,
            f"{user} is given the scales of `{tile._argument}`, whose global scale the kernel "
            "never reads; apply the tile's global_scale too, or use the tile whole",
        )


def to_global_scale(value: Any, shape: Shape) -> tensor | None:
    if value is None:
        return None
    factor, rows = cast(value, float32), shape[:-1]
    if not factor.shape:
        return factor
    if factor.shape not in (rows, (*rows, 1)):
        raise CompileError(
            f"the global scale of a {list(shape)} tile is a scalar or has one entry per row, "
            f"not the shape {list(factor.shape)}"
        )
    return reshape(factor, *rows, 1)


def scale_shape(shape: Shape, format: str) -> Shape:
    block = FORMATS[format].block
    if not shape or shape[-1] % block:
        raise CompileError(
            f"the last axis of an {format} tile holds blocks of {block}, "
            f"but the shape is {list(shape)}"
        )
    return (*shape[:-1], shape[-1] // block)


def is_bytes(value: tensor) -> bool:
    return value.dtype in (uint8, _types.int8)


def _to_codes(value: Any, element: _types.dtype) -> tensor:
    """Bytes are taken as the codes of `element`; floats are rounded to it."""
    value = to_tensor(value)
    if not is_bytes(value):
        if not value.dtype.is_floating():
            raise CompileError(f"expected floats or the bytes of {element}, not {value.type}")
        return cast(value, element)
    if element == float4e2m1:
        return emit("tile.unpack", [value], element)
    return cast(value, element, bitcast=True)


def scaled(values: tensor, scales: tensor, format: str, global_scale: Any = None) -> ScaledTile:
    """Pairs `values` with the `scales` of their blocks, which lie along the last axis.

    Bytes are taken as codes, two to a byte for FP4. Floats are rounded to the format's types.
    """
    layout = choose("format", format, FORMATS)
    if global_scale is None:
        check_bare_scales(scales, "tl.scaled")
    values, scales = _to_codes(values, layout.element), _to_codes(scales, layout.scale)
    expected = scale_shape(values.shape, format)
    if scales.shape != expected:
        raise CompileError(
            f"{format} values of shape {list(values.shape)} need scales of shape "
            f"{list(expected)}, not {list(scales.shape)}"
        )
    return ScaledTile(values, scales, format, to_global_scale(global_scale, values.shape))

"""`ScaledTensor`: values, their block scales and a global scale, as one argument."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from .. import _arrays
from .._arguments import Format, ScaledStorage
from .._arrays import HOST, Array, Layout
from .._native import cost
from .._runtime import backend
from .._tracing import traceable
from ..errors import ArgumentError
from . import host_arrays, indexing, kernels, layouts, packed
from .formats import find_format, scales_shape

_REAL_DTYPES = ("float16", "bfloat16", "float32", "float64")


class ScaledTensor(ScaledStorage):
    """A block-scaled tensor over existing memory; nothing is copied.

    An element's value is its code's value, times the scale of its block, times
    the global scale. Blocks lie along the last axis, K.

    Args:
        data: Bytes, `[..., rows, K/2]` for FP4 (the even element in the low
            nibble) or `[..., rows, K]` for FP8.
        scales: Bytes, one for each block, arranged as `scale_layout` says.
        format: "nvfp4", "mxfp4" or "mxfp8".
        scale_layout: "natural", which is `[..., rows, K/block]`, or "blocked".
            For MXFP8 also "row", which is `[..., rows, 1]`.
            The arrays of a packed tensor come with its `scale_layout`.
        global_scale: A float, or a float32 array that broadcasts to `[..., rows, 1]`.
    """

    _on_new_global_scale: Callable[[Any], None] | None = None
    """Tells whoever keeps this memory under a global scale of their own."""

    def __init__(
        self,
        data: Array,
        scales: Array,
        format: str,
        *,
        scale_layout: str = "natural",
        global_scale: float | Array | None = None,
    ) -> None:
        self._format = find_format(format)
        self._data, self._scales = data, scales

        data_layout = _arrays.describe(data, "data")
        self._device = data_layout.device
        self._shape = _logical_shape(data_layout, self._format)
        if packed.is_packed(scale_layout):
            self._scale_layout, self._shape = packed.read_name(
                scale_layout, self._format, data_layout, self._shape
            )
        else:
            self._scale_layout = layouts.check_new_layout(scale_layout, self._format)
        # Kept whole, since a trace may make symbols of the extents in a packed layout's name.
        self._layout_name = scale_layout
        self._scale_strides = self._check_scales(_arrays.describe(scales, "scales"))
        self._set_global_scale(global_scale)

    def __repr__(self) -> str:
        return (
            f"ScaledTensor(shape={self.shape}, format={self.format!r}, "
            f"scale_layout={self.scale_layout!r}, device={self._device!r})"
        )

    def __getstate__(self) -> dict[str, Any]:
        """The packed form may change between releases, so no file holds it."""
        if self._is_packed:
            return {**self._unpack().__getstate__(), "_was_packed": True}
        return {name: value for name, value in vars(self).items() if name != "_on_new_global_scale"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy of an array may have other strides, or be on another device."""
        format, scales, layout = state["_format"], state["_scales"], state["_scale_layout"]
        if layout == "blocked":
            scales = layouts.restore_order(scales, scales_shape(state["_shape"], format, "data"))
        vars(self).update(state)
        ScaledTensor.__init__(
            self,
            state["_data"],
            scales,
            format.name,
            scale_layout=layout,
            global_scale=state["_global_scale"],
        )
        if vars(self).pop("_was_packed", False):
            vars(self).update(vars(self._pack()))

    @property
    def shape(self) -> tuple[int, ...]:
        """`[..., rows, K]`, in elements."""
        return self._shape

    @property
    def data(self) -> Array:
        return self._data

    @property
    def scales(self) -> Array:
        return self._scales

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def scale_layout(self) -> str:
        return self._layout_name

    @property
    def global_scale(self) -> float | Array | None:
        return self._global_scale

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def device(self) -> Any:
        """That of the arrays: a `torch.device` for PyTorch's, and otherwise a name."""
        return self._data.device if _arrays.is_torch(self._data) else self._device

    @property
    def nbytes(self) -> int:
        """Of the values, the scales with their padding, and a global scale that is an array."""
        size = sum(math.prod(each.shape) for each in (self._data, self._scales))
        return size + 4 * math.prod(getattr(self._global_scale, "shape", (0,)))

    def __len__(self) -> int:
        return self._shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> ScaledTensor:
        """Indexes the elements as an array would. K can be sliced only between blocks."""
        parsed = indexing.parse(index, self._shape, self._format)
        scale = self._global_scale
        if scale is not None and not isinstance(scale, float):
            if math.prod(scale.shape) == 1:
                scale = scale.reshape(())
            else:
                each_row = indexing.spread(scale, (*self._shape[:-1], 1), self._data)
                scale = indexing.shrink(each_row[(*parsed.outer, slice(None))])

        is_whole = parsed.keeps_matrices(self._shape[-1])
        source = (
            self if is_whole or self._scale_layout == "row" else self.with_scale_layout("natural")
        )
        data, scales = source._bytes()
        if source._scale_layout == "natural":
            scales = scales[parsed.along_k(self._format.block)]
        elif source._scale_layout == "row":
            scales = scales[(*parsed.outer, slice(None))]
        elif source._scale_layout == "blocked":
            scales = layouts.as_blocked(scales, self._natural_shape)[parsed.outer[:-1]]
            if not _arrays.describe(scales, "scales").is_contiguous():
                scales = _arrays.copy(scales)
        else:
            scales = scales[parsed.outer[:-1]]
        data = data[parsed.outer[:-1] if is_whole else parsed.along_k(self._format.packing)]
        if data.ndim < 2:
            raise ArgumentError(
                "a ScaledTensor has axes [..., rows, K], so one row needs a slice such as [i:i+1]"
            )
        part = source._with_global_scale(None)._with_bytes(data, scales, source._layout_name)
        return part._with_global_scale(scale)._laid_out_like(self)

    def to(self, device: Any, non_blocking: bool = False) -> ScaledTensor:
        """This tensor on a device of PyTorch. NumPy's arrays become tensors."""
        if _arrays.find_dtype_name(device):
            raise ArgumentError(f"to takes a device; for values in {device}, use dequantize")
        scale = self._global_scale
        arrays = [self._data, self._scales, *([] if isinstance(scale, float | None) else [scale])]
        device = device.device if _arrays.is_torch(device) else device
        moved = [_arrays.to_torch(each).to(device, non_blocking=non_blocking) for each in arrays]
        if all(new is old for new, old in zip(moved, arrays, strict=True)):
            return self
        data, scales, scale, *_ = (*moved, scale)
        layout = self._layout_name
        return ScaledTensor(data, scales, self.format, scale_layout=layout, global_scale=scale)

    def cpu(self) -> ScaledTensor:
        return self if self._device == HOST else self.to("cpu")

    def cuda(self, device: Any = None) -> ScaledTensor:
        return self.to("cuda" if device is None else device)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> ScaledTensor:
        return _stand_in_for(function, args, kwargs or {})

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        return _stand_in_for(function, args, kwargs)

    def dequantize(self, dtype: Any = "float32") -> Array:
        """The real values, computed in float32 on the tensor's device."""
        return dequantize(self, dtype)

    def with_scale_layout(self, name: str) -> ScaledTensor:
        """This tensor with "natural" or "blocked" scales. Values are shared unless packed."""
        if name == self._layout_name:
            return self
        layouts.check_layout_name(name)
        if self._is_packed:
            return self._unpack().with_scale_layout(name)
        if self._scale_layout == "row":
            data, scales = self._bytes()
            repeated = _arrays.empty(self._natural_shape, "uint8", like=scales)
            _arrays.assign(repeated, scales)
            return self._with_bytes(data, repeated, "natural").with_scale_layout(name)
        scales = _arrays.view_as(self._scales, "uint8")
        if name == "blocked":
            scales = layouts.block(scales)
        else:
            scales = layouts.unblock(scales, self._natural_shape)
        scales = _arrays.view_as(scales, _arrays.describe(self._scales, "scales").dtype)
        return ScaledTensor(
            self._data, scales, self.format, scale_layout=name, global_scale=self._global_scale
        )

    def six_axis_scales(self) -> Array:
        """The blocked scales, viewed as `[32, 4, rows/128, 4, K/block/4, batches]`."""
        natural = self._natural_shape
        blocked = layouts.as_blocked(self.with_scale_layout("blocked").scales, natural)
        return layouts.as_six_axis(blocked, natural)

    @property
    def _is_packed(self) -> bool:
        return packed.is_packed(self._scale_layout)

    def _with_bytes(self, data: Array, scales: Array, layout: str) -> ScaledTensor:
        """A tensor of other bytes, which get the dtypes of this one's."""
        data = _arrays.view_as(data, _arrays.describe(self._data, "data").dtype)
        scales = _arrays.view_as(scales, _arrays.describe(self._scales, "scales").dtype)
        return ScaledTensor(
            data, scales, self.format, scale_layout=layout, global_scale=self._global_scale
        )

    def _laid_out_like(self, other: ScaledTensor) -> ScaledTensor:
        if other._is_packed:
            return self if self._is_packed else self._pack()
        return self.with_scale_layout("blocked") if other._scale_layout == "blocked" else self

    def _bytes(self) -> tuple[Array, Array]:
        return _arrays.view_as(self._data, "uint8"), _arrays.view_as(self._scales, "uint8")

    def _pack(self) -> ScaledTensor:
        natural = self.with_scale_layout("natural")
        return self._with_bytes(*packed.pack(*natural._bytes(), self._format))

    def _unpack(self) -> ScaledTensor:
        parts = packed.unpack(*self._bytes(), self._format, self._scale_layout, self._shape)
        return self._with_bytes(*parts, "natural")

    @property
    def _natural_shape(self) -> tuple[int, ...]:
        return scales_shape(self._shape, self._format, "data")

    def _set_global_scale(self, scale: float | Array | None) -> None:
        checked = check_global_scale(scale, self._shape, self._device)
        self._global_scale, self._global_strides = checked

    def _replace_global_scale(self, scale: float | Array | None) -> None:
        """For when the memory has been quantised anew."""
        self._set_global_scale(scale)
        if self._on_new_global_scale is not None:
            self._on_new_global_scale(self._global_scale)

    def _with_global_scale(self, scale: float | Array | None) -> ScaledTensor:
        """The same memory, which is not checked again."""
        result = object.__new__(ScaledTensor)
        vars(result).update(vars(self))
        result._set_global_scale(scale)
        return result

    def _check_scales(self, scales: Layout) -> tuple[int, ...]:
        natural = self._natural_shape
        _check_dtype("scales", scales, self._format.scale_dtype, self._format)
        check_device("scales", scales, self._device)
        if self._is_packed:
            return packed.scale_strides(scales, self._scale_layout, self._format, self._shape)
        if self._scale_layout == "blocked":
            return layouts.blocked_strides(scales, natural)
        if self._scale_layout == "row":
            if scales.shape != (wanted := (*natural[:-1], 1)):
                raise ArgumentError(f"scales must have shape {wanted}, but have {scales.shape}")
        elif scales.shape != natural:
            blocked = [
                *layouts.contiguous_blocked_shapes(natural),
                layouts.six_axis_layout(natural)[0],
            ]
            hint = "; if they are blocked, pass scale_layout='blocked'"
            raise ArgumentError(
                f"scales must have shape {natural}, for {self._shape[-2]} rows of "
                f"K = {self._shape[-1]} {self.format} values in blocks of {self._format.block}, "
                f"but have {scales.shape}{hint if scales.shape in blocked else ''}"
            )
        return scales.strides


@traceable
def dequantize(tensor: ScaledTensor, dtype: Any = None, *, out: Array | None = None) -> Array:
    """The real values of `tensor`: multiplied in float32, then rounded to `dtype`.

    The default `dtype` is that of `out`, or else float32.
    """
    if not isinstance(tensor, ScaledTensor):
        raise ArgumentError(f"tensor must be a ScaledTensor, not {brief(tensor)}")
    dtype = None if dtype is None else check_real("dtype", _arrays.dtype_name(dtype))
    if out is None:
        out = _arrays.empty(tensor.shape, dtype or "float32", like=tensor.data)
    layout = _arrays.describe(out, "out")
    check_real("out", layout.dtype)
    check_device("out", layout, tensor._device)
    if (layout.shape, layout.dtype) != (tensor.shape, dtype or layout.dtype):
        raise ArgumentError(
            f"out must be {dtype or layout.dtype} of shape {tensor.shape}, "
            f"not {layout.dtype} of shape {layout.shape}"
        )

    if layout.device == HOST and not backend.is_rehearsing():
        host_arrays.dequantize(tensor.with_scale_layout("natural"), out)
    else:
        kernels.dequantize(tensor, out)
    return out


def pack(w: ScaledTensor, *, target: str | None = None) -> ScaledTensor:
    """`w` in the layout that is fastest to multiply by. Its values are exactly the same.

    Call it once, when weights are loaded: it waits for the device, and may copy them.
    `with_scale_layout("natural")` gives the original bytes back.

    Args:
        target: The GPU to pack for. By default that of the arrays, or the simulated one.
    """
    if not isinstance(w, ScaledTensor):
        raise ArgumentError(f"w must be a ScaledTensor, not {brief(w)}")
    if target is None:
        target = backend.for_device(w._device, compile_only=True).target
    if not isinstance(target, str) or target not in cost.TARGETS:
        raise ArgumentError(f"target must be one of {', '.join(cost.TARGETS)}, not {target!r}")
    if cost.TARGETS[target].has_block_scales or w._format.packing == 1:
        return w.with_scale_layout("blocked")
    return w if w._is_packed else w._pack()


def cat(tensors: Sequence[ScaledTensor], dim: int = 0, *, axis: int | None = None) -> ScaledTensor:
    """Joins tensors of one format along an axis, in the layout of the first. No value changes.

    Where their global scales differ, the result has one for each matrix or for each row.
    """
    tensors = list(tensors) if isinstance(tensors, (list, tuple)) else []
    if not tensors or not all(isinstance(each, ScaledTensor) for each in tensors):
        raise ArgumentError("cat takes a list of ScaledTensors, which is not empty")
    first = tensors[0]
    dim = indexing.normalize_axis(dim if axis is None else axis, first.ndim)

    def describe(each: ScaledTensor) -> tuple[object, ...]:
        others = each.ndim, each.shape[:dim], each.shape[dim + 1 :]
        return each.format, each._device, _arrays.is_torch(each.data), others

    for each in tensors:
        if describe(each) != describe(first):
            raise ArgumentError(
                f"tensors must agree in format, device, kind of array and every axis but {dim}; "
                f"{first!r} and {each!r} do not"
            )
    keeps_rows = dim < first.ndim - 1 and all(each._scale_layout == "row" for each in tensors)
    layout = "row" if keeps_rows else "natural"
    parts = zip(*(each.with_scale_layout(layout)._bytes() for each in tensors), strict=True)
    data, scales = (_arrays.concatenate(each, dim) for each in parts)
    joined = first._with_global_scale(None)._with_bytes(data, scales, layout)
    return joined._with_global_scale(_join_global_scales(tensors, dim))._laid_out_like(first)


def _join_global_scales(tensors: list[ScaledTensor], dim: int) -> float | Array | None:
    scales, first = [each.global_scale for each in tensors], tensors[0]
    if all(isinstance(each, float | None) for each in scales) and len(set(scales)) == 1:
        return first.global_scale
    is_by_row = dim == first.ndim - 2 or any(
        each._global_strides and each._global_strides[-1] for each in tensors
    )
    spread = [
        indexing.spread(scale, (*each.shape[:-1], 1), each.data)[..., : None if is_by_row else 1, :]
        for each, scale in zip(tensors, scales, strict=True)
    ]
    if dim < first.ndim - 1:
        return _arrays.concatenate(spread, dim)
    if not all((each == spread[0]).all() for each in spread):
        raise ArgumentError("tensors that are joined along K must have the same global scales")
    return _arrays.copy(spread[0])


def _stand_in_for(function: Any, args: Any, kwargs: Any) -> ScaledTensor:
    """Of PyTorch's and NumPy's functions, only those that join arrays keep their meaning."""
    name = getattr(function, "__name__", function)
    if name in ("cat", "concat", "concatenate"):
        return cat(*args, **kwargs)
    raise TypeError(f"{name} cannot take a ScaledTensor; use its dequantize(), or qt.ops")


def check_writable(name: str, tensor: object) -> None:
    if isinstance(tensor, ScaledTensor) and tensor._is_packed:
        raise ArgumentError(
            f"{name} must not be packed; write to natural or blocked scales, and pack the result"
        )


def brief(value: object) -> str:
    return repr(value) if isinstance(value, ScaledTensor) else f"a {type(value).__name__}"


def check_real(name: str, dtype: str) -> str:
    if dtype not in _REAL_DTYPES:
        raise ArgumentError(f"{name} must be one of {', '.join(_REAL_DTYPES)}, not {dtype}")
    return dtype


def _check_dtype(name: str, layout: Layout, narrow: str, format: Format) -> None:
    if layout.dtype not in ("uint8", narrow):
        raise ArgumentError(
            f"{name} of {format.name} must be uint8 or {narrow}, not {layout.dtype}"
        )


def check_device(name: str, layout: Layout, device: str) -> None:
    if layout.device != device:
        raise ArgumentError(f"{name} must be on {device} with the values, not on {layout.device}")


def _logical_shape(data: Layout, format: Format) -> tuple[int, ...]:
    packed = format.packing > 1
    _check_dtype("data", data, format.value_dtype + ("_x2" if packed else ""), format)
    if len(data.shape) < 2:
        raise ArgumentError(f"data must have axes [..., rows, K], but its shape is {data.shape}")
    if packed and not data.has_strides((*data.strides[:-1], 1)):
        raise ArgumentError(
            f"data must be packed along K, its last axis, with stride 1, but its strides are "
            f"{data.strides}; FP4 packed along M or N is not supported"
        )
    return (*data.shape[:-1], data.shape[-1] * format.packing)


def check_global_scale(
    scale: float | Array | None, shape: tuple[int, ...], device: str
) -> tuple[float | Array | None, tuple[int, ...]]:
    """The scale as it is stored and, for an array, its strides over `shape` without K."""
    if scale is None:
        return None, ()
    if isinstance(scale, numbers.Real):
        return float(scale), ()

    layout = _arrays.describe(scale, "global_scale")
    if layout.dtype != "float32":
        raise ArgumentError(f"global_scale must be a float or float32 array, not {layout.dtype}")
    check_device("global_scale", layout, device)
    wanted = (*shape[:-1], 1)
    missing = len(wanted) - len(layout.shape)
    extents = (1,) * missing + layout.shape
    if missing < 0 or any(
        have != want and have != 1 for have, want in zip(extents, wanted, strict=True)
    ):
        raise ArgumentError(
            f"global_scale must broadcast to {wanted}, but has shape {layout.shape}"
        )
    axes = zip(extents, (0,) * missing + layout.strides, strict=True)
    return scale, tuple(0 if extent == 1 else stride for extent, stride in axes)[:-1]


def empty_scaled(
    shape: Sequence[int],
    format: str,
    *,
    like: Array | ScaledTensor,
    scale_layout: str = "blocked",
    global_scale: float | Array | None = None,
) -> ScaledTensor:
    """An uninitialised tensor of logical shape `shape`, of the kind and device of `like`."""
    if isinstance(like, ScaledTensor):
        like = like.data
    shape = _arrays.untraced(shape)
    if not all(map(_arrays.is_extent, shape)):
        raise ArgumentError(f"shape must hold natural numbers, not {shape}")
    spec = find_format(format)
    natural = scales_shape(shape, spec, "shape")
    stored = layouts.new_shape(natural, scale_layout, layouts.must_be_flat(natural))
    data = _arrays.empty_aligned_bytes((*shape[:-1], shape[-1] // spec.packing), like)
    scales = _arrays.empty(stored, "uint8", like)
    return ScaledTensor(data, scales, format, scale_layout=scale_layout, global_scale=global_scale)

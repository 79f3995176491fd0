"""Arguments that have only what a launch needs of a tensor: `data_ptr()` and `dtype`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._arrays import contiguous_strides
from ..errors import ArgumentError


class MockTensor:
    """Stands for an aligned tensor in `warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype, self.shape = dtype, [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(arg: Any) -> Any:
        is_dtype = (type(arg).__module__, type(arg).__name__) == ("torch", "dtype")
        return MockTensor(arg) if is_dtype else arg

    @staticmethod
    def data_ptr() -> int:
        return 0

    def stride(self) -> tuple[int, ...]:
        return contiguous_strides(self.shape)


class TensorWrapper:
    """The memory of `base`, which a kernel reads as `dtype`."""

    _SHARED = ("data", "data_ptr", "device", "element_size", "shape", "stride")
    _REWRAPPED = ("clone", "cpu", "new_empty", "to")

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base, self.dtype = base, dtype

    def __repr__(self) -> str:
        return f"TensorWrapper({self.base!r}, {self.dtype})"

    def __getattr__(self, name: str) -> Any:
        if name in self._SHARED:
            return getattr(self.base, name)
        if name in self._REWRAPPED:
            return lambda *args: TensorWrapper(getattr(self.base, name)(*args), self.dtype)
        raise AttributeError(f"a TensorWrapper has no attribute {name!r}")

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)


def reinterpret(tensor: Any, dtype: Any) -> Any:
    base = tensor.base if isinstance(tensor, TensorWrapper) else tensor
    if not hasattr(base, "data_ptr"):
        raise ArgumentError(f"reinterpret takes a tensor, not a {type(tensor).__name__}")
    return base if base is not tensor and dtype == base.dtype else TensorWrapper(base, dtype)

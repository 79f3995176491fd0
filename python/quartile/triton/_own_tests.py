"""The helpers that tests of Triton, and of libraries, import from its private modules."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .. import language as tl
from .._runtime import backend
from ..language import target_info
from . import _knobs
from ._driver import driver
from ._spelling import canonicalize_dtype
from ._wrappers import TensorWrapper, reinterpret

_SIGNED = [f"int{bits}" for bits in (8, 16, 32, 64)]
_UNSIGNED = [f"u{name}" for name in _SIGNED]
_FLOATS = ["float16", "float32", "float64"]
_NUMBERS = [*_SIGNED, *_UNSIGNED, *_FLOATS]

_DTYPES = {
    "int_dtypes": _SIGNED,
    "uint_dtypes": _UNSIGNED,
    "integral_dtypes": _SIGNED + _UNSIGNED,
    "float_dtypes": _FLOATS,
    "float_dtypes_with_bfloat16": [*_FLOATS, "bfloat16"],
    "dtypes": _NUMBERS,
    "dtypes_with_bfloat16": [*_NUMBERS, "bfloat16"],
    "torch_float8_dtypes": ["float8_e4m3fn", "float8_e5m2"],
    "torch_dtypes": ["bool", *_SIGNED, "uint8", *_FLOATS, "bfloat16"],
    "tma_dtypes": sorted(name for name in (*_NUMBERS, "bfloat16") if not name.endswith("64")),
}

_ARCHITECTURES = {
    "is_cuda": range(1000),
    "is_ampere_or_newer": range(80, 1000),
    "is_hopper": range(90, 100),
    "is_hopper_or_newer": range(90, 1000),
    "is_blackwell": range(100, 120),
    "is_blackwell_ultra": range(103, 104),
    "is_rubin": range(107, 108),
    "is_sm12x": range(120, 130),
    "supports_tma": range(90, 1000),
    "supports_ws": range(90, 1000),
    "supports_clc": range(100, 1000),
}

_NEVER = ["is_compile_warmup", "is_hip", "is_interpreter", "is_xpu"]


def _is_among(architectures: range, *_: object, **__: object) -> bool:
    """Tests go on to ask PyTorch about the GPU, so a simulated one does not count."""
    target = driver.active.get_current_target()
    return target.backend == "cuda" and target.arch in architectures


def _torch() -> Any:
    return importlib.import_module("torch")


def _skip(reason: str) -> None:
    importlib.import_module("pytest").skip(reason)


def numpy_random(
    shape: Any, dtype_str: str, rs: Any = None, low: int | None = None, high: int | None = None
) -> Any:
    """Integers are never zero. bfloat16 comes as float32, and FP8 as the bytes of small values."""
    rs = rs or np.random.RandomState(17)
    if "float8" in dtype_str:
        return rs.randint(20, 40, shape, np.int8)
    if dtype_str in _SIGNED + _UNSIGNED:
        limits = np.iinfo(dtype_str)
        low = limits.min if low is None else max(low, limits.min)
        high = limits.max if high is None else min(high, limits.max)
        integers = rs.randint(low, high, shape, limits.dtype)
        return np.where(integers, integers, np.ones_like(integers))
    normal = rs.normal(size=shape)
    if dtype_str == "bfloat16":
        return (normal.astype(np.float32).view(np.uint32) >> 16 << 16).view(np.float32)
    return normal > 0 if dtype_str in ("bool", "bool_", "int1") else normal.astype(dtype_str)


def to_triton(x: Any, device: Any, dst_type: str | None = None) -> Any:
    name = x.dtype.name
    tensor = _torch().tensor(x.astype(name[1:]) if name in _UNSIGNED else x, device=device)
    if name in _UNSIGNED:
        return reinterpret(tensor, getattr(tl, name))
    if dst_type and "float8" in dst_type:
        return reinterpret(tensor, getattr(tl, dst_type))
    return tensor.bfloat16() if (name, dst_type) == ("float32", "bfloat16") else tensor


def unwrap_tensor(t: Any) -> Any:
    return t.base if isinstance(t, TensorWrapper) else t


def torch_dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def to_numpy(x: Any) -> Any:
    if isinstance(x, TensorWrapper):
        return to_numpy(x.base).astype(torch_dtype_name(x.dtype))
    return (x.float() if x.dtype == _torch().bfloat16 else x).cpu().numpy()


def str_to_triton_dtype(x: str) -> tl.dtype:
    return tl.str_to_ty(canonicalize_dtype(x))


def random_int(low: int, high: int, *, warmup_value: object = None, **kwargs: Any) -> int:
    return int(_torch().randint(low, high, (), **kwargs))


def random_float(*, warmup_value: object = None, **kwargs: Any) -> float:
    return float(_torch().rand((), **kwargs))


def default_alloc_fn(size: int, align: int, stream: object) -> Any:
    return _torch().empty(size, dtype=_torch().int8, device=driver.active.get_active_torch_device())


def skip_if_unsupported_cluster_size(num_ctas: int) -> None:
    if num_ctas > 1 and not target_info.cuda_capability_geq(9):
        _skip("the GPU has no clusters")


def _fresh_knobs_impl(skipped_attr: Collection[str] | None = None) -> tuple[Any, Any]:
    """One function resets the knobs and returns their module, and the other puts them back."""
    scopes = contextlib.ExitStack()

    def reset() -> Any:
        for name in _knobs.GROUPS.keys() - set(skipped_attr or ()):
            scopes.enter_context(_knobs.GROUPS[name].scope())
            _knobs.GROUPS[name].reset()
        return _knobs

    return reset, scopes.close


def get_arch() -> str:
    return str(driver.active.get_current_target().arch)


def tma_skip_msg(byval_only: bool = False) -> str:
    return "needs a GPU with TMA"


def find_helper(name: str) -> Any:
    """The helpers that cannot be listed: each release adds GPUs of AMD, and a mark needs pytest."""
    if name.startswith("is_hip_"):
        return lambda: False
    if name == "requires_tma":
        lacks_tma = not _is_among(_ARCHITECTURES["supports_tma"])
        return importlib.import_module("pytest").mark.skipif(lacks_tma, reason=tma_skip_msg())
    raise AttributeError(f"Quartile has no triton._internal_testing.{name}")


def list_helpers() -> dict[str, Any]:
    """The contents of `triton._internal_testing`."""
    functions: list[Callable[..., Any]] = [
        *(numpy_random, random_int, random_float, to_triton, to_numpy, unwrap_tensor),
        *(str_to_triton_dtype, torch_dtype_name, default_alloc_fn, _fresh_knobs_impl),
        *(
            skip_if_unsupported_cluster_size,
            driver.active.get_current_target,
            get_arch,
            tma_skip_msg,
        ),
    ]
    return {
        **_DTYPES,
        **{name: functools.partial(_is_among, each) for name, each in _ARCHITECTURES.items()},
        **dict.fromkeys(_NEVER, lambda: False),
        **{function.__name__: function for function in functions},
    }


def run_parser(
    kernel_fn: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
) -> Any:
    """Compiles a kernel, and launches nothing."""
    with backend.simulate("sm_100a"):
        return kernel_fn.warmup(*args, grid=(1,), **(kwargs or {}))


def run_filecheck_test(kernel_fn: Any, *args: Any, **kwargs: Any) -> None:
    run_parser(kernel_fn, *args, **kwargs)
    _skip("the kernel compiles, but there is no IR of Triton's to check")


def filecheck_test(fn: Any) -> Callable[[], None]:
    return lambda: run_filecheck_test(fn)

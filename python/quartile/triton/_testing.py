"""The parts of `triton.testing` that `quartile.testing` lacks."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _arrays
from .._roofline import GPUS, estimate
from .._runtime import backend
from ._driver import driver

_FLOAT32_LANES = 128


def _to_numbers(value: Any) -> Any:
    return np.asarray(_arrays.to_host(value) if _arrays.is_torch(value) else value, np.float64)


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """A tolerance may be a function of the dtype. The defaults are 0.01 and 0."""
    atol, rtol = (each(x.dtype) if callable(each) else each for each in (atol, rtol))
    atol = 1e-2 if atol is None else atol
    np.testing.assert_allclose(_to_numbers(x), _to_numbers(y), rtol or 0, atol, err_msg=err_msg)


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """Numbers that `nvidia-smi` reports for the first GPU."""
    query = [
        "nvidia-smi",
        "-i",
        "0",
        f"--query-gpu={','.join(attrs)}",
        "--format=csv,noheader,nounits",
    ]
    return [int(each) for each in subprocess.check_output(query, text=True).split(",")]


def get_dram_gbps(device: int | None = None) -> float:
    properties = driver.active.utils.get_device_properties(device)
    if "mem_clock_rate" in properties:  # In kHz, with two transfers a cycle.
        return 2e-6 * properties["mem_clock_rate"] * properties["mem_bus_width"] / 8
    place = backend.select(None)
    work = {"dram_bytes": 1e9, "shared_bytes": 0, "busy_sms": place.multiprocessors}
    return 1 / estimate(place.target, flops={}, **work).seconds


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """`clock_rate` is in kHz."""
    place = backend.select(device)
    bits = 8 * _arrays.numpy_dtype(_arrays.dtype_name(dtype)).itemsize
    return 1e-9 * clock_rate * place.multiprocessors * GPUS[place.target].get_flops_per_cycle(bits)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    lanes = _FLOAT32_LANES * 4 // _arrays.numpy_dtype(_arrays.dtype_name(dtype)).itemsize
    return 2e-9 * clock_rate * backend.select(device).multiprocessors * lanes

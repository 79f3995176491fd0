"""`triton.runtime.driver`: what libraries ask about the GPU, or about the simulated one."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .._native import cost, runtime
from .._runtime import backend, timing
from ..language.target_info import GPUTarget, current_target

_REGISTERS = 65536
_WARP_SIZE = 32


def _torch() -> Any:
    return importlib.import_module("torch")


def _is_on_gpu() -> bool:
    return isinstance(backend.select(None), backend.Gpu)


class _Utilities:
    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        place = backend.select(device if _is_on_gpu() else None)
        properties = {
            "max_shared_mem": cost.TARGETS[place.target].shared_bytes,
            "max_num_regs": _REGISTERS,
            "multiprocessor_count": place.multiprocessors,
            "warpSize": _WARP_SIZE,
        }
        if isinstance(place, backend.Gpu) and "torch" in sys.modules:
            gpu = _torch().cuda.get_device_properties(place.key)
            names = {
                "sm_clock_rate": "clock_rate",
                "mem_clock_rate": "memory_clock_rate",
                "mem_bus_width": "memory_bus_width",
            }
            properties |= {
                key: getattr(gpu, name) for key, name in names.items() if hasattr(gpu, name)
            }
        return properties


class CudaDriver:
    """It holds no state: a launch finds its own device and stream."""

    utils = _Utilities()

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        """Libraries take `backend` for a device of PyTorch, so without one it is "cpu"."""
        target, torch = current_target(), sys.modules.get("torch")
        if _is_on_gpu() or torch is None or torch.cuda.is_available():
            return target
        return GPUTarget("cpu", target.arch, target.warp_size)

    def get_current_device(self) -> int:
        return runtime.current_gpu() if _is_on_gpu() else 0

    def set_current_device(self, device: int) -> None:
        if _is_on_gpu():
            _torch().cuda.set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return backend.select(device if _is_on_gpu() else None).current_stream()

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        if not _is_on_gpu():
            return divmod(current_target().arch, 10)
        gpu = runtime.query_cuda()[1][backend.select(device).key]
        return gpu.major, gpu.minor

    def get_active_torch_device(self) -> Any:
        return _torch().device(f"cuda:{runtime.current_gpu()}" if _is_on_gpu() else "cpu")

    def get_device_interface(self) -> Any:
        return _torch().cuda if _is_on_gpu() else _torch().cpu

    def get_benchmarker(self) -> Callable[..., Any]:
        return timing.do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        torch, device = _torch(), self.get_active_torch_device()
        return torch.empty(timing.FLUSH_BYTES, dtype=torch.uint8, device=device)

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()


class DriverConfig:
    def __init__(self) -> None:
        self.active = self.default = CudaDriver()

    def set_active(self, driver: CudaDriver) -> None:
        self.active = driver

    def reset_active(self) -> None:
        self.active = self.default


driver = DriverConfig()
backends = {"nvidia": SimpleNamespace(driver=CudaDriver)}

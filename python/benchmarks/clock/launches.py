"""Running a problem without a GPU: to compile its kernels, or to simulate them."""

import contextlib
import hashlib
import math
import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from triton.backends.nvidia.driver import CudaLauncher

import quartile as qt
from harness.precompile import triton_without_gpu

TARGET = "sm_90a"


def _digest(ptx: str) -> str:
    """Of the instructions alone, so that it does not depend on where the source lies."""
    lines = re.findall(r"^\s*([@a-z].*;)", ptx, re.MULTILINE)
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:8]


def _simulate_triton(compiled: Any, grid: Any, arguments: Any) -> None:
    kinds, metadata = compiled.src.signature.values(), compiled.metadata
    given = [value for value, kind in zip(arguments, kinds, strict=False) if kind != "constexpr"]
    given = [each.view(torch.uint8) if torch.is_tensor(each) else each for each in given]
    scratch = torch.empty(math.prod(grid) * metadata.global_scratch_size + 128, dtype=torch.uint8)
    qt.sim.launch(
        compiled.asm["ptx"],
        grid,
        32 * metadata.num_warps,
        [*given, scratch[-scratch.data_ptr() % 128 :], None],
        shared_bytes=metadata.shared,
        waive=["shared-race", "poison", "proxy-fence"],
    )


@contextlib.contextmanager
def on_host(simulates: bool) -> Iterator[list[dict[str, Any]]]:
    """Gives a list, which gains the facts of each kernel that is launched."""
    kernels: list[dict[str, Any]] = []

    def after_triton(compiled: Any, grid: Any, arguments: Any) -> None:
        kernels.append({"ptx": _digest(compiled.asm["ptx"])})
        if simulates:
            _simulate_triton(compiled, grid, arguments)
        else:
            # Triton compiles C for each signature, and links it with a driver that may be absent.
            with contextlib.suppress(Exception):
                CudaLauncher(compiled.src, compiled.metadata)

    def bind(kernel: qt.JITFunction, grid: Any) -> Any:
        def launch(*args: Any, **options: Any) -> None:
            compiled = kernel._call(grid, not simulates, *args, **options)
            kernels.append({"ptx": _digest(compiled.asm["ptx"])})
            if not simulates:
                compiled.assemble()

        return launch

    with (
        qt.simulate(TARGET),
        mock.patch.object(qt.JITFunction, "__getitem__", bind),
        triton_without_gpu(TARGET, after_triton),
    ):
        yield kernels

"""Builds the kernels of `cuda.cu` with nvcc, and launches them on PyTorch's stream."""

import ctypes
import functools
import shutil
import subprocess
from pathlib import Path

import torch

from problems.candidates import Setting

SOURCE = Path(__file__).with_suffix(".cu")


class CudaError(Exception):
    pass


def build(setting: Setting, kind: str = "cubin") -> Path:
    path = setting.scratch / f"cuda_peers.{kind}"
    if not path.exists():
        nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
        if nvcc is None:
            raise CudaError("the CUDA peers need nvcc")
        architecture = f"-arch={setting.target.removesuffix('a')}"
        command = [nvcc, SOURCE, "-O3", "-std=c++17", architecture, f"-{kind}", "-o", path]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise CudaError(f"nvcc failed: {done.stdout}{done.stderr}")
    return path


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise CudaError(f"{function} returned {status}")


@functools.cache
def _module(setting: Setting) -> ctypes.c_void_p:
    module = ctypes.c_void_p()
    _call("cuModuleLoad", ctypes.byref(module), bytes(build(setting)))
    return module


@functools.cache
def _function(setting: Setting, name: str) -> ctypes.c_void_p:
    function = ctypes.c_void_p()
    _call("cuModuleGetFunction", ctypes.byref(function), _module(setting), name.encode())
    return function


def launch(
    setting: Setting, name: str, grid: tuple[int, int], threads: int, *arguments: torch.Tensor | int
) -> None:
    values = [
        ctypes.c_int(each) if isinstance(each, int) else ctypes.c_void_p(each.data_ptr())
        for each in arguments
    ]
    addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    shape = (*grid, 1, threads, 1, 1)
    _call("cuLaunchKernel", _function(setting, name), *shape, 0, stream, addresses, None)

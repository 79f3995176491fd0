"""Kernels in CUDA C++, and the host code that launches them."""

from ._file import CudaFile, load_cuda

__all__ = ["CudaFile", "load_cuda"]

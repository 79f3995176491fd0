"""Vector add, softmax and RMS norm in float16: one source and the same settings for both."""

import importlib.util
import sys
from unittest import mock

import row_kernels
import torch
from harness import Candidate, Problem, measure

import quartile as qt
import quartile.language

SHAPES = [(4096, 1024), (4096, 4096), (2048, 12288)]
WARPS = [{"num_warps": warps} for warps in (4, 8, 16)]


def import_with_quartile(module):
    spec = importlib.util.spec_from_file_location(f"quartile_{module.__name__}", module.__file__)
    again = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, {"triton": qt, "triton.language": quartile.language}):
        spec.loader.exec_module(again)
    return again


def compare(compilers, name, inputs, expected, grid, size, block, configs):
    out = torch.empty_like(inputs[0])
    problem = Problem(f"{name} {'x'.join(map(str, out.shape))}", out, expected, flops=0)
    for compiler, kernels in compilers.items():
        kernel = getattr(kernels, name)

        def launch(*arrays, kernel=kernel, **config):
            kernel[(grid,)](*arrays, out, size, block, **config)

        yield measure(problem, Candidate(compiler, launch, inputs, configs))


def run():
    compilers = {"Quartile": import_with_quartile(row_kernels), "Triton": row_kernels}
    for rows, columns in SHAPES:
        x, y = torch.randn(2, rows, columns, device="cuda").half()
        wide, size = x.double(), x.numel()
        yield from compare(compilers, "add", [x, y], wide + y, size // 1024, size, 1024, WARPS[:1])

        by_row = (rows, columns, qt.next_power_of_2(columns), WARPS)
        yield from compare(compilers, "softmax", [x], wide.softmax(1), *by_row)
        normed = wide * (wide.square().mean(1, keepdim=True) + 1e-6).rsqrt() * y[0]
        yield from compare(compilers, "rms_norm", [x, y[0]], normed, *by_row)

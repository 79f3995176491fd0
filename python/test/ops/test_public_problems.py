"""The four public NVFP4 problems, on every one of their test shapes."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import reference
from devices import TARGETS

torch = pytest.importorskip("torch")

GEMV = [
    (128, 256, 1),
    (512, 512, 2),
    (128, 1536, 1),
    (128, 3072, 1),
    (256, 7168, 1),
    (2432, 4608, 2),
    (384, 7168, 2),
    (512, 4096, 2),
    (512, 1536, 2),
]
GEMM = [
    (128, 256, 256),
    (128, 1536, 7168),
    (128, 3072, 1536),
    (256, 7168, 256),
    (256, 7168, 2048),
    (2304, 4608, 7168),
    (384, 7168, 2304),
    (512, 512, 7168),
    (512, 4096, 512),
    (512, 1536, 7168),
]
DUAL = [
    (256, 512, 256),
    (1536, 512, 7168),
    (3072, 1024, 1536),
    (7168, 1024, 256),
    (7168, 2304, 2048),
    (4608, 384, 7168),
    (7168, 384, 2304),
    (512, 768, 7168),
    (4096, 768, 512),
]
GROUPED = [
    ((96, 128), (128, 256), (256, 512)),
    ((256, 72), (512, 384), (256, 256)),
    ((80, 128, 256), (384, 256, 128), (256, 512, 256)),
    ((64, 72, 96), (128, 384, 512), (512, 512, 256)),
    ((40, 56, 384, 512), (512, 384, 256, 128), (256, 256, 256, 256)),
]


def on_every_device(shapes, quick=1):
    """All shapes on a GPU. In the simulator, those after the first `quick` are slow."""
    cases = [pytest.param("gpu", shape, marks=pytest.mark.gpu) for shape in shapes]
    for index, shape in enumerate(shapes):
        marks = [pytest.mark.slow] if index >= quick else []
        cases += [pytest.param(target, shape, marks=marks) for target in TARGETS]
    return pytest.mark.parametrize(("device", "shape"), cases, indirect=["device"], ids=str)


def solve(problem, data):
    path = Path(__file__).parents[2] / "examples" / f"problem_{problem}.py"
    return runpy.run_path(str(path))["custom_kernel"](data)


def place_of(device):
    return "cuda" if device.name == "gpu" else "cpu"


def operand(device, rng, rows, depth, batches=1, scale_codes=(0x30, 0x38, 0x40)):
    """Values, natural scales and six-axis scales as the problems pass them, and the real values.

    Scales are powers of two, so that float32 sums are exact and no tolerance hides a fault.
    """
    data = rng.integers(0, 256, (batches, rows, depth // 2), np.uint8)
    scales = rng.choice(np.array(scale_codes, np.uint8), (batches, rows, depth // 16))
    data, atoms, scales, e2m1, e4m3 = (
        torch.from_numpy(array).to(place_of(device))
        for array in (data, reference.blocked(scales), scales, reference.E2M1, reference.E4M3)
    )
    codes = torch.stack([data & 15, data >> 4], -1).reshape(batches, rows, -1, 16)
    real = e2m1.float()[codes.int()] * e4m3.float()[scales.int()][..., None]
    return (
        data.view(torch.float4_e2m1fn_x2).permute(1, 2, 0),
        scales.view(torch.float8_e4m3fn).permute(1, 2, 0),
        atoms.view(torch.float8_e4m3fn).permute(3, 4, 1, 5, 2, 0),
        real.flatten(2).double(),
    )


def output(device, rows, columns, batches=1):
    c = torch.full((batches, rows, columns), np.nan, dtype=torch.float16, device=place_of(device))
    return c.permute(1, 2, 0)


def check(found, c, expected):
    assert found is c
    torch.testing.assert_close(c.permute(2, 0, 1).double(), expected, rtol=1e-3, atol=1e-3)


@on_every_device(GEMV, quick=2)
def test_gemv(device, rng, shape):
    M, K, L = shape
    a, sfa, sfa_six, x = operand(device, rng, M, K, L)
    b, sfb, sfb_six, y = operand(device, rng, 128, K, L)
    c = output(device, M, 1, L)
    check(solve("gemv", (a, b, sfa, sfb, sfa_six, sfb_six, c)), c, x @ y[:, :1].mT)


@on_every_device(GEMM)
def test_gemm(device, rng, shape):
    M, N, K = shape
    a, sfa, sfa_six, x = operand(device, rng, M, K)
    b, sfb, sfb_six, y = operand(device, rng, N, K)
    c = output(device, M, N)
    check(solve("gemm", (a, b, sfa, sfb, sfa_six, sfb_six, c)), c, x @ y.mT)


@on_every_device(DUAL)
def test_dual_gemm(device, rng, shape):
    M, N, K = shape
    small = (0x10, 0x18, 0x20)  # The gated product stays finite in float16.
    values, natural, six_axis, (x, y1, y2) = zip(
        *(operand(device, rng, rows, K, scale_codes=small) for rows in (M, N, N)), strict=True
    )
    c = output(device, M, N)
    expected = torch.nn.functional.silu(x @ y1.mT) * (x @ y2.mT)
    check(solve("dual_gemm", (*values, *natural, *six_axis, c)), c, expected)


@on_every_device(GROUPED)
def test_grouped_gemm(device, rng, shape):
    tensors, natural, six_axis, sizes, expected = [], [], [], [], []
    for M, N, K in zip(*shape, strict=True):
        a, sfa, sfa_six, x = operand(device, rng, M, K)
        b, sfb, sfb_six, y = operand(device, rng, N, K)
        tensors.append((a, b, output(device, M, N)))
        natural.append((sfa.cpu(), sfb.cpu()))
        six_axis.append((sfa_six, sfb_six))
        sizes.append((M, N, K, 1))
        expected.append(x @ y.mT)
    results = solve("grouped_gemm", (tensors, natural, six_axis, sizes))
    for found, (_, _, c), wanted in zip(results, tensors, expected, strict=True):
        check(found, c, wanted)

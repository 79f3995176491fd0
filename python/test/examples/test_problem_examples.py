"""Each public problem's `custom_kernel` is one launch on the caller's own memory."""

import importlib

import pytest

import quartile as qt

torch = pytest.importorskip("torch")
dispatch = pytest.importorskip("torch.utils._python_dispatch")

M, N, K, L = 128, 128, 256, 2


class OnlyViews(dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function.is_view, f"{function} allocates, copies or synchronises"
        return function(*args, **(kwargs or {}))


def ones(rows):
    """Values, natural scales and six-axis scales, with the batch axis last."""
    data = torch.full((L, rows, K // 2), 0x22, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    natural, atoms = (
        torch.full(shape, 0.25).to(torch.float8_e4m3fn)
        for shape in [(L, rows, K // 16), (L, rows // 128, K // 64, 32, 4, 4)]
    )
    return data.permute(1, 2, 0), natural.permute(1, 2, 0), atoms.permute(3, 4, 1, 5, 2, 0)


@pytest.mark.parametrize("problem", ["gemv", "gemm", "dual_gemm", "grouped_gemm"])
def test_one_launch_and_no_copy(target, monkeypatch, problem):
    factors = [ones(M), ones(N), ones(N)][: 3 if problem == "dual_gemm" else 2]
    values, natural, six_axis = zip(*factors, strict=True)
    c = torch.zeros(L, M, 1 if problem == "gemv" else N, dtype=torch.float16).permute(1, 2, 0)
    if problem == "grouped_gemm":
        outputs = [c, torch.zeros_like(c)]
        data = [(*values, each) for each in outputs], [natural] * 2, [six_axis] * 2, None
    else:
        outputs, data = [c], (*values, *natural, *six_axis, c)

    launches, launcher = [], qt.JITFunction.__getitem__

    def counted(kernel, grid):
        launches.append(kernel)
        return launcher(kernel, grid)

    monkeypatch.setattr(qt.JITFunction, "__getitem__", counted)
    with OnlyViews():
        importlib.import_module(f"problem_{problem}").custom_kernel(data)
    assert len(launches) == 1
    product = K / 16
    assert all((each == product ** (len(factors) - 1)).all() for each in outputs)

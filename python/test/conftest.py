"""Fixtures for every test: a private cache, and the places where kernels run."""

import os

import numpy as np
import pytest

import quartile as qt
from quartile import _arrays
from quartile._runtime import backend

TARGETS = tuple(os.environ.get("QUARTILE_TEST_TARGETS", "sm_100a sm_90a").split())
"""Those of the tests that suit any target. `make test-slow` runs the library's on all."""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not backend.has_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QUARTILE_CACHE_DIR", os.fspath(tmp_path_factory.mktemp("cache")))
        patch.delenv("QUARTILE_SIMULATE", raising=False)
        patch.setenv("QUARTILE_SIM_STRICT", "1")
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=TARGETS)
def target(request):
    """Runs the test once in the simulator for each target."""
    with qt.simulate(request.param):
        yield request.param


class Device:
    """Moves NumPy arrays, and scaled tensors of them, to where kernels run and back."""

    def __init__(self, name):
        self.name = name
        self.target = backend.Gpu(0).target if name == "gpu" else name

    def put(self, value):
        if self.name != "gpu" or value is None or isinstance(value, float):
            return value
        if isinstance(value, qt.ScaledTensor):
            return qt.ScaledTensor(
                self.put(value.data),
                self.put(value.scales),
                value.format,
                scale_layout=value.scale_layout,
                global_scale=self.put(value.global_scale),
            )
        import torch

        bits = torch.from_numpy(value.view(f"u{value.itemsize}"))
        moved = torch.empty_strided(bits.shape, bits.stride(), dtype=bits.dtype, device="cuda")
        return moved.copy_(bits).view(getattr(torch, value.dtype.name))

    def get(self, array):
        return _arrays.to_host(array)


@pytest.fixture(params=[*TARGETS, pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs the test in the simulator for each target, and on the GPU."""
    if request.param == "gpu":
        yield Device("gpu")
    else:
        with qt.simulate(request.param):
            yield Device(request.param)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    """A device of PyTorch, for tests that do not depend on the target."""
    pytest.importorskip("torch").manual_seed(0)
    if request.param == "cuda":
        yield "cuda"
    else:
        with qt.simulate("sm_100a"):
            yield "cpu"

"""Fixtures for every test: a private cache, and the places where kernels run."""

import os
import sys

import numpy as np
import pytest
from devices import TARGETS, Device

import quartile as qt
from quartile._runtime import backend


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not backend.has_gpu():
        pytest.skip("needs a GPU")
    # PyTorch starts each process with another seed.
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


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

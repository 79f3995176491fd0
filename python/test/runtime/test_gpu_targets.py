"""Which target each GPU gets, and what its driver is then handed."""

import contextlib
import io
import re
from types import SimpleNamespace

import idle_driver
import numpy as np
import pytest
from idle_driver import Driver, GpuArray
from test_driver import MIB, make_assembler

import quartile as qt
from quartile._cli import main
from quartile._runtime import gpu_targets, ptxas


@pytest.fixture(autouse=True)
def no_choice(monkeypatch):
    monkeypatch.delenv("QUARTILE_TARGET", raising=False)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return idle_driver.build(tmp_path_factory.mktemp("driver"))


def gpu(capability, shared_kib):
    major, minor = divmod(capability, 10)
    return SimpleNamespace(name="GPU", major=major, minor=minor, shared_bytes=shared_kib << 10)


@pytest.mark.parametrize(
    ("capability", "shared_kib", "target", "architecture"),
    [
        (80, 163, "sm_80", "sm_80"),
        (86, 99, "sm_86", "sm_86"),
        (87, 163, "sm_86", "sm_87"),
        (88, 99, "sm_86", "sm_88"),
        (89, 99, "sm_89", "sm_89"),
        (90, 227, "sm_90a", "sm_90a"),
        (100, 227, "sm_100a", "sm_100a"),
        (103, 227, "sm_103a", "sm_103a"),
        (107, 227, "sm_100f", "sm_100f"),
        (107, 163, "sm_89", "sm_107"),
        (110, 227, "sm_89", "sm_110"),
        (120, 99, "sm_120a", "sm_120a"),
        (121, 99, "sm_121a", "sm_121a"),
        (122, 99, "sm_120f", "sm_120f"),
        (130, 99, "sm_89", "sm_130"),
    ],
)
def test_a_gpu_gets_the_nearest_target(capability, shared_kib, target, architecture):
    assert gpu_targets.choose(gpu(capability, shared_kib)) == target
    assert gpu_targets.find_architecture(gpu(capability, shared_kib), target) == architecture


@pytest.mark.parametrize(
    ("capability", "shared_kib", "cause"),
    [
        (75, 64, r"capability 7\.5\) is not supported: sm_80 needs compute capability 8\.0 or"),
        (130, 64, "not supported: sm_89 needs 99 KiB of shared memory, not 64"),
    ],
)
def test_a_gpu_without_a_target_is_told_why(capability, shared_kib, cause):
    with pytest.raises(qt.LaunchError, match=cause):
        gpu_targets.choose(gpu(capability, shared_kib))


@pytest.mark.parametrize(
    ("capability", "shared_kib", "target", "fault"),
    [
        (90, 227, "sm_100a", "exactly compute capability 10.0.* run sm_90a, sm_89, sm_86, sm_80"),
        (103, 227, "sm_100a", "exactly compute capability 10.0.* run sm_103a, sm_100f, sm_89"),
        (121, 99, "sm_120a", "exactly compute capability 12.0"),
        (120, 99, "sm_100f", "compute capability 10.0 or a later 10.x"),
        (86, 99, "sm_89", "compute capability 8.9 or later"),
        (89, 99, "sm_80", "163 KiB of shared memory, not 99"),
        (90, 227, "hopper", "not a target"),
    ],
)
def test_a_chosen_target_must_run_on_the_gpu(monkeypatch, capability, shared_kib, target, fault):
    monkeypatch.setenv("QUARTILE_TARGET", target)
    with pytest.raises(qt.LaunchError, match=f"QUARTILE_TARGET is '{target}', which .*{fault}"):
        gpu_targets.choose(gpu(capability, shared_kib))


def multiply(settings, assemblers=None):
    """Both GEMMs would take clusters, tensor maps and an early start where there are such."""
    if assemblers is not None:
        ptxas._candidates = lambda: iter(assemblers)
    driver = Driver(**settings)
    for rows, columns, depth in ((16, 256, 4096), (4096, 4096, 128)):
        shapes = (rows, depth), (columns, depth), (rows, columns)
        a, b, c = (
            GpuArray((1 + 64 * index) * MIB, np.zeros(shape, np.float16))
            for index, shape in enumerate(shapes)
        )
        qt.ops.gemm(a, b, out=c)
    with contextlib.redirect_stdout(io.StringIO()) as report:
        assert main(["doctor"]) == 0
    assert len(driver.launches) == 2
    return driver.images, report.getvalue()


@pytest.mark.parametrize(
    ("capability", "shared_kib", "chosen", "loaded", "diagnosis"),
    [
        (80, 163, "", "^\x7fELF", "Idle GPU, sm_80"),
        (89, 99, "", "^\x7fELF", "Idle GPU, sm_89"),
        (121, 99, "", "^\x7fELF", "Idle GPU, sm_121a"),
        (122, 99, "", "^\x7fELF", "Idle GPU, sm_120f"),
        (103, 227, "sm_100f", "^\x7fELF", "without it the GPU gets sm_103a"),
        (87, 163, "", r"\.target sm_86\b", "sm_87 has no target of its own"),
        (110, 227, "", r"\.target sm_89\b", "the driver assembles the PTX of sm_89"),
        (90, 227, "sm_80", r"\.target sm_80\b", "without it the GPU gets sm_90a"),
    ],
)
def test_a_gpu_is_asked_only_for_what_it_has(
    environment, capability, shared_kib, chosen, loaded, diagnosis
):
    settings = {"major": capability // 10, "minor": capability % 10, "sharedKiB": shared_kib}
    images, report = idle_driver.call(environment | {"QUARTILE_TARGET": chosen}, multiply, settings)
    assert images and all(re.search(loaded, image) for image in images)
    assert diagnosis in report


def test_ptxas_assembles_for_the_gpu_what_its_driver_cannot_read(environment, tmp_path):
    settings = {"version": 12060, "major": 8, "minor": 7, "sharedKiB": 163}
    assemblers = [make_assembler(tmp_path / "ptxas", "12.9")]
    images, _ = idle_driver.call(
        environment | {"QUARTILE_PTXAS": ""}, multiply, settings, assemblers
    )
    assert images and all("--gpu-name=sm_87" in image for image in images)

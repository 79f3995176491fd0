"""What the CUDA driver is handed: tensor maps, streams, and code that it can load."""

import contextlib
import io
import json
import re

import idle_driver
import numpy as np
import pytest
from idle_driver import Driver, GpuArray

import quartile as qt
import quartile.language as tl
from quartile._cli import main
from quartile._frontend import TARGETS
from quartile._runtime import ptxas

MIB = 2**20


@qt.jit
def sum_rows(a, c):
    x = a.load((0, 0, 0), (128, 64))
    c.store((0, 0), tl.dot(x, tl.full((64, 64), 1, tl.float16)))


@qt.jit
def add(x, y, out):
    tl.store(out, tl.load(x) + tl.load(y))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return idle_driver.build(tmp_path_factory.mktemp("driver"))


def scalars(*addresses, streams=(None,) * 3):
    pairs = zip(addresses, streams, strict=True)
    return [GpuArray(address, np.zeros(1, np.float32), stream) for address, stream in pairs]


SPANS = [
    # The shape and strides of a float16 array, and whether it spans less than 128 KiB.
    ((2, 8, 1024), (8 * 3072, 3072, 1), True),
    ((4096, 64, 64), (0, 64, 1), True),
    ((2, 2, 64), (64, 2**16 - 136, 1), True),
    ((2, 2, 64), (64, 2**16 - 128, 1), False),
    ((2, 1024, 64), (2**16, 64, 1), False),
    ((2**30 + 1, 2, 64), (2**33, 64, 1), False),
]


def encode_maps(major):
    a, c = (GpuArray(MIB, np.zeros((2, 64, 64), np.float16)) for _ in range(2))
    c.address = 16

    def read(parameters):
        return idle_driver.cleared_bits(parameters[len(manifest["arguments"])])

    driver, views = Driver(read=read, major=major), (qt.view(a), qt.view(c))
    for shape, strides, _ in SPANS:
        host = np.zeros(1, np.float16)
        a._host = np.lib.stride_tricks.as_strided(host, shape, [2 * each for each in strides])
        c._host = np.zeros((64, 64), np.float16)
        manifest = json.loads(sum_rows.warmup(*views, grid=(1,), async_stores=False).manifest)
        assert len(manifest["tensor_maps"]) == 1
        for _ in range(2):  # The second launch reuses the map.
            sum_rows[(1,)](*views, async_stores=False)
    return driver.launches


@pytest.mark.parametrize("major", [9, 10])
def test_small_tensor_maps_get_nvidias_remedy(environment, major):
    expected = [[64 + 21] if is_small else [] for *_, is_small in SPANS for _ in range(2)]
    assert idle_driver.call(environment, encode_maps, major) == expected


def launch_on_streams():
    driver, asked = Driver(), []
    for streams in ((0x700, 0x800, None), (None, 0x800, 0x900)):
        arrays = scalars(MIB, 2 * MIB, 3 * MIB, streams=streams)
        add[(1,)](*arrays)
        asked.append([array.asked for array in arrays])
    return driver.streams, asked


def test_every_array_is_asked_for_the_stream_of_the_launch(environment):
    streams, asked = idle_driver.call(environment, launch_on_streams)
    assert streams == [0x700, 0]
    assert asked == [[[0x700]] * 3, [[1]] * 3]  # DLPack calls the default stream 1.


def launch_around_a_simulation():
    driver, arrays = Driver(), scalars(MIB, 2 * MIB, 3 * MIB)
    add[(1,)](*arrays)
    with qt.simulate("sm_100a"):
        with pytest.raises(qt.LaunchError, match=r"inside qt\.simulate"):
            add[(1,)](*arrays)
        simulated = add.warmup(*arrays)
    real = add[(1,)](*arrays)
    return simulated.target, real.target, len(driver.launches)


def test_a_simulation_hides_the_gpu_only_while_it_lasts(environment):
    assert idle_driver.call(environment, launch_around_a_simulation) == ["sm_100a", "sm_90a", 2]


def find_aliasing(allocation_bytes):
    driver = Driver(allocationBytes=allocation_bytes)
    outs = (3 * MIB, MIB + 4096)
    variants = [add[(1,)](*scalars(MIB, 2 * MIB, out)) for out in outs]
    assert len(driver.launches) == len(outs)
    return ["may_alias" in variant.asm["tile"] for variant in variants]


def test_a_foreign_pointer_reaches_the_drivers_allocation(environment):
    assert idle_driver.call(environment, find_aliasing, MIB) == [False, True]
    assert idle_driver.call(environment, find_aliasing, 0) == [True, True]


def make_assembler(path, release):
    """Its cubins hold only its release and its arguments."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo "release {release}, a mock" && exit\n'
        f'cat > /dev/null\nprintf "\\177ELF {release} %s" "$*"\n'
    )
    path.chmod(0o755)
    return str(path)


def load_and_diagnose(version, major, assemblers):
    if assemblers is not None:
        ptxas._candidates = lambda: iter(assemblers)
    driver = Driver(version=version, major=major)
    try:
        add[(1,)](*scalars(MIB, 2 * MIB, 3 * MIB))
    except qt.CompileError as error:
        driver.images.append(str(error))
    with contextlib.redirect_stdout(io.StringIO()) as report:
        status = main(["doctor"])
    return *driver.images, status, report.getvalue()


@pytest.mark.parametrize(
    ("version", "major", "releases", "loaded", "diagnosis"),
    [
        (13000, 9, ["12.8", "13.1", "12.9"], "ELF 13.1", "release 13.1"),
        (12080, 10, ["13.0", "12.8", "12.9"], "ELF 12.9", "release 12.9"),
        (12040, 9, ["13.0", "12.8"], "ELF 12.8", "release 12.8"),
        (12080, 9, ["13.0", "12.6"], r"\.version 8\.6", "the driver assembles the PTX"),
        (12090, 10, [], r"\.version 8\.8", "the driver assembles the PTX"),
        (12080, 10, ["13.0", "12.8"], "too new.*too old.*update the driver", "-> update the"),
        (12060, 9, ["13.0"], "CUDA 12.6.*pip install", "PROBLEM: the driver is for CUDA 12.6"),
    ],
)
def test_a_driver_gets_code_that_it_can_load(
    environment, tmp_path, monkeypatch, version, major, releases, loaded, diagnosis
):
    monkeypatch.delenv("QUARTILE_PTXAS", raising=False)
    assemblers = [make_assembler(tmp_path / release, release) for release in releases]
    image, status, report = idle_driver.call(
        environment, load_and_diagnose, version, major, assemblers
    )
    assert re.search(loaded, image)
    assert diagnosis in report
    assert status == ("PROBLEM" in report) == ("update the driver" in image)


def test_a_chosen_assembler_that_is_too_new_is_passed_over(environment, tmp_path):
    chosen = {"QUARTILE_PTXAS": make_assembler(tmp_path / "ptxas", "13.0")}
    image, *_ = idle_driver.call(environment | chosen, load_and_diagnose, 12080, 9, None)
    assert ".entry add" in image


@pytest.mark.parametrize("target", TARGETS)
def test_tritons_assemblers_serve_a_driver_for_cuda_12(monkeypatch, target):
    pytest.importorskip("triton")
    monkeypatch.delenv("QUARTILE_PTXAS", raising=False)
    with qt.simulate(target):
        a, c = np.zeros((2, 64, 64), np.float16), np.zeros((64, 64), np.float16)
        compiled = sum_rows.warmup(qt.view(a), qt.view(c))
    version = re.search(r"\.version (\S+)", compiled.asm["ptx"])[1]
    assert {"8.6": (12, 7), "8.8": (12, 9)}[version] == ptxas.least_release(target)

    assembler = ptxas.find_for_driver(target, (12, 8))
    assert assembler.release[0] == 12
    assert ptxas.assemble(compiled.asm["ptx"], target, "sum_rows", assembler).registers > 0


def test_what_does_not_fit_in_the_assembler_is_out_of_resources():
    ptx = """.version 8.6
.target sm_90a
.address_size 64
.visible .entry large() {
  .shared .b8 tile[1000000];
  st.volatile.shared.b8 [tile], 0;
  ret;
}
"""
    with pytest.raises(qt.OutOfResources, match=r"(?s)large needs more .* smaller tiles.*too much"):
        ptxas.assemble(ptx, "sm_90a", "large", ptxas.find())

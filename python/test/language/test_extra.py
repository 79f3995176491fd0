"""`tl.extra.cuda` and `tl.target_info`."""

import re

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product, small_integers

import quartile as qt
import quartile.language as tl
from quartile.language import target_info
from quartile.language.extra import cuda


@qt.jit
def read_registers(times, places):
    program = tl.program_id(0)
    tl.store(times + 2 * program, cuda.globaltimer())
    tl.store(places + program, cuda.smid())
    tl.store(times + 2 * program + 1, cuda.globaltimer())


def test_special_registers(device):
    times, places = poisoned((8, 2), np.int64), poisoned(8, np.int32)
    ptx = launch(device, read_registers, (8,), times, places).asm["ptx"]
    assert (ptx.count("%globaltimer"), ptx.count("%smid")) == (2, 1)
    assert (times[:, 0] >= 0).all() and (times[:, 1] >= times[:, 0]).all()
    assert places.min() >= 0 and len(set(places)) > 1


@qt.jit
def count_threads(out):
    THREADS: tl.constexpr = cuda.num_threads()
    tl.store(out + tl.arange(0, THREADS), cuda.num_warps())


def test_the_size_of_a_program(device):
    for asked, warps in ((None, 4), (1, 1), (8, 8)):
        out = poisoned(512, np.int32)
        launch(device, count_threads, (1,), out, num_warps=asked)
        assert out.tolist() == [warps] * (32 * warps) + [-1] * (512 - 32 * warps)


@tl.constexpr_function
def has_tma():
    return target_info.is_cuda() and target_info.cuda_capability_geq(9)


@qt.jit
def describe_target(out):
    tl.static_assert(not target_info.is_hip())
    tl.store(out, target_info.current_target().arch)
    tl.store(out + 1, has_tma())
    tl.store(out + 2, target_info.cuda_capability_geq(8, 9))


def test_one_kernel_sees_each_target():
    rows = {"sm_86": [86, 0, 0], "sm_89": [89, 0, 1], "sm_90a": [90, 1, 1], "sm_120f": [120, 1, 1]}
    for name, expected in rows.items():
        out = poisoned(3, np.int32)
        with qt.simulate(name):
            describe_target[(1,)](out)
            assert target_info.current_target().arch == expected[0]
        assert out.tolist() == expected


def test_the_host_and_the_kernel_see_the_same_target(device):
    out = poisoned(3, np.int32)
    launch(device, describe_target, (1,), out)
    assert out[0] == target_info.current_target().arch == int(re.sub(r"\D", "", device.target))


@qt.jit
def ordered_product(a, b, out, CALLS: tl.constexpr):
    m = tl.program_id(0) * 128
    if CALLS:
        cuda.gdc_wait()
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, a.shape[1], 64):
        acc = tl.dot(a.load((m, k), (128, 64)), b.load((k, 0), (64, 128)), acc)
    if CALLS:
        cuda.gdc_launch_dependents()
    out.store((m, 0), acc)


def multiply(device, rng, calls, **options):
    a, b = small_integers(rng, (256, 256)), small_integers(rng, (256, 128))
    out = poisoned((256, 128))
    compiled = launch(device, ordered_product, (2,), *map(AsView, (a, b, out)), calls, **options)
    np.testing.assert_array_equal(out, product(a, b))
    return compiled


@pytest.mark.parametrize(
    "options",
    [{}, {"dependent_launch": False}, {"persistent": True}, {"split_k": 2}, {"num_ctas": 2}],
    ids=str,
)
def test_the_calls_leave_the_schedule_alone(device, rng, options):
    """The simulator also checks that the load role waits, though the calls are not in it."""
    plain, ordered = (multiply(device, rng, calls, **options) for calls in (False, True))
    assert ordered.manifest == plain.manifest
    assert ordered.asm["ptx"].count("griddepcontrol.launch_dependents") == 1


@qt.jit
def ordered_copy(x, out, RELEASES: tl.constexpr):
    i = tl.arange(0, 128)
    cuda.gdc_wait()
    if RELEASES:
        cuda.gdc_launch_dependents()
    tl.store(out + i, tl.load(x + i))


@pytest.mark.parametrize("releases", [False, True])
@pytest.mark.parametrize("target", ["sm_80", "sm_90a"], indirect=True)
def test_the_next_kernel_starts_only_where_the_program_says(target, rng, releases):
    x, out = rng.normal(size=128).astype(np.float32), poisoned(128)
    ptx = ordered_copy[(1,)](x, out, releases, dependent_launch=True).asm["ptx"]
    np.testing.assert_array_equal(out, x)
    expected = ["wait", *["launch_dependents"] * releases] if target == "sm_90a" else []
    assert list(dict.fromkeys(re.findall(r"griddepcontrol\.(\w+)", ptx))) == expected

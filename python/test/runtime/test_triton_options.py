"""The options, variables and arguments that `qt.jit` shares with Triton."""

import csv

import numpy as np
import pytest
from launching import launch, poisoned

import quartile as qt
import quartile.language as tl
from quartile.errors import StaticAssertionError


@qt.jit
def multiply_add(x, out):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i) * tl.load(x + 64 + i) + tl.load(x + 128 + i))


@qt.jit
def put(out, value):
    tl.store(out, value)


def test_fusion_follows_the_option_and_the_variables(device, rng, monkeypatch):
    x = rng.standard_normal((3, 64)).astype(np.float32)
    apart = x[0] * x[1] + x[2]
    fused = (x[0].astype(np.float64) * x[1] + x[2]).astype(np.float32)
    assert (apart != fused).any()

    def check(expected, **options):
        out = poisoned(64)
        launch(device, multiply_add, (1,), x, out, **options)
        np.testing.assert_array_equal(out, expected)

    check(fused)
    check(apart, enable_fp_fusion=False)
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")
    check(apart)
    check(fused, enable_fp_fusion=True)
    monkeypatch.setenv("TRITON_FORCE_DISABLE_FP_FUSION", "1")
    check(apart, enable_fp_fusion=True)


def test_debug_decides_on_assertions(monkeypatch):
    def positive(out, n):
        tl.device_assert(n > 0, "not positive")
        tl.store(out, n)

    def is_checked(kernel, **options):
        out = poisoned(1, np.int32)
        try:
            kernel[(1,)](out, -3, **options)
        except qt.SimulationError:
            return True
        assert out[0] == -3
        return False

    quiet = qt.jit(debug=False)(positive)
    with qt.simulate("sm_90a"):
        assert is_checked(qt.jit(positive)) and not is_checked(qt.jit(positive), debug=False)
        assert not is_checked(quiet) and is_checked(quiet, debug=True)
        monkeypatch.setenv("TRITON_DEBUG", "1")
        assert is_checked(quiet)


@pytest.mark.parametrize(
    "options",
    [
        {"launch_pdl": True},
        {"launch_cooperative_grid": True},
        {"maxnreg": 64, "sanitize_overflow": False, "extern_libs": {"libdevice": None}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_that_change_no_result(device, options):
    out = poisoned(1, np.int32)
    compiled = launch(device, put, (2,), out, 7, **options)
    assert out[0] == 7
    assert ("griddepcontrol.wait" in compiled.asm["ptx"]) == ("launch_pdl" in options)


@pytest.mark.gpu
def test_a_cooperative_grid_that_cannot_run_at_once_is_refused():
    out = pytest.importorskip("torch").zeros(1, device="cuda")
    with pytest.raises(qt.LaunchError, match=r"(?i)cooperative"):
        put[(2**20,)](out, 1.0, launch_cooperative_grid=True)
    put[(2**20,)](out, 2.0)
    assert out.item() == 2


def test_specialising_on_one_and_on_alignment_are_apart(target):
    def count_variants(**settings):
        kernel, out = qt.jit(**settings)(put.fn), np.zeros(1, np.int32)
        return len({kernel[(1,)](out, n) for n in (1, 3, 16)})

    assert count_variants() == 3
    assert count_variants(do_not_specialize_on_alignment=["value"]) == 2
    assert count_variants(do_not_specialize=[1]) == 1


def test_annotations_give_numbers_their_types(device):
    @qt.jit
    def add(out, a: tl.float16, b: float, c: "i64", d: tl.bfloat16):  # noqa: F821
        tl.static_assert(a.dtype == tl.float16 and b.dtype == tl.float32 and c.dtype == tl.int64)
        tl.store(out, a.to(tl.float32) + b + c + d.to(tl.float32))

    out = poisoned(1)
    launch(device, add, (1,), out, 0.1, 2, 3, -1.003)
    np.testing.assert_allclose(out, float(np.float16(0.1)) + 2 + 3 - 1, rtol=1e-6)


class Pointer:
    def __init__(self, address, dtype):
        self.address, self.dtype = address, dtype

    def data_ptr(self):
        return self.address


def address_of(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


def test_arguments_that_only_have_an_address(device, rng):
    @qt.jit
    def copy(source: tl.pointer_type(tl.float32), out):
        i = tl.arange(0, 64)
        tl.store(out + i, tl.load(source + i))

    x = rng.standard_normal(64).astype(np.float32)
    source, out = device.put(x), device.put(poisoned(64))
    copy[(1,)](address_of(source), Pointer(address_of(out), out.dtype))
    np.testing.assert_array_equal(device.get(out), x)


def test_bad_addresses(target):
    with pytest.raises(qt.LaunchError, match="there is none at 0x10"):
        put[(1,)](Pointer(16, np.int32), 1)
    with pytest.raises(qt.LaunchError, match="-8 is not an address"):
        put[(1,)](Pointer(-8, np.int32), 1)
    with pytest.raises(qt.LaunchError, match="pointers to complex64"):
        put[(1,)](Pointer(16, "complex64"), 1)
    with pytest.raises(qt.SimulationError):
        put[(1,)](Pointer(0, np.int32), 1)


def test_an_empty_tensor_of_the_host_goes_with_any_device(place):
    import torch

    @qt.jit
    def ignore(unused, out):
        tl.store(out, 5)

    out = torch.zeros(1, device=place)
    ignore[(1,)](torch.empty(0), out)
    assert out.item() == 5


def test_cdiv_rounds_up_in_a_kernel(device):
    @qt.jit
    def divide(out, n):
        tl.store(out, qt.cdiv(n, 4))

    out = poisoned(1, np.int32)
    launch(device, divide, (1,), out, 5)
    assert out[0] == 2


@qt.jit
def add_size(out, unused, N: tl.constexpr):
    tl.static_assert(N <= 64, "too large")
    tl.store(out, tl.load(out) + tl.sum(tl.full((N,), 1, tl.int32)))


def tune(sizes, **settings):
    configs = [qt.Config({"N": size}) for size in sizes]
    return qt.autotune(configs, [], cache_results=False, rep=1, warmup=1, **settings)(add_size)


def test_configurations_that_fail_are_skipped(device):
    out = np.ones(1, np.int32)
    with pytest.warns(UserWarning, match="autotune skips .*'N': 11"):
        launch(device, tune((128, 11, 64), restore_value=["out", "unused"]), (1,), out, None)
    assert out[0] == 65
    with pytest.raises(StaticAssertionError, match="too large"):
        launch(device, tune((128, 256)), (1,), out, None)


def test_hooks_surround_each_trial(target):
    calls = []

    def before(named, reset_only=False):
        calls.append(("reset" if reset_only else "before", named["N"]))

    def after(named, exception):
        calls.append((type(exception).__name__, named["N"]))

    def bench(run, quantiles):
        run()
        return -calls[-1][1]

    tune((128, 16, 32), pre_hook=before, post_hook=after, do_bench=bench)[(1,)](
        np.zeros(1, np.int32), None
    )
    ends = [("StaticAssertionError", 128), ("NoneType", 16), ("NoneType", 32)]
    assert calls == [*(step for end in ends for step in (("before", end[1]), end)), ("reset", 32)]


def test_timing_by_a_graph(device):
    out = device.put(np.zeros(1, np.int32))
    low, high = qt.testing.do_bench_cudagraph(lambda: put[(1,)](out, 3), rep=1, quantiles=(0, 1))
    assert 0 < low <= high and device.get(out)[0] == 3


@pytest.mark.filterwarnings("ignore:there is no plot")
def test_perf_report(tmp_path, capsys):
    lines = {"line_arg": "power", "line_vals": [1, 2], "line_names": ["one", "two"]}
    benchmark = qt.testing.Benchmark(["m", "n"], [2, (3, 4)], **lines, plot_name="t", args={"k": 5})

    @qt.testing.perf_report(benchmark)
    def measure(m, n, k, power, offset):
        return (m * n * k) ** power + offset, 0, 0

    measure.run(print_data=True, save_path=tmp_path, offset=1)
    table = [["m", "n", "one", "two"], ["2", "2", "21", "401"], ["3", "4", "61", "3601"]]
    assert [line.split() for line in capsys.readouterr().out.splitlines()[1:]] == table
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == table

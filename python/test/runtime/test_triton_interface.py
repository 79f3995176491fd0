"""The modules that `install()` offers, used without installing them."""

import os

import numpy as np
import pytest
from launching import launch, poisoned

import quartile as qt
import quartile.language as tl
from quartile.triton import _modules

triton = _modules.build()["triton"]


def scale(x, out, factor, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) * factor, i < n)


def grid(named):
    return (triton.cdiv(named["n"], named["BLOCK"]),)


def test_a_kernel_from_a_string(device):
    @triton.jit
    def helper(n):
        return OPERATION  # noqa: F821

    @triton.jit
    def kernel(out, n):
        tl.store(out, helper(n))

    template, out = helper.src, poisoned(1, np.int32)
    assert template.startswith("def helper(n):\n    return")
    for operation, expected in (("n * n", 25), ("n + 1", 6)):
        helper._unsafe_update_src(template.replace("OPERATION", operation))
        launch(device, kernel, (1,), out, 5)
        assert out[0] == expected
    helper._unsafe_update_src(template.replace("OPERATION", "n + missing"))
    with pytest.raises(triton.CompilationError, match=r"n \+ missing.*\n +\^"):
        launch(device, kernel, (1,), out, 5)


def test_a_compiled_kernel_checks_what_it_assumed(device, rng):
    signature = {"x": "*fp32", "out": "*fp32", "factor": "fp64", "n": "i64", "BLOCK": "constexpr"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in (0, 1, 3)}
    source = triton.compiler.ASTSource(triton.jit(scale), signature, {"BLOCK": 512}, aligned)
    compiled = triton.compile(source, options={"num_warps": 2, "waves_per_eu": 1})
    assert compiled.metadata.num_warps == 2 and "f64" in compiled.asm["ttir"]

    x = rng.standard_normal(1024).astype(np.float32)
    for start, n in ((0, 1008), (1, 1001)):
        bits, out = device.put(x.view(np.int32)), device.put(poisoned(1024))
        compiled.run(2, 1, 1, None, *[None] * 5, bits[start:], out, 0.1, n, 512)
        expected = (x[start : start + n].astype(np.float64) * 0.1).astype(np.float32)
        np.testing.assert_array_equal(device.get(out)[:n], expected)
        assert np.isnan(device.get(out)[n:]).all()


def test_compiling_for_another_gpu():
    signature = {"x": "*bf16", "out": "*bf16", "factor": "fp32", "n": "i32"}
    source = triton.compiler.ASTSource(triton.jit(scale), signature, {(4,): 128})
    target = triton.backends.compiler.GPUTarget
    assert ".target sm_100a" in triton.compile(source, target("cuda", 100, 32)).asm["ptx"]
    with pytest.raises(triton.CompilationError, match=r"cannot compile for .*gfx942"):
        triton.compile(source, target("hip", "gfx942", 64))


def test_what_warmup_returns_can_be_launched(device, rng):
    x = rng.standard_normal(64).astype(np.float32)
    mock, out = triton.MockTensor(np.float32), poisoned(64)
    compiled = triton.jit(scale).warmup(mock, mock, 2.0, 64, BLOCK=64, grid=(1,))
    launch(device, compiled, (1, 1, 1), x, out, 3.0, 64)
    np.testing.assert_array_equal(out, 3 * x)


def test_reinterpreting_and_writing_unseen_by_autograd(place):
    import torch

    x, out = torch.randn(64, device=place), torch.zeros(64, dtype=torch.int32, device=place)
    triton.jit(scale)[grid](x, triton.reinterpret(out, tl.float32), 2.0, 64, BLOCK=64)
    assert torch.equal(out.view(torch.float32), 2 * x) and out._version == 0


def test_launches_pass_through_run(target, rng, monkeypatch):
    seen = []

    class Tuner(triton.runtime.Autotuner):
        def run(self, *args, **kwargs):
            self.cache[64, "float32", "float32"] = self.configs[1]
            return super().run(*args, **kwargs)

    def run(self, *args, original=triton.JITFunction.run, **kwargs):
        seen.append((kwargs["BLOCK"], kwargs.get("num_warps")))
        return original(self, *args, **kwargs)

    monkeypatch.setattr(triton.JITFunction, "run", run)
    kernel, configs = triton.jit(scale), [triton.Config({"BLOCK": size}) for size in (64, 32)]
    tuned = triton.heuristics({"factor": lambda named: named["n"] / 2})(
        Tuner(kernel, kernel.arg_names, configs, ["n"], None, None)
    )
    x, out = rng.standard_normal(64).astype(np.float32), poisoned(64)
    kernel[grid](x, out, 1.0, 64, BLOCK=16)
    tuned[grid](x, out, n=64)
    assert seen == [(16, None), (32, 4)]
    np.testing.assert_array_equal(out, 32 * x)


def test_tuning_in_place(device, rng):
    configs = [triton.Config({"BLOCK": size}, maxnreg=128) for size in (32, 64, 128)]
    pruning = {"early_config_prune": lambda configs, named, **kwargs: configs[: named["n"] // 50]}
    tuned = triton.autotune(configs, ["n"], pruning, restore_value=["x"], warmup=1, rep=1)(
        triton.jit(scale)
    )
    x = rng.standard_normal(100).astype(np.float32)
    there = device.put(x.copy())
    tuned[grid](there, there, 2.0, 100)
    np.testing.assert_array_equal(device.get(there), 2 * x)
    assert list(tuned.configs_timings) == configs[:2] and tuned.best_config in configs[:2]
    assert len(tuned.warmup(there, there, 2.0, 100, grid=grid)) == 2


def test_the_driver_describes_where_kernels_run(device):
    driver = triton.runtime.driver.active
    assert f"sm_{driver.get_current_target().arch}" == device.target.rstrip("af")
    properties = driver.utils.get_device_properties(driver.get_current_device())
    assert properties["max_shared_mem"] >= 99 << 10 and properties["multiprocessor_count"] > 16
    assert 200 < triton.testing.get_dram_gbps() < 20_000


def test_knobs_are_variables(monkeypatch):
    monkeypatch.delenv("TRITON_F32_DEFAULT", raising=False)
    with triton.knobs.language.scope():
        triton.knobs.language.fp32_default = "ieee"
        assert os.environ["TRITON_F32_DEFAULT"] == triton.knobs.language.fp32_default == "ieee"
    assert "TRITON_F32_DEFAULT" not in os.environ
    with pytest.warns(UserWarning, match="ignores triton.knobs.runtime.kernel_unload_hook"):
        triton.knobs.runtime.kernel_unload_hook = print


def test_what_is_missing_is_named(target):
    with pytest.raises(qt.CompileError, match="`scale` is written in Gluon"):
        triton.experimental.gluon.jit(scale)[(1,)](None, None, 1.0, 1, 1)
    with pytest.raises(AttributeError, match="as Quartile offers it, has no attribute 'profiler'"):
        _ = triton.profiler
    with pytest.raises(qt.CompileError, match="IR is not supported"):
        triton.compile("kernel.ttgir")


def test_the_helpers_that_tests_import():
    helpers = triton._internal_testing
    with qt.simulate("sm_90a"):
        assert not helpers.is_hip_cdna9() and helpers.requires_tma.name == "skipif"
    script = "import os; os.write(2, os.environb[b'WORD']); 1 / 0"
    result = helpers.run_in_process(exec, (script,), env={"WORD": "hello"})
    assert isinstance(result.exc, ZeroDivisionError) and result.driver_stderr_output == "hello"

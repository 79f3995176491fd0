"""`install()` cannot be undone, so each test has a process of its own."""

import os
import subprocess
import sys

SCRIPT = """
import importlib.util, multiprocessing, sys
import numpy as np
import triton
import triton.language as tl
from triton.language.extra.cuda.libdevice import cbrt
from triton.experimental.gluon.language.nvidia.hopper import tma
from triton.runtime import driver
from triton.runtime.driver import driver as same_driver

copy = tma.async_copy_global_to_shared

@triton.jit
def root(x):
    tl.store(x, cbrt(tl.load(x)))

def work(number):
    x = np.full(1, number, np.float32)
    root[(1,)](x)
    print(x[0], triton.__version__)

if __name__ == "__main__":
    assert driver is same_driver is triton.runtime.driver
    assert importlib.util.find_spec("triton") and not importlib.util.find_spec("triton.profiler")
    assert not any(name.startswith("triton._C") for name in sys.modules)
    child = multiprocessing.get_context("spawn").Process(target=work, args=(27,))
    child.start()
    child.join()
    work(int(sys.argv[1]))
"""

COMPILED = """
import sys
import torch
import torch._inductor.config
import triton
import triton.language as tl
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from quartile.errors import LaunchError

place, launched = sys.argv[1], []
if place == "cpu":
    torch._inductor.config.cpu_backend = "triton"
    triton.backends.backends["cpu"] = triton.backends.backends["nvidia"]
run = triton.compiler.CompiledKernel.run
triton.compiler.CompiledKernel.run = lambda self, *args: (launched.append(self), run(self, *args))

@triton.autotune([triton.Config({"N": 64})], [])
@triton.jit
def double(x, out, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + i, 2 * tl.load(x + i))

def model(x, y):
    doubled = torch.empty_like(y)
    double[lambda named: (y.numel() // named["N"],)](y, doubled)
    return (x * doubled).softmax(-1).tanh()

torch.manual_seed(0)
x, y, g = torch.randn(3, 8, 40, device=place).unbind()
x, y = x.clone().requires_grad_(), y.clone()
result, expected = torch.compile(model, fullgraph=True)(x, y), (2 * x * y).softmax(-1).tanh()
torch.testing.assert_close(result, expected)
torch.testing.assert_close(*(torch.autograd.grad(each, x, g) for each in (result, expected)))
assert len({kernel.name for kernel in launched}) >= 2
try:
    CachingAutotuner.save_gpu_kernel(None, None, None)
except LaunchError as error:
    print(error)
"""


def run(*arguments, simulated=True, **variables):
    environment = os.environ | variables | ({"QUARTILE_SIMULATE": "sm_90a"} if simulated else {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_a_script_and_its_children_get_quartile(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = run("-m", "quartile.triton", tmp_path / "script.py", 8)
    assert done.stdout.split() == ["3.0", "3.9.0", "2.0", "3.9.0"], done.stderr


def test_it_is_too_late_once_triton_is_imported():
    done = run("-c", "import sys, quartile.triton as t; sys.modules['triton'] = sys; t.install()")
    assert "Triton has been imported already" in done.stderr


def test_torch_compile(place, tmp_path):
    (tmp_path / "script.py").write_text(COMPILED)
    command = "-m", "quartile.triton", tmp_path / "script.py", place
    done = run(*command, simulated=place == "cpu", TORCHINDUCTOR_CACHE_DIR=str(tmp_path))
    assert "AOTInductor and cpp_wrapper are not supported" in done.stdout, done.stderr

"""`triton.AsyncCompileMode`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quartile as qt
import quartile.language as tl
from quartile.triton import _modules

triton = _modules.build()["triton"]


def fill(out, VALUE: tl.constexpr):
    tl.static_assert(VALUE >= 0)
    tl.store(out, VALUE + VALUE.to(tl.float32) / 2)


class Pool(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *args):
        self.submitted += 1
        return super().submit(*args)


def test_warm_ups_compile_once_on_other_threads():
    kernel, out, built = triton.jit(fill), np.zeros(1, np.float32), []
    translate = kernel._translate
    kernel._translate = lambda *args: built.append(args) or translate(*args)
    with qt.simulate("sm_90a"), Pool(1) as pool:
        with triton.AsyncCompileMode(pool):
            futures = [kernel.warmup(out, value, grid=(1,)) for value in (2, 4, 2, 2.0)]
            launched = kernel[(1,)](out, 4)
            assert out[0] == 6
        assert futures[1].result() is launched and futures[0].hash == futures[2].hash
        assert kernel.warmup(out, 2, grid=(1,)) is futures[0].result()
        assert pool.submitted == len(built) == 3
        kernel.device_caches[0][0].clear()
        assert not kernel.device_caches[0][0]


def test_errors_come_at_the_end_unless_they_are_ignored():
    kernel = triton.jit(fill)
    with qt.simulate("sm_90a"), Pool(1) as pool:
        with pytest.raises(qt.CompileError, match="assertion"), triton.AsyncCompileMode(pool):
            futures = [kernel.warmup(np.float32, value, grid=(1,)) for value in (-1, 3)]
        assert len(kernel.device_caches[0][0]) == 1 and futures[1].name == "fill"
        with triton.AsyncCompileMode(pool, ignore_errors=True):
            failed = kernel.warmup(np.float32, -1, grid=(1,))
        assert failed.result(ignore_errors=True) is None

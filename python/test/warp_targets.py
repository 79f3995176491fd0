"""The targets whose warps multiply by themselves, and what their machine code must be like."""

import contextlib
import functools
from unittest import mock

import quartile as qt
from quartile._native import cost

WARP_TARGETS = [name for name, target in cost.TARGETS.items() if target.multiplies_by_warps]
DISTINCT = ["sm_80", "sm_89", "sm_120a"]
"""The others have the instructions of one of these, with other capacities."""


def assert_assembles_cleanly(kernel):
    cubin = kernel.assemble()
    assert cubin.spilled_bytes == 0, kernel
    # A call into the driver also makes ptxas drop `setmaxnreg`, with only a remark.
    assert b"__cuda_syscall" not in cubin.image, kernel
    assert "setmaxnreg" not in cubin.report, kernel


@contextlib.contextmanager
def checking_launches(*, only_compiles=False):
    """Each kernel that is launched inside must assemble cleanly."""
    index = qt.JITFunction.__getitem__

    def launch(kernel, grid, *arguments, **options):
        assert_assembles_cleanly(kernel.warmup(*arguments, grid=grid, **options))
        if not only_compiles:
            index(kernel, grid)(*arguments, **options)

    with mock.patch.object(
        qt.JITFunction, "__getitem__", lambda kernel, grid: functools.partial(launch, kernel, grid)
    ):
        yield

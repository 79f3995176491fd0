"""The targets whose warps multiply by themselves, and what their machine code must be like."""

import contextlib
from unittest import mock

from quartile._native import cost
from quartile._runtime.compiled import CompiledKernel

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
def collect_kernels():
    """Gives a list of the kernels that are compiled inside."""
    kernels, create = [], CompiledKernel.__init__

    def record(kernel, *arguments, **options):
        create(kernel, *arguments, **options)
        kernels.append(kernel)

    with mock.patch.object(CompiledKernel, "__init__", record):
        yield kernels

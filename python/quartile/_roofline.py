"""The least time in which a GPU's published rates allow some work to be done.

These are estimates, never measurements. The rates are the compiler's, in lib/Target.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ._native import cost

GPUS = {name: target.rates for name, target in cost.TARGETS.items()}
"""The GPU whose rates stand for each target."""

_ELEMENT_BITS = {"tf32": 32, "f16": 16, "f8": 8, "f4": 4}


class Estimate(NamedTuple):
    seconds: float
    limit: str
    """One of "DRAM", "shared memory" and "tensor cores"."""


def busy_multiprocessors(ctas: int, multiprocessors: int) -> float:
    """How many SMs work on average, when `ctas` equal CTAs run in waves."""
    return ctas / -(-ctas // multiprocessors)


def estimate(
    target: str,
    *,
    dram_bytes: float,
    shared_bytes: float,
    flops: Mapping[str, float],
    busy_sms: float,
    mma_cycles: float = 0,
) -> Estimate:
    """The time that the slowest resource needs for a whole launch, without any fixed cost.

    `shared_bytes` includes what MMAs read. The keys of `flops` are the kinds that the tensor
    cores execute, so FP4 decoded on Hopper counts as "f16". Narrow MMAs take longer than their
    FLOPs say: `mma_cycles`, summed over the SMs.
    """
    gpu = GPUS[target]
    cycles = sum(
        count / gpu.get_flops_per_cycle(_ELEMENT_BITS[kind]) for kind, count in flops.items()
    )
    seconds = cost.find_roofline(gpu, dram_bytes, shared_bytes, max(cycles, mma_cycles), busy_sms)
    return max(map(Estimate, seconds, ("DRAM", "shared memory", "tensor cores")))

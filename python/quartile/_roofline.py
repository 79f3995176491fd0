"""The least time in which a GPU's published rates allow some work to be done.

These are estimates, never measurements. docs/simulator.md gives the source of each rate.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

SHARED_BYTES_PER_CYCLE = 128
"""Of one SM, for reads and writes together."""

GLOBAL_BYTES_PER_CYCLE = 64
"""What one SM can fetch, which is why a few SMs cannot use all of DRAM's bandwidth."""


class Gpu(NamedTuple):
    name: str
    multiprocessors: int
    dram_bytes_per_second: float
    rated_f16_flops: float
    flops_per_cycle: Mapping[str, int]
    """Of one SM's tensor cores, by kind of MMA."""

    @property
    def cycles_per_second(self) -> float:
        """The clock that the rated figure implies."""
        return self.rated_f16_flops / (self.multiprocessors * self.flops_per_cycle["f16"])


_H100 = Gpu("H100", 132, 3.35e12, 0.989e15, {"tf32": 2048, "f16": 4096, "f8": 8192})
_B200 = Gpu("B200", 148, 7.67e12, 2.25e15, {"tf32": 4096, "f16": 8192, "f8": 16384, "f4": 32768})

GPUS = {"sm_90a": _H100, "sm_100a": _B200, "sm_100f": _B200, "sm_103a": _B200}
"""The GPU whose rates stand for each target."""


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
) -> Estimate:
    """The time that the slowest resource needs for a whole launch, without any fixed cost.

    `shared_bytes` includes what TMA writes and what MMAs read. The keys of `flops` are the
    kinds that the tensor cores execute, so FP4 decoded on Hopper counts as "f16".
    """
    gpu = GPUS[target]
    cycles_per_second = busy_sms * gpu.cycles_per_second
    dram_rate = min(gpu.dram_bytes_per_second, GLOBAL_BYTES_PER_CYCLE * cycles_per_second)
    tensor_cycles = sum(count / gpu.flops_per_cycle[kind] for kind, count in flops.items())
    return max(
        Estimate(dram_bytes / dram_rate, "DRAM"),
        Estimate(shared_bytes / SHARED_BYTES_PER_CYCLE / cycles_per_second, "shared memory"),
        Estimate(tensor_cycles / cycles_per_second, "tensor cores"),
    )

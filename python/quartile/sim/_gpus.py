"""The GPUs that the clock knows: one table for each, with the source of each constant.

| Tag | Source |
| --- | --- |
| FIT | Fitted to the "fitted" kernels of python/benchmarks/clock, timed on an H200 |
| SA | SemiAnalysis's microbench-blackwell, on a B200 |
| FG | FlashGPU-Sim's measurements and fitted settings for the B200 and H100 |
| QR | The notes of QuickRunCUDA on a B300, a weak source |
| LAT | The latencies in markdewing/AI_kernels |
| TS | TileSight (arXiv 2607.22432), table 3 |
| GN | gau-nernst's learn-cuda |
| RATED | NVIDIA's rating |

A table takes what it does not name from the one that it is made from. That is an assumption.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

_MIB = 2**20


@dataclass(frozen=True)
class Gpu:
    """Times are in cycles of an SM, unless their names say otherwise."""

    name: str
    architectures: tuple[int, ...]
    """Of the PTX that it is modelled for, such as 90. The first is its own."""
    hertz: float
    """The SMs' clock rate in short bursts of work."""
    mma_hertz: float
    """The same, for a kernel that uses the tensor cores."""
    sms: int

    launch_seconds: float
    """What an empty kernel adds to a graph of others."""
    cta_latency: float
    """From a CTA's exit to the start of the next in its place."""
    cta_interval: float
    """Between the starts of two CTAs on one SM, at least."""
    fetch_cycles: float
    """For each instruction that an SM runs for the first time."""

    branch_latency: float
    uniform_latency: float
    """Of integer work that all lanes share."""
    half_cycles: float
    """For which one instruction of a warp holds its unit: 16-bit arithmetic."""
    double_cycles: float
    packing_cycles: float
    """A conversion to 16 bits."""
    narrowing_cycles: float
    """A conversion to FP8 or FP4."""
    widening_cycles: float
    exponent_cycles: float

    mma_sync_flops: float
    """Of 16-bit `mma.sync`, for each cycle and SM."""
    float_sum_factor: float
    """How much longer it takes with float32 sums and no block scales."""
    mma_issue_cycles: float
    mma_latency: float
    """From the end of a `wgmma` or `tcgen05.mma` until a wait or a commit sees it."""
    mma_queue_depth: int
    """How many of those a warp can have under way before it must wait."""
    tensor_copy_cycles: float
    """The least for which a `tcgen05.cp` holds the pipe of the MMAs."""
    mma_shared_weight: float
    """What a cycle of an MMA's reads of shared memory takes from threads."""
    issue_beside_wgmma: float
    """How much longer other instructions take to issue while a `wgmma` runs."""

    shared_latency: float
    remote_latency: float
    """Of another CTA's shared memory, there and back."""
    remote_bytes_per_cycle: float
    """That an SM's threads move to or from there."""
    barrier_latency: float
    """From the last arrival until the waiting warps go on."""
    wake_latency: float
    """The same, for an mbarrier."""
    poll_latency: float
    """Of a wait on an mbarrier that succeeds at once."""
    proxy_fence_latency: float
    release_latency: float
    """Of a release or a fence for the cluster, once the warp's writes are done."""
    fence_latency: float
    """The same, of a fence for the GPU."""
    tensor_map_latency: float
    """Of each fence for a tensor map that the kernel has written."""
    map_fetch_latency: float
    """From an SM's first use of a tensor map, or its prefetch, until TMA has it."""

    tma_issue_cycles: float
    """For the warp."""
    tma_copy_cycles: float
    """The least for which a copy holds TMA."""
    tma_request_cycles: float
    """For each row of a box, and each further 128 bytes of it."""
    tma_fill_cycles: float
    """The same, for a row outside the tensor."""
    tma_latency: float
    """Beyond that of L2."""

    port_hertz: float | None
    """The rate of the cycles of the next three rates, if L2 keeps it when the SMs slow down."""
    read_bytes_per_cycle: float
    """Between one SM and L2."""
    write_bytes_per_cycle: float
    l2_bytes_per_cycle: float
    l2_bytes: float
    """What stays warm. Where L2 has two halves, each keeps its own copy."""
    l2_merged_cost: float
    """Of a read that another SM makes too, against one that is distinct."""
    l2_latency: float
    dram_bytes_per_second: float
    dram_write_cost: float
    """Of a byte, against one that is read."""
    dram_seconds: float
    """What a miss in L2 adds, when DRAM is idle."""
    dram_spread_seconds: float
    """What each doubling of a request's lines adds to that, since the slowest counts."""
    dram_loaded_seconds: float
    """What a full load adds to that, before any queue."""
    write_buffer_bytes: float
    """How far writes to L2 can run ahead of DRAM."""

    def at(self, hertz: float) -> Gpu:
        """The table for SMs at this clock rate."""
        ratio = (self.port_hertz or hertz) / hertz
        return replace(
            self,
            hertz=hertz,
            read_bytes_per_cycle=self.read_bytes_per_cycle * ratio,
            write_bytes_per_cycle=self.write_bytes_per_cycle * ratio,
            l2_bytes_per_cycle=self.l2_bytes_per_cycle * ratio,
        )


H200 = Gpu(
    name="H200",
    architectures=(90,),
    hertz=1.98e9,  # Measured
    mma_hertz=1.79e9,  # Measured: the median of the fitted kernels, from 1.48 to 1.83
    sms=132,  # Measured
    launch_seconds=1.66e-06,  # FIT
    cta_latency=452,  # FIT
    cta_interval=155,  # FIT
    fetch_cycles=1.52,  # FIT
    branch_latency=10.5,  # FIT
    uniform_latency=3.68,  # FIT
    half_cycles=1.57,  # FIT
    double_cycles=2,  # RATED
    packing_cycles=2,  # RATED
    narrowing_cycles=4,  # QR
    widening_cycles=3.31,  # FIT
    exponent_cycles=8,  # TS
    mma_sync_flops=2700,  # FG: 66% of wgmma
    float_sum_factor=1,
    mma_issue_cycles=6.53,  # FIT
    mma_latency=65,  # FG
    mma_queue_depth=4,  # FIT, by trying each
    tensor_copy_cycles=0,  # It has none
    mma_shared_weight=0.897,  # FIT
    issue_beside_wgmma=2.44,  # FIT
    shared_latency=29,  # FG
    remote_latency=200,  # QR
    remote_bytes_per_cycle=15.9,  # FIT
    barrier_latency=10.6,  # FIT
    wake_latency=9.42,  # FIT
    poll_latency=18.9,  # FIT
    proxy_fence_latency=26.4,  # FIT
    release_latency=796,  # FIT
    fence_latency=780,  # QR
    tensor_map_latency=526,  # FIT
    map_fetch_latency=603,  # FIT
    tma_issue_cycles=29,  # FIT
    tma_copy_cycles=64,  # FIT, by trying: the fastest kernels with small boxes allow no more
    tma_request_cycles=1.3,  # FIT
    tma_fill_cycles=10.2,  # FIT
    tma_latency=82.3,  # FIT
    port_hertz=1.85e9,  # Arbitrary, since the rates are fitted
    read_bytes_per_cycle=58.7,  # FIT
    write_bytes_per_cycle=18.6,  # FIT
    l2_bytes=30 * _MIB,  # Measured, halved
    l2_bytes_per_cycle=4520,  # FIT
    l2_merged_cost=0.531,  # FIT
    l2_latency=281,  # LAT, on a GH200
    dram_bytes_per_second=4.13e12,  # FIT
    dram_write_cost=1.23,  # FIT
    dram_seconds=207e-9,  # LAT: 690 cycles in all, on a GH200
    dram_spread_seconds=6.99e-09,  # FIT
    dram_loaded_seconds=2.85e-07,  # FIT
    write_buffer_bytes=1.42e06,  # FIT
)

H100 = replace(
    H200,
    name="H100",
    l2_bytes=25 * _MIB,  # RATED, halved
    dram_bytes_per_second=2.91e12,  # RATED 3.35, and the share of its rating that the H200 reaches
)

B200 = replace(
    H200,
    name="B200",
    architectures=(100,),
    hertz=1.965e9,  # FlashInfer's reports; about 1.58 under sustained load
    mma_hertz=1.965e9,  # Assumed: those reports see it fall only after some 5 ms
    sms=148,  # SA
    widening_cycles=2,  # QR: 64 threads in a cycle
    mma_sync_flops=2048,  # FG: 25% of tcgen05
    mma_latency=100,  # SA: 120 to 136 from issue to barrier, with the barrier's own latency
    mma_queue_depth=16,  # Assumed
    tensor_copy_cycles=4,  # The reading of 512 bytes. Gluon's GEMMs keep their order up to 16
    barrier_latency=20,  # QR: 14 ns for a bar.sync of 256 threads, with their issue
    wake_latency=38,  # FG: 32 to 44
    release_latency=250,  # QR: a cluster barrier that releases takes 125 ns longer
    fence_latency=780,  # QR: 385 ns
    map_fetch_latency=600,  # SA: the first box takes 1500 cycles, and later ones 900
    tma_issue_cycles=32,  # FG
    tma_copy_cycles=32,  # FG
    tma_request_cycles=1,  # FG: at most 128 bytes in a cycle
    tma_latency=40,  # SA: 900 cycles from DRAM, against LAT's 860 for a thread
    port_hertz=None,  # FG: L2's rate follows the SMs' clock
    read_bytes_per_cycle=128,  # FG
    write_bytes_per_cycle=64,  # Assumed: half of that
    l2_bytes=63e6,  # RATED 126 MB, halved
    l2_bytes_per_cycle=10_230,  # FG: 20.1 TB/s at 1964 MHz
    l2_merged_cost=0.92,  # QR: when all SMs read, each gets 60 to 90 bytes a cycle. This gives 75
    l2_latency=295,  # LAT
    dram_bytes_per_second=7.2e12,  # SA
    dram_write_cost=1.18,  # QR: 6.7 TB/s when half is written
    dram_seconds=288e-9,  # LAT: 860 cycles in all
    dram_spread_seconds=0,  # SA: how bytes are cut into boxes hardly matters
    dram_loaded_seconds=330e-9,  # SA: bandwidth by the bytes in flight
)

B300 = replace(
    B200,
    name="B300",
    architectures=(103, 100),
    hertz=2.032e9,  # QR; about 1.45 in a long NVFP4 GEMM
    mma_hertz=2.032e9,  # Assumed, as on the B200
    double_cycles=64,  # RATED
    exponent_cycles=4,  # QR
    l2_bytes_per_cycle=8_370,  # QR: 17 TB/s
    l2_merged_cost=0.75,  # QR: likewise
    dram_bytes_per_second=7.3e12,  # QR
)

RTX_5090 = replace(
    H200,
    name="RTX 5090",
    architectures=(120,),
    hertz=2.407e9,  # RATED; bare MMAs run at 2.88
    mma_hertz=2.407e9,  # RATED
    sms=170,  # RATED
    double_cycles=64,  # RATED
    mma_sync_flops=1024,  # RATED; FP4 was measured at four times this
    float_sum_factor=2,  # RATED, GN
    port_hertz=None,  # Assumed
    l2_bytes=96 * _MIB,  # RATED
    l2_bytes_per_cycle=2_850,  # TS: 7.6 TB/s on an RTX PRO 6000, scaled by the SMs
    l2_latency=360,  # LAT
    dram_bytes_per_second=1.56e12,  # RATED 1.79, and the share that the H200 reaches
    dram_write_cost=1.1,  # GN: 1.51 TB/s in a copy
    dram_seconds=240e-9,  # LAT: 936 cycles in all
)

GPUS = {gpu.name: gpu for gpu in (H100, H200, B200, B300, RTX_5090)}
"""The first that suits a target is its default."""

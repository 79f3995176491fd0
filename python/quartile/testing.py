"""Measuring kernels."""

from ._runtime.reports import Benchmark, Mark, perf_report
from ._runtime.timing import do_bench, do_bench_cudagraph
from ._unsupported import refuse_other_names

__all__ = ["Benchmark", "Mark", "do_bench", "do_bench_cudagraph", "perf_report"]
__getattr__ = refuse_other_names(__name__)

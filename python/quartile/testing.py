"""Measuring kernels."""

from ._runtime.timing import do_bench
from ._unsupported import refuse_other_names

__all__ = ["do_bench"]
__getattr__ = refuse_other_names(__name__)

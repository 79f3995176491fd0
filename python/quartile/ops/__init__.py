"""Products of block-scaled and 16-bit operands, and a norm, by kernels written in the language."""

from ._dense import dual_gemm_silu, gemm, gemv
from ._experts import moe, moe_gemm
from ._grouped import grouped_gemm
from ._invariance import batch_invariant
from ._norm import rms_norm_quantize

__all__ = [
    "batch_invariant",
    "dual_gemm_silu",
    "gemm",
    "gemv",
    "grouped_gemm",
    "moe",
    "moe_gemm",
    "rms_norm_quantize",
]

"""Matrix products of block-scaled and 16-bit operands, by kernels written in the language."""

from ._dense import dual_gemm_silu, gemm, gemv
from ._experts import moe, moe_gemm
from ._grouped import grouped_gemm
from ._invariance import batch_invariant

__all__ = ["batch_invariant", "dual_gemm_silu", "gemm", "gemv", "grouped_gemm", "moe", "moe_gemm"]

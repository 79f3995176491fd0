"""Products, attention and a norm, by kernels written in the language."""

from ._attention import attention
from ._attention_backward import attention_backward
from ._dense import dual_gemm_silu, gemm, gemv
from ._experts import moe, moe_gemm
from ._grouped import grouped_gemm
from ._invariance import batch_invariant
from ._norm import rms_norm_quantize
from ._paged import append_kv, paged_attention

__all__ = [
    "append_kv",
    "attention",
    "attention_backward",
    "batch_invariant",
    "dual_gemm_silu",
    "gemm",
    "gemv",
    "grouped_gemm",
    "moe",
    "moe_gemm",
    "paged_attention",
    "rms_norm_quantize",
]

"""The self-test's cases. Most extents are not multiples of a tile, and K wraps the rings."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from ..._native import cost
from . import checks, probes


class Case:
    def __init__(self, name: str, check: Callable[..., float], /, **settings: Any) -> None:
        self.name, self.check, self.settings = name, check, settings

    def suits(self, target: str) -> bool:
        return True


class ClusterCase(Case):
    """Without clusters it would repeat another case, or its tile would not fit."""

    def suits(self, target: str) -> bool:
        return cost.TARGETS[target].has_clusters


class PairCase(Case):
    """It tries something that only the GPUs with `tcgen05.mma` have."""

    def suits(self, target: str) -> bool:
        return cost.TARGETS[target].has_pairs


class DeepCase(Case):
    def suits(self, target: str) -> bool:
        return target == "sm_103a"


_MANY_PAIRS = (3072, 3584, 256)
_GROUPS = ((40, 256, 512), (200, 136, 2112), (129, 384, 256))
_COUNTS = (70, 0, 1, 200, 33)
_MANY_TILES = (2560, 2560, 1024)
_SEEDS = [range(first, first + 10) for first in range(0, 200, 10)]
_FORMATS = ("nvfp4", "mxfp4", "mxfp8")
_PROBED: dict[str, dict[str, Any]] = {
    "blocked scales": {},
    "natural scales": {"layout": "natural"},
    "16 rows": {"rows": 16},
}
_FP8 = ("float8_e4m3fn", "float8_e5m2")
_PAIRS = [("mxfp8", "mxfp4"), ("mxfp4", "mxfp8"), *itertools.product(_FP8, _FP8), 2 * ("float32",)]

CASES = (
    *(
        Case(f"probe {each} {name}", probes.single_terms, a=each, b=each, **settings)
        for each in _FORMATS
        for name, settings in _PROBED.items()
    ),
    *(Case(f"probe {a} by {b}", probes.single_terms, a=a, b=b) for a, b in _PAIRS),
    *(Case(f"probe {each} NaN scales", probes.nan_scales, format=each) for each in _FORMATS),
    Case("gemm nvfp4", checks.gemm),
    Case("gemm nvfp4 many tiles", checks.gemm, shape=_MANY_TILES),
    Case("gemm nvfp4 one short tile", checks.gemm, shape=(128, 128, 64)),
    Case("gemm nvfp4 128 rows", checks.gemm, shape=(128, 2048, 7168)),
    Case("gemm nvfp4 16 rows", checks.gemm, shape=(16, 1024, 4096)),
    Case("gemm nvfp4 natural scales", checks.gemm, layout="natural"),
    Case("gemm nvfp4 without TMA", checks.gemm, shape=(72, 100, 1040)),
    Case("gemm nvfp4 batch, bias", checks.gemm, batch=[3], bias=True, global_scale=0.125),
    Case("gemm nvfp4 to nvfp4", checks.gemm_quantized),
    Case("gemm mxfp4", checks.gemm, a="mxfp4", b="mxfp4", out="float32"),
    Case("gemm mxfp8", checks.gemm, a="mxfp8", b="mxfp8", out="bfloat16"),
    Case("gemm mxfp8 by mxfp4", checks.gemm, a="mxfp8", b="mxfp4", shape=(200, 392, 2048)),
    Case("gemm float16 by nvfp4", checks.gemm, a="float16"),
    Case("gemm bfloat16 by mxfp4", checks.gemm, a="bfloat16", b="mxfp4", out="float32"),
    Case("gemm float16 by mxfp8", checks.gemm, a="float16", b="mxfp8"),
    Case("gemm float16", checks.gemm, a="float16", b="float16"),
    Case("gemm bfloat16", checks.gemm, a="bfloat16", b="bfloat16", out="float32"),
    Case("sliced columns by float16", checks.gemm_sliced, slice="columns", b="float16"),
    Case("sliced columns by nvfp4", checks.gemm_sliced, slice="columns", b="nvfp4"),
    Case("sliced last token", checks.gemm_sliced, slice="last token", b="nvfp4"),
    Case("sliced broadcast batch", checks.gemm_sliced, slice="broadcast batch", b="nvfp4"),
    Case("gemv nvfp4", checks.gemv, format="nvfp4", rows=1000, depth=7168),
    Case("gemv mxfp4 batch", checks.gemv, format="mxfp4", rows=384, depth=2048, batch=4),
    Case("gemv mxfp8", checks.gemv, format="mxfp8", rows=384, depth=2048),
    Case("dual nvfp4", checks.dual, shape=(256, 1032, 2112)),
    Case("grouped nvfp4", checks.grouped, format="nvfp4", shapes=_GROUPS),
    Case("moe nvfp4", checks.moe, a="nvfp4", b="nvfp4", counts=_COUNTS, n=264, k=1024),
    Case(
        "moe bfloat16 by mxfp4", checks.moe, a="bfloat16", b="mxfp4", counts=_COUNTS, n=264, k=512
    ),
    Case("quantize nvfp4", checks.quantize, format="nvfp4"),
    Case("quantize mxfp4", checks.quantize, format="mxfp4"),
    Case("quantize mxfp8", checks.quantize, format="mxfp8"),
    Case("dequantize nvfp4", checks.dequantize, format="nvfp4"),
    Case("pointer kernel float16", checks.pointer_kernel),
    Case("readme", checks.readme_kernel),
    Case("readme float16", checks.readme_kernel, kind="float16", tile=(128, 128, 64)),
    Case("readme BN=64", checks.readme_kernel, tile=(128, 64, 256)),
    Case("readme BN=256", checks.readme_kernel, tile=(128, 256, 256)),
    Case("readme num_stages=2", checks.readme_kernel, num_stages=2),
    Case("readme warp_specialize=False", checks.readme_kernel, warp_specialize=False),
    Case("readme BN=192", checks.readme_kernel, shape=(256, 768, 1024), tile=(128, 192, 256)),
    ClusterCase("readme multicast", checks.readme_kernel, num_ctas=2),
    ClusterCase("readme pair", checks.readme_kernel, tile=(256, 256, 256), num_ctas=2),
    ClusterCase("readme swapped pair", checks.readme_kernel, tile=(64, 256, 256), num_ctas=2),
    Case("readme persistent", checks.readme_kernel, shape=_MANY_TILES, persistent=True),
    ClusterCase(
        "readme persistent pair", checks.readme_kernel, shape=_MANY_PAIRS, tile=(256, 256, 256)
    ),
    Case("readme stream_k", checks.readme_kernel, stream_k=True),
    PairCase("readme launch_control", checks.readme_kernel, shape=_MANY_TILES, launch_control=True),
    PairCase(
        "readme launch_control pair",
        checks.readme_kernel,
        shape=_MANY_PAIRS,
        tile=(256, 256, 256),
        launch_control=True,
    ),
    ClusterCase("readme split_k=2", checks.readme_kernel, split_k=2),
    ClusterCase("readme split_k=8", checks.readme_kernel, split_k=8),
    ClusterCase(
        "readme split pair", checks.readme_kernel, tile=(256, 128, 256), num_ctas=2, split_k=4
    ),
    PairCase(
        "readme pair BN=192", checks.readme_kernel, shape=(512, 768, 1024), tile=(256, 192, 256)
    ),
    PairCase("readme two pairs", checks.readme_kernel, tile=(512, 256, 256), num_ctas=4),
    PairCase("readme four pairs", checks.readme_kernel, tile=(1024, 128, 256), num_ctas=8),
    PairCase(
        "readme pair decodes",
        checks.readme_kernel,
        kind="bfloat16",
        right="nvfp4",
        tile=(256, 256, 128),
    ),
    PairCase(
        "readme pair padded FP4",
        checks.readme_kernel,
        kind="mxfp8",
        right="mxfp4",
        shape=(456, 392, 2048),
        tile=(256, 256, 128),
    ),
    *(
        PairCase(
            f"collector {kind} num_ctas={ctas}",
            checks.dual_tile,
            kind=kind,
            tile=(128 * ctas, 64, depth),
            num_ctas=ctas,
            collector=True,
        )
        for kind, depth in {"nvfp4": 256, "mxfp4": 256, "mxfp8": 128, "float16": 64}.items()
        for ctas in (1, 2)
    ),
    *(
        DeepCase(
            f"deep_mmas {kind} {side}",
            checks.readme_kernel,
            kind=kind,
            tile=(side, side, 256),
            deep_mmas=True,
        )
        for kind in ("nvfp4", "mxfp4")
        for side in (128, 256)
    ),
    Case("readme chain", checks.readme_chain),
    Case("readme chain dependent_launch=False", checks.readme_chain, dependent_launch=False),
    Case("attention", checks.attention),
    Case("attention scaled Q", checks.attention, scales_q=True),
    Case("attention scaled Q D=128", checks.attention, scales_q=True, tile=(128, 64), depth=128),
    Case("attention scaled Q bfloat16", checks.attention, dtype="bfloat16", scales_q=True),
    Case(
        "attention scaled Q FP8",
        checks.attention,
        dtype="float8_e4m3fn",
        value_dtype="bfloat16",
        scales_q=True,
    ),
    Case("attention scaled Q one role", checks.attention, scales_q=True, warp_specialize=False),
    Case("attention loaded offset", checks.attention, first=37),
    *(
        Case(f"random programs {seeds[0]} to {seeds[-1]}", checks.random_programs, seeds=seeds)
        for seeds in _SEEDS
    ),
)

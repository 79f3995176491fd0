"""Unpacked MXFP4 whose scales are *near*: in a range where float16 holds all that they scale.

Their exponents then serve as coded scales, so a dot with float16 costs what one with bfloat16 does.
A block with a far scale gives a wrong product, unless it and its scale's code are all zeros.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._casts import cast
from ._packed_views import TOP_EXPONENT
from ._scaled_tiles import Factor, ScaledTile, scale_shape
from ._scaled_views import ScaledView
from ._tensor import tensor, to_shape, to_tensor
from ._types import uint8
from ._views import to_offsets

_BIAS, _TOP = 127, 4
"""Near scales reach up to 2^_TOP. They suit blocks whose largest value is from 2^-15 up to 2^7."""


@dataclass(frozen=True, eq=False, repr=False)
class NearView(ScaledView):
    def load(self, offsets: Any, shape: Any, eviction_policy: str = "") -> ScaledTile:
        offsets, shape = to_offsets(offsets), to_shape(shape)
        tile = super().load(offsets, shape, eviction_policy)
        # Past the edge these have the code 0, which TMA gives for free.
        per_block = scale_shape(shape, self.format)
        scales = self._scales._load(self._scale_offsets(offsets), per_block, None, eviction_policy)
        codes = (cast(scales, uint8, bitcast=True) - (_BIAS + _TOP - TOP_EXPONENT)) << 3
        return tile._with_factor(Factor((tile.values, codes), to_tensor(2.0 ** (_TOP - 1))))


def assume_near(view: ScaledView) -> NearView:
    """Of a whole tensor, and not of its `rows`."""
    return NearView(**vars(view))


def count_drops(scales: tensor) -> tensor:
    """Octaves below the largest near scale, modulo 256. Those over GREATEST_DROP are far."""
    return _BIAS + _TOP - cast(scales, uint8, bitcast=True)

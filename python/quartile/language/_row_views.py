"""What a kernel gets for MXFP8 whose blocks share one scale in each row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..errors import CompileError
from . import _gathers
from ._casts import cast
from ._quantization import mx_scales
from ._scaled_tiles import FORMATS, Factor, ScaledTile, scale_shape
from ._scaled_views import ScaledView
from ._shapes import broadcast_to
from ._tensor import tensor, to_shape, to_tensor
from ._types import float32
from ._views import to_offsets


@dataclass(frozen=True, eq=False, repr=False)
class RowScaledView(ScaledView):
    """`_scales` has one column. A dot takes the bare values, and scales its sums."""

    @property
    def scale_layout(self) -> str:
        return "row"

    def load(self, offsets: Any, shape: Any, eviction_policy: str = "") -> ScaledTile:
        offsets, shape = to_offsets(offsets), to_shape(shape)
        values = self._values.load(offsets, shape, eviction_policy)
        scales = self._scales._load([*offsets[:-1], 0], (*shape[:-1], 1), 1.0)
        return self._join(values, scales, self.load_global_scale(offsets, shape))

    def gather(self, offsets: Any, width: Any) -> ScaledTile:
        values, scales = self._values, self._scales
        at = values._pick_rows(offsets, width)
        first = at._replace(column=to_tensor(0), width=1)
        return self._join(
            _gathers.gather(values.base, values.shape, values.strides, at),
            _gathers.gather(scales.base, scales.shape, scales.strides, first),
            self._gather_global_scale(at),
        )

    def _join(self, values: tensor, scales: tensor, global_scale: tensor | None) -> ScaledTile:
        per_block = broadcast_to(scales, scale_shape(values.shape, self.format))
        tile = ScaledTile(values, per_block, self.format, global_scale, self._values._name)
        return tile._with_factor(Factor((values,), cast(scales, float32)))

    def _store_row_scales(self, at: Any, amax: tensor, rule: str) -> tensor:
        """Writes the scales for rows of these sizes. Gives what their values are multiplied by."""
        scales, inverse = mx_scales(amax, FORMATS[self.format].largest, rule == "rceil")
        self._scales.store((*at, 0), scales)
        return inverse

    def store(self, offsets: Any, tile: ScaledTile) -> None:
        raise CompileError(
            f"cannot store a tile to `{self._values._name}`, which has one scale for each row; "
            "use qt.quantize, or store to views of its data and scales"
        )

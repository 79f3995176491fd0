"""`triton.tools.mxfp`: FP4 values and E8M0 scales as tensors of codes, one to a byte."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from typing import Any

from ..errors import ArgumentError

_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_SIGN = 8
_BIAS = 127
_NAN_SCALE = 255


def _torch() -> Any:
    return importlib.import_module("torch")


def _look_up(table: Sequence[float], codes: Any) -> Any:
    torch = _torch()
    return torch.tensor(table, dtype=torch.float32, device=codes.device)[codes.long()]


def fp8e8m0_to_float32(scale: Any) -> Any:
    powers = [2.0 ** (code - _BIAS) for code in range(_NAN_SCALE)]
    return _look_up([*powers, math.nan], scale.view(_torch().uint8))


class _Codes:
    """Either encodes the floats in `data`, or waits for `random` to fill `size`."""

    def __init__(self, data: Any = None, size: Any = None, device: Any = None) -> None:
        if data is not None:
            self.device, self.data = data.device, self._from_float(data)
        elif size is not None:
            self.device, self.size = device, size if isinstance(size, tuple) else (size,)
        else:
            raise ArgumentError(f"{type(self).__name__} needs `data` or `size`")

    def _from_float(self, values: Any) -> Any:
        raise NotImplementedError

    def _draw(self, first: int, last: int) -> Any:
        torch = _torch()
        self.data = torch.randint(first, last + 1, self.size, dtype=torch.uint8, device=self.device)
        return self


class MXFP4Tensor(_Codes):
    def random(self) -> Any:
        return self._draw(0, 2 * _SIGN - 1)

    def to(self, dtype: Any) -> Any:
        return _look_up([*_MAGNITUDES, *(-each for each in _MAGNITUDES)], self.data).to(dtype)

    def _from_float(self, values: Any) -> Any:
        """Rounds to nearest even. What is too large, or NaN, gives the largest magnitude."""
        codes, size = values.signbit().byte() * _SIGN, values.abs().nan_to_num(math.inf)
        for code in range(1, _SIGN):
            middle = (_MAGNITUDES[code - 1] + _MAGNITUDES[code]) / 2
            codes += size > middle if code % 2 else size >= middle
        return codes

    def to_packed_tensor(self, dim: int) -> Any:
        """Two codes to a byte along `dim`, the first in the low bits."""
        codes = self.data.movedim(dim, -1)
        codes = _torch().nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., ::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(
        self, packed_tensor: Any, dim: int, original_shape: Sequence[int]
    ) -> Any:
        packed = packed_tensor.movedim(dim, -1)
        codes = _torch().stack((packed & 15, packed >> 4 & 15), -1).flatten(-2)
        return codes[..., : original_shape[dim]].movedim(-1, dim).byte().contiguous()


class MXScaleTensor(_Codes):
    def random(self, low: float | None = None, high: float | None = None) -> Any:
        first = 0 if low is None else int(math.log2(low)) + _BIAS
        last = _NAN_SCALE if high is None else int(math.log2(high)) + _BIAS
        return self._draw(max(first, 0), min(max(last, 0), _NAN_SCALE - 1))

    def to(self, dtype: Any) -> Any:
        return fp8e8m0_to_float32(self.data).to(dtype)

    def _from_float(self, values: Any) -> Any:
        """Rounds down. What is not positive and finite gives NaN."""
        codes = (values.log2().floor() + _BIAS).clamp(0, _NAN_SCALE - 1)
        return codes.masked_fill(~(values.isfinite() & (values > 0)), _NAN_SCALE).byte()

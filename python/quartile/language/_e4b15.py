"""`float8e4b15`, which neither the GPU nor the IR has.

Its byte is a float16 without the top bit of the exponent and with 3 bits of mantissa. As in Triton,
conversions round ties away from zero, and give at most 1.75, even for a NaN.
"""

from __future__ import annotations

import math
from typing import Any

from ..errors import CompileError
from ._types import float8e4b15, float16, uint8, uint16

_LARGEST = 1.75
_LARGEST_BITS = 0x3F00
_LEAST_EXPONENT = -14
_DROPPED_BITS = 7


def encode_number(number: float) -> int:
    if math.isnan(number):
        raise CompileError("float8e4b15 has no NaN")
    magnitude = min(abs(number), _LARGEST)
    exponent = math.frexp(max(magnitude, 2.0**_LEAST_EXPONENT))[1] - 1
    steps = math.floor(math.ldexp(magnitude, 3 - exponent) + 0.5)
    code = (exponent - _LEAST_EXPONENT) * 8 + steps
    return code - 0x80 if math.copysign(1, number) < 0 else code


def from_float16(value: Any) -> Any:
    bits = value.to(uint16, bitcast=True)
    magnitude = bits & 0x7FFF
    magnitude -= (magnitude - _LARGEST_BITS) * (magnitude > _LARGEST_BITS)
    code = (magnitude + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS
    return (code | (bits >> 8 & 0x80)).to(uint8).to(float8e4b15, bitcast=True)


def to_float16(value: Any) -> Any:
    code = value.to(uint8, bitcast=True).to(uint16)
    return ((code & 0x7F) << _DROPPED_BITS | (code & 0x80) << 8).to(float16, bitcast=True)

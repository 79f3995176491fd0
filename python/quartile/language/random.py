"""Random numbers from Philox, the counter-based generator of Salmon et al. (2011).

A seed and an offset give the same bits as they do in Triton.
"""

from __future__ import annotations

import math
from typing import Any

from ..errors import CompileError
from . import _math
from ._casts import cast
from ._tensor import constant, tensor, to_tensor
from ._types import float32, integer_type, uint32, uint64
from ._unsupported import refuse as _refuse

__all__ = [
    "pair_uniform_to_normal",
    "philox",
    "philox_impl",
    "rand",
    "rand4x",
    "randint",
    "randint4x",
    "randn",
    "randn4x",
    "uint_to_uniform_float",
]

N_ROUNDS_DEFAULT = 10

_MULTIPLIERS = {uint32: (0xD2511F53, 0xCD9E8D57), uint64: (0xD2E7470EE14C6C93, 0xCA5A826395121157)}
_KEY_STEPS = {uint32: (0x9E3779B9, 0xBB67AE85), uint64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)}


def _multiply_wide(factor: tensor, value: Any) -> tuple[tensor, tensor]:
    """Both halves of a product. For 32 bits they come from one instruction."""
    if factor.dtype != uint32:
        return _math.umulhi(factor, value), factor * value
    product = cast(factor, uint64) * cast(cast(value, uint32), uint64)
    return cast(product >> 32, uint32), cast(product, uint32)


def philox_impl(
    c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: int = N_ROUNDS_DEFAULT
) -> tuple[tensor, ...]:
    """The four words that Philox makes of four counters and two keys, all uint32 or uint64."""
    word = to_tensor(c0).dtype
    if word not in _MULTIPLIERS:
        raise CompileError(f"the counters of philox_impl are uint32 or uint64, not {word}")
    multipliers = [constant(each, word) for each in _MULTIPLIERS[word]]
    words, keys = (c0, c1, c2, c3), [k0, k1]
    for _ in range(n_rounds):
        (high0, low0), (high1, low1) = (
            _multiply_wide(factor, value)
            for factor, value in zip(multipliers, words[::2], strict=True)
        )
        words = (high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0)
        keys = [key + step for key, step in zip(keys, _KEY_STEPS[word], strict=True)]
    return words


def philox(
    seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: int = N_ROUNDS_DEFAULT
) -> tuple[tensor, ...]:
    """Four random words for a seed and four counters of 32 or 64 bits."""
    seed, bits = to_tensor(seed), to_tensor(c0).dtype.primitive_bitwidth
    if not seed.dtype.is_int() or bits < 32:
        raise CompileError(
            f"philox takes an integer seed and counters of 32 or 64 bits, "
            f"not {seed.dtype} and {bits} bits"
        )
    word, seed = integer_type(bits, signed=False), cast(seed, uint64)
    upper = cast(seed >> 32, word) if word == uint32 else constant(0, word)
    c0, c1, c2, c3 = (cast(each, word, bitcast=True) for each in (c0, c1, c2, c3))
    return philox_impl(c0, c1, c2, c3, cast(seed, word), upper, n_rounds)


def randint4x(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> tuple[tensor, ...]:
    """Four random uint32 for each offset, at the cost of one."""
    offset = to_tensor(offset)
    lower = cast(offset, uint32)
    zero = lower & 0
    upper = cast(offset >> 32, uint32) if offset.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, lower, upper, zero, zero, n_rounds)


def randint(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> tensor:
    """A random uint32 for each offset."""
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x: Any) -> tensor:
    """Turns random integers of 32 or 64 bits into float32 from 0 up to, but never, 1."""
    x = to_tensor(x)
    bits = x.dtype.primitive_bitwidth
    if not x.dtype.is_int() or bits < 32:
        raise CompileError(f"expected integers of 32 or 64 bits, not {x.dtype}")
    signed = cast(x, integer_type(bits, signed=True))
    # The largest magnitude rounds up to a power of two, so the factor falls just short.
    factor = (1 - 2.0 ** (-24 if bits == 32 else -23)) * 2.0 ** (1 - bits)
    uniform: tensor = cast(signed ^ (signed >> (bits - 1)), float32) * factor
    return uniform


def rand4x(seed: Any, offsets: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> tuple[tensor, ...]:
    """Four results of `rand` for each offset."""
    return tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


def rand(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> tensor:
    """A uniform float32 from 0 up to 1 for each offset."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def pair_uniform_to_normal(u1: Any, u2: Any) -> tuple[tensor, tensor]:
    """Two normal values from two uniform ones, by the Box-Muller transform."""
    radius = _math.sqrt(-2.0 * _math.log(_math.maximum(u1, 1e-7)))
    angle = math.tau * u2
    return radius * _math.cos(angle), radius * _math.sin(angle)


def randn4x(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> tuple[tensor, ...]:
    """Four results of `randn` for each offset."""
    uniform = rand4x(seed, offset, n_rounds)
    return (*pair_uniform_to_normal(*uniform[:2]), *pair_uniform_to_normal(*uniform[2:]))


def randn(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> tensor:
    """A standard normal float32 for each offset."""
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]


def __getattr__(name: str) -> object:
    raise _refuse("tl.random", name, __all__)

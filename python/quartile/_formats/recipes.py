"""How a quantiser chooses its scales and rounds, beyond the format."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

from .. import _arrays
from .._arguments import Format
from .._arrays import Array
from ..errors import ArgumentError
from ..language._quantization import SCALE_RULES
from .formats import NVFP4

ROUNDINGS = ("nearest", "stochastic", "hardware")


class Recipe(NamedTuple):
    rule: str = "floor"
    rounding: str = "nearest"
    block_rows: int = 1
    hadamard: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether the kernels for inference can follow it."""
        return self in (Recipe("floor"), Recipe("rceil"))


def check_rule(rule: str, format: Format) -> None:
    if rule not in SCALE_RULES:
        raise ArgumentError(f"scale_rule must be one of {SCALE_RULES}, not {rule!r}")
    if rule == "four_over_six" and format != NVFP4:
        raise ArgumentError(f"scale_rule 'four_over_six' is for nvfp4, not for {format.name}")


def make_recipe(format: Format, rule: str, rounding: str, block: Any, hadamard: bool) -> Recipe:
    check_rule(rule, format)
    if rounding not in ROUNDINGS:
        raise ArgumentError(f"rounding must be one of {ROUNDINGS}, not {rounding!r}")
    blocks = (1, format.block), (format.block, format.block)
    given = blocks[0] if block is None else tuple(block) if isinstance(block, list) else block
    if not isinstance(given, tuple) or given not in blocks:
        raise ArgumentError(f"block must be one of {blocks} for {format.name}, not {block!r}")
    if not isinstance(hadamard, bool):
        raise ArgumentError(f"hadamard must be True or False, not {hadamard!r}")
    return Recipe(rule, rounding, int(given[0]), hadamard)


def to_signed_seed(seed: int) -> int:
    if not -(2**63) <= seed < 2**64:
        raise ArgumentError(f"seed must fit in 64 bits, not {seed}")
    return (int(seed) + 2**63) % 2**64 - 2**63


def check_seed(seed: int | Array, device: Any) -> int | Array:
    if isinstance(seed, numbers.Integral):
        return to_signed_seed(int(seed))
    if isinstance(seed, numbers.Number | str | None):
        raise ArgumentError(f"seed must be an integer or an array of one int64, not {seed!r}")
    layout = _arrays.describe(seed, "seed")
    if (layout.dtype, layout.device) != ("int64", device) or any(n != 1 for n in layout.shape):
        raise ArgumentError(
            f"seed must be an integer, or one int64 on the device of x, "
            f"not {layout.dtype} of shape {layout.shape}"
        )
    return seed

"""Triton's words for our errors, since its callers tell errors apart by their text."""

from __future__ import annotations

import re

from ..errors import CompileError

_WORDINGS = {
    r"is not defined on (\S+) and (\S+)": r"invalid operands of type \1 and \2",
    r"(`.+`) on (\S+) and (\S+) mixes signed": (
        r"Cannot use \1 with \2 and \3 because they have different signedness"
    ),
    r"values of type (\S+) are not supported": r"type \1 not supported in this architecture",
    r"axis (\S+) is out of range": r"invalid axis \1",
    r"too many indices|a tile is indexed with": "unsupported tensor index",
    r"is marked tl\.const": "Cannot store to a constant pointer",
    r"`(\w+)` has two types after": r"Mismatched type for \1 between then block and else block",
    r"two branches give different types: (.+)": (
        r"Ternary expression with dynamic condition has inconsistent types \1"
    ),
    r"expand_dims names an axis twice: (.+)": (
        r"expand_dims received duplicate axes, normalized axes = \1"
    ),
    r"the grid has axes 0, 1 and 2, not (\S+)": r"program_id axis must be 0, 1, or 2 but got \1",
    r"extents of an arange must be powers of two": "arange's range must be a power of 2",
    r"cat needs two tiles of one shape": "tl.cat requires tensors of the same shape",
    r"`return` is not supported inside a run-time loop": (
        "Cannot have `return` statements inside `while` or `for` statements in triton"
    ),
}


def add_wording(error: CompileError) -> None:
    """Triton's errors have the bare message too, as `error_message` and as their cause."""
    message = str(error).partition("\n")[0].split("error: ", 1)[-1]
    for pattern, wording in _WORDINGS.items():
        if found := re.search(pattern, message):
            message = found.expand(wording)
            error.args = (f"{error}\nnote: in Triton's words, {message}",)
            error.__cause__ = ValueError(message)
            break
    vars(error).update(message=str(error), error_message=message)

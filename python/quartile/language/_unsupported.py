"""Errors for names that the language does not have."""

from __future__ import annotations

import difflib
from collections.abc import Sequence

_ALTERNATIVES = {
    "make_block_ptr": "use tl.make_tensor_descriptor or a view",
    "advance": "use tl.make_tensor_descriptor or a view",
    "extra": "there is no libdevice; use tl.math or tl.inline_asm_elementwise",
    "float8e4b15": "use tl.float8e4nv",
    "float8e4b8": "use tl.float8e4nv",
    "float8e5b16": "use tl.float8e5",
}


def refuse(module: str, name: str, known: Sequence[str]) -> AttributeError:
    message = f"{module}.{name} is not supported"
    if name in _ALTERNATIVES:
        message += f": {_ALTERNATIVES[name]}"
    elif name.startswith("_"):
        pass  # Each use of `tl` in a kernel probes for such a name, and the search is slow.
    elif close := difflib.get_close_matches(name, known, n=1, cutoff=0.8):
        message += f"; did you mean {module}.{close[0]}?"
    return AttributeError(message)

"""Puts Quartile's modules where Python looks for Triton's."""

from __future__ import annotations

import os
import sys

from ..errors import Error
from . import _gluon, _modules, _pytorch


def install() -> None:
    """From now on, `import triton` in this process gives Quartile, for PyTorch too.

    It must come before the first `import triton`, and cannot be undone. Calling it again does
    nothing.
    """
    modules = _modules.build()
    present = sys.modules.get("triton")
    if present is modules["triton"]:
        return
    if present is not None:
        # Its users hold on to its classes, and would hand them to ours.
        raise Error(
            "Triton has been imported already, perhaps by transformers or torch.compile; call "
            "quartile.triton.install() before other imports, or run `python -m quartile.triton`"
        )
    sys.modules.update(modules)
    sys.meta_path.insert(0, _gluon.Importer())
    folder = os.path.join(os.path.dirname(__file__), "_path")
    if folder not in sys.path:
        sys.path.insert(0, folder)
    _pytorch.adjust()

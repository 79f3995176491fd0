"""Entry points for the native tools, which live beside the library that they use."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from .._native import compiler


def _run(tool: str) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(Path(compiler.__file__).with_name(tool), [tool, *sys.argv[1:]])


def opt() -> NoReturn:
    _run("quartile-opt")


def translate() -> NoReturn:
    _run("quartile-translate")


def lsp_server() -> NoReturn:
    _run("quartile-lsp-server")

"""One file of Triton kernels, under each compiler."""

import functools
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import quartile as qt
from problems.candidates import Role

ROLES = {"Quartile": Role.OURS, "Triton": Role.PEER}


@functools.cache
def load(path: Path, compiler: str) -> ModuleType:
    """For Quartile, the file's imports of Triton give Quartile instead."""
    loader = importlib.machinery.SourceFileLoader(f"{compiler}_{path.stem}", str(path))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(loader.name, loader))
    swaps = {"triton": qt, "triton.language": qt.language} if compiler == "Quartile" else {}
    with mock.patch.dict(sys.modules, swaps):
        loader.exec_module(module)
    return module

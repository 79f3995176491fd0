"""Lets a library that also has kernels in Gluon be imported. Using one is an error."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from ..errors import CompileError
from ..language import constexpr, constexpr_function
from ._jit import JITFunction

_PACKAGE = "triton.experimental.gluon"


class _Kernel(JITFunction[Any]):
    def _translate(self, *_: Any) -> NoReturn:
        raise CompileError(f"`{self.name}` is written in Gluon, which Quartile does not support")


def _jit(fn: Callable[..., Any] | None = None, **settings: Any) -> Any:
    return functools.partial(_jit, **settings) if fn is None else _Kernel(fn, **settings)


_AT_IMPORT = {"jit": _jit, "constexpr": constexpr, "constexpr_function": constexpr_function}
"""What a module of kernels calls while it is imported."""


class Name(ModuleType):
    """Stands for any module or member of Gluon."""

    def __getattr__(self, member: str) -> Any:
        if member.startswith("__"):
            raise AttributeError(member)
        return _AT_IMPORT.get(member) or Name(f"{self.__name__}.{member}")

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise CompileError(f"`{self.__name__}` is part of Gluon, which Quartile does not support")


class Importer:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_gluon = f"{name}.".startswith(f"{_PACKAGE}.")
        return ModuleSpec(name, self, is_package=True) if is_gluon else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Name(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It has no contents."""

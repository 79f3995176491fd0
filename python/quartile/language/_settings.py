"""What a kernel may ask about its launch: the target, and some of the options."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from ..errors import CompileError


class Settings(NamedTuple):
    #: None stands for where a launch without arrays would run.
    target: str | None = None
    num_warps: int | None = None
    #: Whether libdevice takes subnormal float32 for zero.
    flushes: bool = True
    #: Whether a product and a sum may be fused.
    contracts: bool = True
    #: The files in which external functions are looked up.
    libraries: tuple[str, ...] = ()
    #: Whether assertions are checked at run time.
    asserts: bool = True
    #: Whether `exp2`, and types that changed after 3.6, follow Triton 3.9, as under `triton.jit`.
    follows_triton: bool = False
    #: Whether the kernel's own `+`, `-` and `*` assert that integers do not overflow.
    checks_overflow: bool = False


_settings: ContextVar[Settings | None] = ContextVar("settings", default=None)
_find_default_target: Callable[[], str] | None = None


def current_settings() -> Settings:
    return _settings.get() or Settings()


@contextlib.contextmanager
def compiling_with(settings: Settings) -> Iterator[None]:
    token = _settings.set(settings)
    try:
        yield
    finally:
        _settings.reset(token)


def use_default_target(find: Callable[[], str]) -> None:
    """The runtime knows the GPUs, and lies above the language."""
    global _find_default_target
    _find_default_target = find


def target_name() -> str:
    if target := current_settings().target:
        return target
    if _find_default_target is None:
        raise CompileError("the target is not known here")
    return _find_default_target()

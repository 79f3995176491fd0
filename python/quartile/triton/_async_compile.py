"""`triton.AsyncCompileMode`: warm-ups that compile on the threads of an executor."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from ..errors import Error, LaunchError

active_mode: contextvars.ContextVar[AsyncCompileMode | None] = contextvars.ContextVar(
    "async_compile_mode", default=None
)
_executor: contextvars.ContextVar[Executor | None] = contextvars.ContextVar("pool", default=None)
"""Set only while a warm-up may leave its compilation to others."""


class _Submitted(Exception):
    """Leaves the launcher, which would wait for the variant."""


class FutureKernel:
    """Stands for a compiled kernel, and waits for it when it is first used."""

    def __init__(self, finish: Callable[[], Any]) -> None:
        self._finish: Callable[[], Any] | None = finish
        self._context = contextvars.copy_context()
        self._kernel: Any = None
        self._error: Error | None = None

    def result(self, ignore_errors: bool = False) -> Any:
        if self._finish:
            try:
                self._kernel = self._context.run(self._finish)
            except Error as error:
                self._error = error
            self._finish = None  # It holds the arguments.
        if self._error and not ignore_errors:
            raise self._error
        return self._kernel

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.result(), name)

    def __getitem__(self, grid: Any) -> Any:
        return self.result()[grid]


class AsyncCompileMode:
    """Inside it, `warmup` returns at once. Its end waits, and raises the first unseen error."""

    def __init__(self, executor: Executor, *, ignore_errors: bool = False) -> None:
        self.executor, self.ignore_errors = executor, ignore_errors
        self._kernels: list[FutureKernel] = []

    def __enter__(self) -> AsyncCompileMode:
        if active_mode.get() is not None:
            raise LaunchError("another AsyncCompileMode is already active")
        active_mode.set(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        active_mode.set(None)
        unseen, self._kernels = [each for each in self._kernels if each._finish], []
        for kernel in unseen:
            kernel.result(ignore_errors=True)
        for kernel in unseen:
            kernel.result(self.ignore_errors or kind is not None)


def warm_up(prepare: Callable[[], Any]) -> Any:
    """Calls `prepare`. If it submits a compilation, it is called again to collect that."""
    mode = active_mode.get()
    if mode is None:
        return prepare()
    token = _executor.set(mode.executor)
    try:
        return prepare()
    except _Submitted:
        pass
    finally:
        _executor.reset(token)
    mode._kernels.append(FutureKernel(prepare))
    return mode._kernels[-1]


class Compilations:
    """Those of one kernel that are submitted, and not yet collected."""

    def __init__(self) -> None:
        self._pending: list[tuple[tuple[str, object], Future[Any]]] = []

    def start(self, request: object, build: Callable[[], Any]) -> Callable[[], Any]:
        """What gives the result of `build`. A warm-up that need not wait does not return."""
        executor = _executor.get()
        if executor is None and not self._pending:
            return build
        key = repr(request), request  # 1 equals True, and two functions may have one name.
        found = next((each for each in self._pending if each[0] == key), None)
        if executor is not None:
            if found is None:
                self._pending.append((key, executor.submit(build)))
            raise _Submitted
        if found is None:
            return build
        self._pending.remove(found)
        return found[1].result

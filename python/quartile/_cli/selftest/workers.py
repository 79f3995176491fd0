"""Running cases in child processes, which are replaced when a kernel hangs or faults."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import NamedTuple

from ...errors import Error
from .cases import Case
from .memory import GpuMemory, HostMemory, Memory
from .reference import WrongResult

PASSED = "passed"
NOT_RUN = "not run"

_START_SECONDS = 120
_EXIT_SECONDS = 10


class Result(NamedTuple):
    status: str
    error: float | None = None
    """The largest difference from the reference, over the reference's root mean square."""
    message: str = ""


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _run_case(case: Case, memory: Memory) -> Result:
    try:
        with memory.use():
            return Result(PASSED, case.check(memory, **case.settings))
    except WrongResult as wrong:
        return Result("wrong", wrong.error, str(wrong))
    except Exception as error:
        return Result("failed", message=_describe(error))


def _exit_with_parent() -> None:
    """A hung kernel must not keep the GPU once the command has been killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(connection: Connection, target: str | None) -> None:
    """The child. Each message is a result, if there is one, and whether it can take a case."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        memory = HostMemory(target) if target else GpuMemory()
    except Exception as error:
        connection.send((Result("failed", message=_describe(error)), False))
        return
    connection.send((None, True))
    with contextlib.suppress(EOFError):
        while True:
            result = _run_case(connection.recv(), memory)
            connection.send((result, memory.is_usable()))


class _Worker:
    def __init__(self, target: str | None) -> None:
        # The driver's state does not survive a fork.
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, target), daemon=True)
        self._process.start()
        theirs.close()
        self.case: Case | None = None
        self._allow(_START_SECONDS)

    def _allow(self, seconds: float) -> None:
        self._allowed, self.deadline = seconds, time.monotonic() + seconds

    def give(self, case: Case, seconds: float) -> None:
        self.case = case
        self._allow(seconds)
        with contextlib.suppress(OSError):  # If it has died, `receive` says so.
            self.connection.send(case)

    def has_news(self) -> bool:
        return self.connection.poll() or time.monotonic() >= self.deadline

    def receive(self) -> tuple[Result | None, bool]:
        if not self.connection.poll():
            return Result("timed out", message=f"no answer in {self._allowed:g} s"), False
        try:
            result, can_go_on = self.connection.recv()
        except (EOFError, OSError):
            self._process.join(_EXIT_SECONDS)
            code = self._process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            return Result("crashed", message=f"the process ended: {cause}"), False
        return result, can_go_on

    def kill(self) -> None:
        self._process.kill()
        self.connection.close()

    def join(self) -> None:
        self._process.join(_EXIT_SECONDS)


def run(
    cases: Sequence[Case], target: str | None, jobs: int, seconds: float
) -> Iterator[tuple[Case, Result]]:
    """Yields results as they come. With no `target` to simulate, the cases run on the GPU."""
    waiting = collections.deque(cases)
    working: list[_Worker] = []
    killed: list[_Worker] = []
    start_failure = ""
    try:
        working.extend(_Worker(target) for _ in range(min(jobs, len(cases))))
        while working and (waiting or any(worker.case for worker in working)):
            soonest = min(worker.deadline for worker in working) - time.monotonic()
            wait([worker.connection for worker in working], min(max(soonest, 0), _START_SECONDS))
            for worker in [worker for worker in working if worker.has_news()]:
                case, (result, can_go_on) = worker.case, worker.receive()
                if can_go_on and waiting:
                    worker.give(waiting.popleft(), seconds)
                else:
                    worker.kill()
                    killed.append(worker)
                    working.remove(worker)
                    # One that could not start is not replaced: a GPU may admit only one process.
                    if case and waiting:
                        worker.join()
                        working.append(_Worker(target))
                if result and case:
                    yield case, result
                elif result:
                    start_failure = result.message
        if waiting:
            raise Error(f"cannot start a process to run the cases: {start_failure}")
    finally:
        for worker in working:
            worker.kill()
        for worker in killed + working:
            worker.join()

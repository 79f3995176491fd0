"""Running tasks in child processes, which are replaced when a kernel hangs or faults."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Generic, Protocol, TypeVar

from ..errors import Error

Task = TypeVar("Task")
Answer = TypeVar("Answer")
_Given = TypeVar("_Given", contravariant=True)
_Found = TypeVar("_Found", covariant=True)

_START_SECONDS = 120
_EXIT_SECONDS = 10

_THREAD_COUNTS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


class Server(Protocol[_Given, _Found]):
    """What runs in a child."""

    def serve(self, task: _Given, /) -> Iterable[_Found]: ...

    def is_usable(self) -> bool:
        """Asked after each task. If not, a fresh process takes the next one."""


@dataclass(frozen=True)
class Lost:
    """The process hung or died. It stands for all the answers that the task still owed."""

    is_hang: bool
    message: str
    answered: int = 0
    """How many answers to the task had come."""


@dataclass(frozen=True)
class _Idle:
    is_usable: bool


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """For the processes that start meanwhile, which fill the cores already."""
    saved = {name: os.environ[name] for name in _THREAD_COUNTS if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    try:
        yield
    finally:
        for name in _THREAD_COUNTS:
            del os.environ[name]
        os.environ.update(saved)


def _exit_with_parent() -> None:
    """A hung kernel must not keep the GPU once the command has been killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(connection: Connection, start: Callable[[], Server[Task, Answer]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        server = start()
    except Exception as error:
        connection.send(Lost(False, describe(error)))
        return
    connection.send(_Idle(True))
    with contextlib.suppress(EOFError):
        while True:
            for answer in server.serve(connection.recv()):
                connection.send(answer)
            connection.send(_Idle(server.is_usable()))


class _Worker(Generic[Task, Answer]):
    def __init__(self, start: Callable[[], Server[Task, Answer]]) -> None:
        # The driver's state does not survive a fork.
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, start), daemon=True)
        with _one_blas_thread():
            self._process.start()
        theirs.close()
        self.task: Task | None = None
        self.is_busy, self._answered = True, 0
        self.allow(_START_SECONDS)

    def allow(self, seconds: float) -> None:
        self._allowed, self.deadline = seconds, time.monotonic() + seconds

    def give(self, task: Task, seconds: float) -> None:
        self.task, self.is_busy, self._answered = task, True, 0
        self.allow(seconds)
        with contextlib.suppress(OSError):  # If it has died, `receive` says so.
            self.connection.send(task)

    def has_news(self) -> bool:
        return self.is_busy and (self.connection.poll() or time.monotonic() >= self.deadline)

    def receive(self) -> Answer | Lost | _Idle:
        if not self.connection.poll():
            return Lost(True, f"no answer in {self._allowed:g} s", self._answered)
        try:
            message: Answer | Lost | _Idle = self.connection.recv()
        except (EOFError, OSError):
            self._process.join(_EXIT_SECONDS)
            code = self._process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            return Lost(False, f"the process ended: {cause}", self._answered)
        self._answered += 1
        return message

    def kill(self) -> None:
        self._process.kill()
        self.connection.close()

    def join(self) -> None:
        self._process.join(_EXIT_SECONDS)


class Pool(Generic[Task, Answer]):
    """Up to `jobs` children, which have `seconds` for each answer. Use it in a `with`."""

    def __init__(
        self, start: Callable[[], Server[Task, Answer]], jobs: int, seconds: float
    ) -> None:
        self._start, self._jobs, self._seconds = start, jobs, seconds
        self._workers: list[_Worker[Task, Answer]] = []
        self._waiting: collections.deque[Task] = collections.deque()

    def __enter__(self) -> Pool[Task, Answer]:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            worker.kill()
        for worker in self._workers:
            worker.join()

    def add(self, task: Task) -> None:
        """Gives one more task to the run that is under way."""
        self._waiting.append(task)

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Answer | Lost]]:
        """Yields answers as they come. A task is drawn only shortly before it starts."""
        remaining = iter(tasks)
        while True:
            self._hand_out(remaining)
            busy = [worker for worker in self._workers if worker.is_busy]
            if not self._waiting and all(worker.task is None for worker in busy):
                return
            soonest = min(worker.deadline for worker in busy) - time.monotonic()
            wait([worker.connection for worker in busy], min(max(soonest, 0), _START_SECONDS))
            for worker in busy:
                if worker.has_news():
                    yield from self._hear(worker)

    def _hand_out(self, remaining: Iterator[Task]) -> None:
        for worker in self._workers:
            if not worker.is_busy and self._have_waiting(remaining, 1):
                worker.give(self._waiting.popleft(), self._seconds)
        while len(self._workers) < self._jobs:
            starting = sum(worker.is_busy and worker.task is None for worker in self._workers)
            if not self._have_waiting(remaining, starting + 1):
                break
            self._workers.append(_Worker(self._start))
        self._have_waiting(remaining, 1)

    def _have_waiting(self, remaining: Iterator[Task], count: int) -> bool:
        while len(self._waiting) < count and (task := next(remaining, None)) is not None:
            self._waiting.append(task)
        return len(self._waiting) >= count

    def _hear(self, worker: _Worker[Task, Answer]) -> Iterator[tuple[Task, Answer | Lost]]:
        task, message = worker.task, worker.receive()
        if isinstance(message, _Idle):
            worker.task, worker.is_busy = None, False
            if not message.is_usable:
                self._dismiss(worker)
            return
        if isinstance(message, Lost):
            self._dismiss(worker)
            if task is None:
                # One that could not start is not replaced: a GPU may admit only one process.
                self._jobs -= 1
                if not self._jobs:
                    raise Error(f"cannot start a process to run kernels: {message.message}")
        worker.allow(self._seconds)
        if task is not None:
            yield task, message

    def _dismiss(self, worker: _Worker[Task, Answer]) -> None:
        worker.kill()
        worker.join()
        self._workers.remove(worker)

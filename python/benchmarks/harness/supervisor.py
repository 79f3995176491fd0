"""Measures rows in a child process, and replaces the child if it fails.

A fault in a kernel ruins its process's CUDA context, and a kernel may hang. So
the child says what it is about to run; the next child skips that and goes on.
Children are forked, to spare them the imports, so this process never uses CUDA.
"""

import multiprocessing
import os
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from typing import Any

import torch

from harness.timing import Bench, explain
from problems.candidates import HostCandidate, Role, Row
from reports.results import Result

NOT_REACHED = "not reached"
SILENCE_SECONDS = 45
MOST_DEATHS = 2
"""A candidate that has ended this many children is given up."""


class ChildFailed(Exception):
    pass


Send = Callable[[Any], None]


def _serve(produce: Callable[[Send], None], pipe: Connection, other_end: Connection) -> None:
    other_end.close()  # Then sending fails, and this process ends, if its parent is killed.
    try:
        produce(pipe.send)
        pipe.send(None)
    except Exception as error:
        traceback.print_exc()
        pipe.send(ChildFailed(explain(error)))
    finally:
        os._exit(0)  # An orderly exit would wait for a kernel that hangs.


def messages(produce: Callable[[Send], None], deadline: float) -> Iterator[Any]:
    """What `produce(send)` sends from a new child, until it returns or `deadline` comes."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(produce, theirs, ours), daemon=True)
    child.start()
    theirs.close()
    try:
        while (left := deadline - time.monotonic()) > 0:
            if not ours.poll(min(left, SILENCE_SECONDS)):
                if left > SILENCE_SECONDS:
                    raise ChildFailed(f"no progress in {SILENCE_SECONDS} s")
            elif (message := ours.recv()) is None:
                return
            elif isinstance(message, ChildFailed):
                raise message
            else:
                yield message
        raise TimeoutError
    except EOFError:
        child.join(SILENCE_SECONDS)
        raise ChildFailed(f"the process ended with status {child.exitcode}") from None
    finally:
        child.kill()
        child.join(SILENCE_SECONDS)
        ours.close()


@dataclass(frozen=True)
class _Step:
    row: int
    candidate: tuple[str, str] | None = None
    """Its name and type. None while the row's operands are made."""
    config: int = 0


@dataclass
class _Progress:
    step: _Step = field(default_factory=lambda: _Step(0))
    done: set[tuple[str, str, str]] = field(default_factory=set)
    fatal: dict[tuple[int, Any], dict[int, str]] = field(default_factory=lambda: defaultdict(dict))


def _measure_row(index: int, row: Row, progress: _Progress, send: Send) -> None:
    send(_Step(index))
    torch.manual_seed(0)
    results = [
        (each, Result(row.name, each.name, each.role.value, dtype=each.dtype))
        for each in row.candidates()
    ]
    waiting = [(each, result) for each, result in results if result.key not in progress.done]
    # Announced, so that a row which is cut short is not judged without one of its peers.
    send([replace(result, failure=NOT_REACHED) for _, result in waiting])

    bench = Bench(row)
    for each, result in waiting:

        def starting(config: int, who: tuple[str, str] = (each.name, each.dtype)) -> None:
            send(_Step(index, who, config))

        starting(0)
        fatal = progress.fatal[index, (each.name, each.dtype)]
        is_host = isinstance(each, HostCandidate)
        if fatal and (is_host or each.role is Role.OURS or len(fatal) >= MOST_DEATHS):
            result.failure = next(iter(fatal.values()))
        elif is_host:
            result.microseconds = each.microseconds()
        else:
            result = bench.measure(each, starting, fatal)
        send(result)
        send(_Step(index))


def measure(rows: Sequence[Row], deadline: float) -> Iterator[Result]:
    """Yields results as they come. A later one replaces an earlier one of the same names."""
    progress = _Progress()

    def produce(send: Send) -> None:
        for index in range(progress.step.row, len(rows)):
            _measure_row(index, rows[index], progress, send)

    while progress.step.row < len(rows):
        try:
            with closing(messages(produce, deadline)) as received:
                for message in received:
                    if isinstance(message, _Step):
                        progress.step = message
                    elif isinstance(message, Result):
                        progress.done.add(message.key)
                        yield message
                    else:
                        yield from message
            return
        except TimeoutError:
            return
        except ChildFailed as error:
            step = progress.step
            fatal = progress.fatal[step.row, step.candidate]
            if step.candidate is not None and step.config not in fatal:
                fatal[step.config] = str(error)
                progress.step = _Step(step.row)
            else:
                yield Result(rows[step.row].name, "set-up", Role.PEER.value, failure=str(error))
                progress.step = _Step(step.row + 1)

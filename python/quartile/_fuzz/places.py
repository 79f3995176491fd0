"""The places where programs run, as a worker process holds them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._checking.memory import GpuMemory, HostMemory, Memory
from .._checking.workers import Lost
from .._frontend import TARGETS
from . import generator
from .check import CRASH, HANG, RIGHT, Check, Verdict
from .program import Program

GPU = "gpu"
PLACES = (GPU, *TARGETS)

_PROGRAMS_IN_A_PROCESS = 400
"""A kernel stays on the GPU until its process ends."""


class Task(NamedTuple):
    program: int | Program
    """A seed, or a program that need not be valid."""
    places: tuple[str, ...]


def open_place(name: str) -> Memory:
    return GpuMemory() if name == GPU else HostMemory(name)


def read_answer(task: Task, answer: tuple[str, Verdict] | Lost) -> tuple[str, Verdict]:
    """The place that an answer is about, and the verdict there."""
    if isinstance(answer, Lost):
        place = task.places[min(answer.answered, len(task.places) - 1)]
        return place, Verdict(HANG if answer.is_hang else CRASH, answer.message)
    return answer


class Server:
    """Answers a task with one verdict for each of its places, in order."""

    def __init__(self, places: Sequence[str], assemble: bool) -> None:
        # Nothing can be written under it, so the user's cache is not flooded.
        os.environ["QUARTILE_CACHE_DIR"] = os.devnull
        self._memories = {name: open_place(name) for name in places}
        self._assemble = assemble
        self._served = 0

    def serve(self, task: Task) -> Iterator[tuple[str, Verdict]]:
        self._served += 1
        if isinstance(task.program, int):
            program, check = generator.generate(task.program)
        else:
            program = task.program
            try:
                check = Check(program.define(), program.launch)
            except Exception:  # An edit has left it without a right result, so it has no verdict.
                return
        for place in task.places:
            verdict = check.judge(self._memories[place], self._assemble)
            if verdict.status == RIGHT and generator.CHAINED in program.features:
                verdict = verdict._replace(schedules=(*verdict.schedules, generator.CHAINED))
            yield place, verdict

    def is_usable(self) -> bool:
        are_sound = all(memory.is_usable() for memory in self._memories.values())
        return are_sound and self._served < _PROGRAMS_IN_A_PROCESS

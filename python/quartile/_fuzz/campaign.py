"""Checking many seeds, and counting the verdicts."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from .._checking.workers import Lost, Pool
from .check import FAULTS, NO_ROOM, REFUSED, RIGHT, Verdict
from .places import Server, Task, read_answer

_EXAMPLES = 5


def run(
    seeds: Iterable[int], places: Sequence[str], jobs: int, seconds: float, assemble: bool = False
) -> Iterator[tuple[int, str, Verdict]]:
    """Yields a seed, a place and the verdict there, as they come."""
    with Pool(functools.partial(Server, places, assemble), jobs, seconds) as pool:
        for task, answer in pool.run(Task(seed, tuple(places)) for seed in seeds):
            assert isinstance(task.program, int)
            if isinstance(answer, Lost) and (untried := task.places[answer.answered + 1 :]):
                pool.add(Task(task.program, untried))
            yield task.program, *read_answer(task, answer)


class Tally:
    """The verdicts in one place."""

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.schedules: Counter[str] = Counter()
        self._kinds: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], list[int]] = {}

    def add(self, seed: int, verdict: Verdict) -> None:
        self.statuses[verdict.status] += 1
        self.schedules.update(verdict.schedules)
        if verdict.status != RIGHT:
            kind = verdict.status, verdict.gist
            self._kinds[kind] += 1
            self._examples[kind] = sorted([*self._examples.get(kind, []), seed])[:_EXAMPLES]

    def has_faults(self) -> bool:
        return any(self.statuses[status] for status in FAULTS)

    def __str__(self) -> str:
        counts = [f"{self.statuses[each]} {each}" for each in (RIGHT, NO_ROOM, REFUSED, *FAULTS)]
        taken = [f"{count} {name}" for name, count in self.schedules.most_common()]
        lines = [
            f"{self.statuses.total()} programs: {', '.join(counts)}",
            f"among the right ones: {', '.join(taken) or 'none'}",
        ]
        for (status, gist), count in sorted(self._kinds.items()):
            examples = " ".join(map(str, self._examples[status, gist]))
            lines.append(f"{count} {status} (such as {examples}){gist and ': '}{gist}")
        return "\n  ".join(lines)

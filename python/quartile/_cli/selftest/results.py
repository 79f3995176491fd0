"""Running the cases, and what becomes of each."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._checking import workers
from ..._checking.memory import GpuMemory, HostMemory
from ..._checking.reference import WrongResult
from .cases import Case

PASSED = "passed"
NOT_RUN = "not run"


class Result(NamedTuple):
    status: str
    error: float | None = None
    """The largest difference from the reference, over the reference's root mean square."""
    message: str = ""


class _Server:
    def __init__(self, target: str | None) -> None:
        self._memory = HostMemory(target) if target else GpuMemory()

    def serve(self, case: Case) -> list[Result]:
        try:
            with self._memory.use():
                return [Result(PASSED, case.check(self._memory, **case.settings))]
        except WrongResult as wrong:
            return [Result("wrong", wrong.error, str(wrong))]
        except Exception as error:
            return [Result("failed", message=workers.describe(error))]

    def is_usable(self) -> bool:
        return self._memory.is_usable()


def run(
    cases: Sequence[Case], target: str | None, jobs: int, seconds: float
) -> Iterator[tuple[Case, Result]]:
    """Yields results as they come. With no `target` to simulate, the cases run on the GPU."""
    with workers.Pool(functools.partial(_Server, target), jobs, seconds) as pool:
        for case, result in pool.run(cases):
            if isinstance(result, workers.Lost):
                result = Result("timed out" if result.is_hang else "crashed", None, result.message)
            yield case, result

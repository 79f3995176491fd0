"""The record of a run, as it is kept in JSON."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Result:
    problem: str
    candidate: str
    role: str
    microseconds: float | None = None
    """None if there is no time, and then `failure` says why."""
    config: dict[str, Any] = field(default_factory=dict)
    error: float | None = None
    """The relative L2 error of the output."""
    failure: str | None = None
    search: list[dict[str, Any]] = field(default_factory=list)
    """Each configuration that was tried, with its time, its fault or that it does not fit."""
    dtype: str = "float16"

    @property
    def key(self) -> tuple[str, str, str]:
        return self.problem, self.candidate, self.dtype

    @property
    def title(self) -> str:
        return f"{self.problem}, {self.candidate} in {self.dtype}"


@dataclass
class Record:
    gpu: str
    versions: dict[str, str]
    problems: dict[str, str]
    """The goal of each problem that the run set out to measure."""
    results: list[Result] = field(default_factory=list)
    formats: dict[str, str] = field(default_factory=dict)
    """The format of the weights, for each problem that is a layer."""
    notes: list[str] = field(default_factory=list)

    def of(self, problem: str) -> list[Result]:
        return [result for result in self.results if result.problem == problem]

    def put(self, result: Result) -> None:
        """Adds `result`, in place of an earlier one for its problem, candidate and type."""
        keys = [each.key for each in self.results]
        if result.key in keys:
            self.results[keys.index(result.key)] = result
        else:
            self.results.append(result)

    def save(self, path: Path) -> None:
        """A run that is killed leaves a whole file."""
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Record":
        fields = json.loads(path.read_text())
        return cls(**{**fields, "results": [Result(**each) for each in fields["results"]]})

"""What a suite hands to the runner: rows, each a problem with its candidates."""

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16}
TOLERANCE = 1e-3
BFLOAT16_TOLERANCE = 8 * TOLERANCE
"""It has three bits fewer than float16."""

Config = dict[str, Any]


class Role(str, enum.Enum):
    OURS = "ours"
    PEER = "peer"
    """The fastest of a problem's peers is what its target refers to."""
    CONTEXT = "context"
    """Shown, but part of no ratio."""


@dataclass(frozen=True)
class Setting:
    target: str
    scratch: Path
    """A folder that lasts for the run."""
    multiprocessors: int = 1
    device: str = "cuda"
    has_data: bool = True
    """False while compiling ahead, when only shapes and strides matter."""
    gemm_source: tuple[Path, str] | None = None
    """A Triton source file, and the function in it that launches a float16 GEMM."""
    has_humming: bool = False

    @property
    def is_blackwell(self) -> bool:
        return self.target.startswith("sm_10")


class WrongResult(Exception):
    pass


@dataclass
class Check:
    outputs: Sequence[torch.Tensor]
    error: Callable[[], float]
    poison: int = 0xFF
    """As a byte. This one makes a NaN of every floating-point type."""
    tolerance: float = TOLERANCE

    def spoil(self) -> None:
        for output in self.outputs:
            output.view(torch.uint8).fill_(self.poison)

    def verify(self) -> float:
        if not (error := self.error()) < self.tolerance:
            raise WrongResult(f"relative error {error:.2g}")
        return error


def relative_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    return ((found.double() - expected).norm() / expected.norm()).item()


def close_to(output: torch.Tensor, reference: Callable[[], torch.Tensor]) -> Check:
    """`reference` gives float64 values, and runs only if they are needed."""
    reference = functools.cache(reference)
    tolerance = BFLOAT16_TOLERANCE if output.dtype == torch.bfloat16 else TOLERANCE
    return Check([output], lambda: relative_error(output, reference()), tolerance=tolerance)


@dataclass
class Candidate:
    """`run(*inputs, **config)` fills the outputs of `check`. The best config counts."""

    name: str
    role: Role
    run: Callable[..., object]
    inputs: Sequence[Any]
    """What is rotated: tensors, scaled tensors and lists of them."""
    check: Check
    configs: Sequence[Config] = ({},)
    compiles_ahead: bool = True
    """False if `run` on host arrays would do anything but launch tile kernels and `torch.mm`."""
    dtype: str = "float16"
    """Of its 16-bit arrays. A peer that runs in only one type stands for both."""


def in_both_types(make: Callable[[torch.dtype], Sequence[Candidate]]) -> list[Candidate]:
    return [replace(each, dtype=name) for name, dtype in DTYPES.items() for each in make(dtype)]


@dataclass
class HostCandidate:
    """Work on the host, which times itself."""

    name: str
    role: Role
    microseconds: Callable[[], float]
    dtype: str = "float16"


@dataclass
class Row:
    name: str
    goal: str
    """A key of `reports.goals.GOALS`."""
    candidates: Callable[[], Sequence[Candidate | HostCandidate]]
    """Makes the operands too, so a row holds no memory until its turn."""
    flops: float = 0
    share_read: float = 1
    """How much of its inputs a call reads."""
    format: str | None = None
    """That of a layer's weights, for the goal that compares the 16-bit types."""
    warm_ups: Sequence[Callable[[], object]] = ()
    """They fill the caches of peers that cannot compile without the GPU."""


def label(*extents: int) -> str:
    return "x".join(map(str, extents))

"""Which targets a GPU can run, and which of them it gets.

A target's suffix says where its code runs. `sm_90a` needs exactly compute capability 9.0.
`sm_120f` runs on the later GPUs of its major version too. Plain PTX, such as `sm_80`'s, runs on
every later GPU, once it has been assembled for that GPU.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from .._native import cost, runtime
from ..errors import LaunchError

Capability = tuple[int, int]

_REACHES = ("", "f", "a")
"""The suffixes, from the one that runs on most GPUs to the one that runs on fewest."""


class _Name(NamedTuple):
    """Of two targets that a GPU can run, the greater is the nearer to it."""

    capability: Capability
    narrowness: int

    @property
    def suffix(self) -> str:
        return _REACHES[self.narrowness]


def _parse(target: str) -> _Name:
    suffix = target[-1] if target[-1] in _REACHES else ""
    number = int(target.removeprefix("sm_").removesuffix(suffix))
    return _Name(divmod(number, 10), _REACHES.index(suffix))


def _spell(capability: Capability) -> str:
    return "{}.{}".format(*capability)


def is_portable(target: str) -> bool:
    """Whether the target's PTX runs on later major versions."""
    return not _parse(target).suffix


def _find_obstacle(gpu: runtime.GpuProperties, target: str) -> str | None:
    """What the target needs and the GPU lacks."""
    name, capability = _parse(target), (gpu.major, gpu.minor)
    wanted = f"compute capability {_spell(name.capability)}"
    if name.suffix == "a" and capability != name.capability:
        return f"exactly {wanted}"
    if name.suffix == "f" and (gpu.major != name.capability[0] or capability < name.capability):
        return f"{wanted} or a later {name.capability[0]}.x"
    if capability < name.capability:
        return f"{wanted} or later"
    if gpu.shared_bytes < (shared_bytes := cost.TARGETS[target].shared_bytes):
        return f"{shared_bytes >> 10} KiB of shared memory, not {gpu.shared_bytes >> 10}"
    return None


def list_runnable(gpu: runtime.GpuProperties) -> list[str]:
    """The targets that the GPU can run, the nearest first."""
    runnable = (target for target in cost.TARGETS if not _find_obstacle(gpu, target))
    return sorted(runnable, key=_parse, reverse=True)


def choose(gpu: runtime.GpuProperties) -> str:
    """The target that `QUARTILE_TARGET` names, or else the nearest."""
    capability, runnable = (gpu.major, gpu.minor), list_runnable(gpu)
    subject = f"the {gpu.name} (compute capability {_spell(capability)})"
    if not runnable:
        portable = sorted(filter(is_portable, cost.TARGETS), key=_parse)
        earlier = [each for each in portable if _parse(each).capability <= capability]
        nearest = earlier[-1] if earlier else portable[0]
        raise LaunchError(
            f"{subject} is not supported: {nearest} needs {_find_obstacle(gpu, nearest)}; "
            f"qt.simulate runs any of the targets, which are {', '.join(cost.TARGETS)}"
        )
    chosen = os.environ.get("QUARTILE_TARGET") or runnable[0]
    if chosen in runnable:
        return chosen
    if chosen in cost.TARGETS:
        fault = f"which needs {_find_obstacle(gpu, chosen)}"
    else:
        fault = "which is not a target"
    raise LaunchError(
        f"QUARTILE_TARGET is {chosen!r}, {fault}; {subject} can run {', '.join(runnable)}"
    )


def find_architecture(gpu: runtime.GpuProperties, target: str) -> str:
    """What the target's PTX must be assembled for, to load on a GPU that can run it.

    A plain target's cubin would load on some later GPUs of its major version, but not on those
    of Jetson boards, and it would not be scheduled for them.
    """
    return f"sm_{gpu.major}{gpu.minor}" if is_portable(target) else target

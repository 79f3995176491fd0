"""Where a launch runs: on the arrays' GPU, or in the simulator."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from .._frontend import TARGETS, name_pointers
from .._native import runtime, simulator
from .._roofline import GPUS
from ..errors import ArgumentError, Error, LaunchError, SimulationError
from ..language._settings import use_default_target
from ..sim import _assembly, _checks
from . import gpu_targets, ptxas
from .compiled import CompiledKernel

DEFAULT_TARGET = "sm_100a"
_HOST = -1

_assembly.use(lambda *kernel: ptxas.assemble(*kernel).report)
use_default_target(lambda: select(None).target)


@dataclass(frozen=True)
class Backend(ABC):
    name: str
    target: str
    multiprocessors: int
    key: int
    """Backends with the same key can run each other's loaded kernels."""
    error: type[Error]
    seed: int = 0
    launches: bool = True

    @abstractmethod
    def prepare(self, compiled: CompiledKernel) -> runtime.Launcher:
        """Finishes the compilation, and returns a launcher that may not be loaded yet."""

    @abstractmethod
    def load(self, compiled: CompiledKernel, launcher: runtime.Launcher) -> None: ...

    def current_stream(self) -> int:
        """The stream for a launch without arrays."""
        return 0


class Simulator(Backend):
    def __init__(self, target: str, seed: int = 0) -> None:
        if target not in TARGETS:
            raise ArgumentError(f"cannot simulate {target!r}; the targets are {', '.join(TARGETS)}")
        if not isinstance(seed, int) or not 0 <= seed < 2**64:
            raise ArgumentError(f"seed must be an integer in [0, 2^64), not {seed!r}")
        key = ~TARGETS.index(target)
        name = f"simulated {target}"
        super().__init__(name, target, GPUS[target].multiprocessors, key, SimulationError, seed)

    def prepare(self, compiled: CompiledKernel) -> runtime.Launcher:
        return runtime.Launcher(compiled.manifest)

    def load(self, compiled: CompiledKernel, launcher: runtime.Launcher) -> None:
        device = simulator.device(name_pointers(compiled._arguments))
        if message := launcher.load(device, compiled.asm["ptx"]):
            raise SimulationError(message)


class Gpu(Backend):
    def __init__(self, ordinal: int) -> None:
        gpus = runtime.query_cuda()[1]
        if ordinal >= len(gpus):
            raise LaunchError(f"an array is on GPU {ordinal}, but the driver has {len(gpus)}")
        gpu = gpus[ordinal]
        target = gpu_targets.choose(gpu)
        super().__init__(gpu.name, target, gpu.multiprocessors, ordinal, LaunchError)
        self.architecture = gpu_targets.find_architecture(gpu, target)
        # A module is never unloaded, so each is loaded only once.
        self._launchers: dict[str, runtime.Launcher] = {}

    @functools.cached_property
    def _device(self) -> object:
        return runtime.open_gpu(self.key)

    def find_assembler(self) -> ptxas.Ptxas | None:
        """None if the driver itself is to assemble the PTX."""
        driver = driver_release()
        # The driver knows its GPU, which may be newer than any ptxas here.
        if self.architecture != self.target and driver >= ptxas.least_release(self.target):
            return None
        return ptxas.find_for_driver(self.target, driver)

    def prepare(self, compiled: CompiledKernel) -> runtime.Launcher:
        if assembler := self.find_assembler():
            compiled._assemble_with(assembler, self.architecture)
        return self._launchers.setdefault(compiled.hash, runtime.Launcher(compiled.manifest))

    def load(self, compiled: CompiledKernel, launcher: runtime.Launcher) -> None:
        image = compiled.asm["cubin" if self.find_assembler() else "ptx"]
        if message := launcher.load(self._device, os.fsencode(image)):
            raise LaunchError(f"{compiled.name}: {message}")

    def current_stream(self) -> int:
        torch = sys.modules.get("torch")
        if torch is None or not torch.cuda.is_initialized():
            return 0
        return int(torch.cuda.current_stream(self.key).cuda_stream)


class Rehearsal(Backend):
    """Makes kernels ready for another backend, and runs none."""

    def __init__(self, real: Backend) -> None:
        facts = real.name, real.target, real.multiprocessors, real.key, real.error
        super().__init__(*facts, launches=False)
        self._real = real

    def prepare(self, compiled: CompiledKernel) -> runtime.Launcher:
        return self._real.prepare(compiled)

    def load(self, compiled: CompiledKernel, launcher: runtime.Launcher) -> None:
        self._real.load(compiled, launcher)


_chosen: ContextVar[Simulator | Rehearsal | None] = ContextVar("backend", default=None)


@contextmanager
def simulate(
    target: str = DEFAULT_TARGET,
    seed: int = 0,
    *,
    strict: bool | None = None,
    waive: str | Iterable[str] = (),
    global_races: bool | None = None,
) -> Iterator[None]:
    """Runs this thread's launches in the simulator, on host arrays.

    `seed` chooses the order of warps and of asynchronous operations. `strict` adds the rules
    of PTX that GPUs forgive; by default `QUARTILE_SIM_STRICT` decides. `waive` names checks
    to leave out. `global_races` looks for races between programs on global memory; by default
    `QUARTILE_SIM_GLOBAL_RACES` decides.
    """
    token = _chosen.set(Simulator(target, seed))
    try:
        with _checks.choose(strict, waive, global_races):
            yield
    finally:
        _chosen.reset(token)


@contextmanager
def compile_only(device: object = None) -> Iterator[None]:
    """Inside, this thread's launches compile and load their kernels, and run nothing.

    The arrays may then be on the host, where memory that is never touched costs nothing.

    Args:
        device: Where the kernels will run, such as "cuda:1". By default that is the simulator
            if one is chosen, or else the current GPU.
    """
    token = _chosen.set(Rehearsal(for_device(str(device), compile_only=True)))
    try:
        yield
    finally:
        _chosen.reset(token)


def is_rehearsing() -> bool:
    return isinstance(_chosen.get(), Rehearsal)


@functools.cache
def has_gpu() -> bool:
    try:
        return bool(runtime.query_cuda()[1])
    except LaunchError:
        return False


@functools.cache
def driver_release() -> ptxas.Release:
    """The release of CUDA that the driver is for."""
    version = runtime.query_cuda()[0]
    return version // 1000, version % 1000 // 10


@functools.cache
def _gpu(ordinal: int) -> Gpu:
    if os.environ.get("QUARTILE_SIMULATE"):
        raise _needs_host_arrays(ordinal, "QUARTILE_SIMULATE is set")
    return Gpu(ordinal)


def _needs_host_arrays(ordinal: int, reason: str) -> LaunchError:
    return LaunchError(
        f"{reason}, and the simulator runs on host arrays, but these are on GPU {ordinal}"
    )


@functools.cache
def _default_simulator() -> Simulator:
    warnings.warn(
        f"no GPU found: kernels run in the simulator, as {DEFAULT_TARGET}; "
        "choose with qt.simulate(target) or QUARTILE_SIMULATE",
        stacklevel=3,
    )
    return Simulator(DEFAULT_TARGET)


def select(ordinal: int | None, compile_only: bool = False) -> Backend:
    """The backend for arrays on a GPU, on the host (-1), or for no arrays (None)."""
    simulation = _chosen.get()
    if isinstance(simulation, Rehearsal):
        return simulation
    if ordinal is not None and ordinal != _HOST:
        if simulation is None:
            return _gpu(ordinal)
        if not compile_only:
            raise _needs_host_arrays(ordinal, "the launch is inside qt.simulate")
    if simulation is not None:
        return simulation
    if target := os.environ.get("QUARTILE_SIMULATE"):
        return Simulator(target)
    if not has_gpu():
        return _default_simulator()
    if ordinal is None or compile_only:
        return _gpu(runtime.current_gpu())
    raise LaunchError(
        "the arrays are on the host; move them to the GPU, or launch inside qt.simulate(target)"
    )


def for_device(device: str, compile_only: bool = False) -> Backend:
    """The backend for arrays whose `Layout.device` is `device`."""
    kind, _, ordinal = device.partition(":")
    if kind != "cuda":
        return select(_HOST, compile_only)
    return select(int(ordinal) if ordinal else None, compile_only)

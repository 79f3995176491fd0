"""Running a program on a GPU or in the simulator, and judging what it did."""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _frontend
from .._arguments import view
from .._arrays import Array as Placed
from .._checking import reference
from .._checking.memory import Memory
from .._checking.reference import WrongResult
from .._checking.workers import describe
from .._formats.tensor import ScaledTensor
from .._runtime.backend import Backend
from .._runtime.compiled import CompiledKernel
from .._runtime.jit import JITFunction, _Variant
from .._signature import Options
from ..errors import CompileError, LaunchError, OutOfResources, SimulationError
from .data import Data, ScaledData, window
from .program import Array, Launch, Scaled
from .reference import expect

RIGHT, NO_ROOM, REFUSED = "right", "out of resources", "refused"
WRONG, INTERNAL, REPORTED, CRASH, HANG = "wrong", "internal", "simulator report", "crash", "hang"
FAULTS = (WRONG, INTERNAL, REPORTED, CRASH, HANG)

_COMPILER_TERMS = re.compile(
    r"'\w+\.[\w.]+'|\b(tile|tilegpu|nvvm|llvm|arith|scf)\.[a-z_]+|tensor<|\bring\b|\bptxas\b"
    r"|legaliz|dominat|internal|invariant|LLVM"
)

_REMARKS = {
    "pair": "a pair of CTAs shares",
    "multicast": "two CTAs share",
    "split": "K is split",
    "teams": "warps share each step along K",
    "TMA": "is loaded by TMA",
    "raised": "becomes a tile of a view",
    "cp.async": "pipelined with cp.async",
    "vector": "is computed by threads",
    "TMA store": "is stored by TMA",
    "in place": "sum in tensor memory",
    "tensor factor": "is a factor in tensor memory",
    "early load": "this load runs one trip ahead",
    "skewed": "the work on it run a trip ahead",
}


class Verdict(NamedTuple):
    status: str
    message: str = ""
    schedules: tuple[str, ...] = ()
    """Those that the compiler took, if the program was right."""

    @property
    def gist(self) -> str:
        """The message without what differs between two programs that have the same fault."""
        if self.status in (WRONG, HANG, NO_ROOM):
            return ""
        headline = self.message.partition("\n")[0]
        headline = re.sub(r"\S+:\d+:\d+: error: ", "", headline)
        return re.sub(r"\b(0x[0-9a-f]+|\d+)|(?<=[a-z])\d+\b", "#", headline)[:100]


class _Kernel(JITFunction):
    """Compiles once for a GPU and for the simulator of its target."""

    def __init__(self, function: Callable[..., None], clusters: int) -> None:
        super().__init__(function)
        self._clusters = clusters
        self._tile_irs: dict[str, str] = {}
        self._compiled: dict[tuple[str, str], CompiledKernel] = {}

    def _compile(self, arguments: dict[str, Any], options: Options, backend: Backend) -> _Variant:
        signature = repr((arguments, options))
        if signature not in self._tile_irs:
            self._tile_irs[signature] = _frontend.generate(self, arguments, options, backend.target)
        key = self._tile_irs[signature], backend.target
        if key not in self._compiled:
            self._compiled[key] = CompiledKernel(self.name, *key)
        launcher = backend.prepare(self._compiled[key])
        launcher.limit_clusters(self._clusters)
        return _Variant(self._compiled[key], launcher, ())


def _place_scaled(memory: Memory, scaled: Scaled, data: ScaledData) -> ScaledTensor:
    scales = reference.block(data.scales) if scaled.layout == "blocked" else data.scales
    values, layout, factor = data.data, scaled.layout, data.global_scale
    if layout == "packed":
        packed = ScaledTensor(values, scales, scaled.format)._pack()
        values, scales, layout = packed.data, packed.scales, packed.scale_layout
    return ScaledTensor(
        memory.put(values),
        memory.put(scales),
        scaled.format,
        scale_layout=layout,
        global_scale=memory.put(factor) if isinstance(factor, np.ndarray) else factor,
    )


def _read_scaled(memory: Memory, scaled: Scaled, tensor: ScaledTensor) -> NDArray[Any]:
    scales = memory.get(tensor.scales)
    if scaled.layout == "blocked":
        *_, rows, depth = scaled.shape
        scales = reference.unblock(scales, rows, depth // reference.BLOCKS[scaled.format])
    values = reference.decode(memory.get(tensor.data), scales, scaled.format)
    return values.ravel() * (scaled.global_scale or 1)


def _require_equal(name: str, found: NDArray[Any], expected: NDArray[Any]) -> None:
    found = found.astype(expected.dtype, copy=False)
    wrong = np.flatnonzero((found != expected) & ~(np.isnan(found) & np.isnan(expected)))
    if wrong.size:
        raise WrongResult(
            f"{wrong.size} of the {found.size} elements of {name} are wrong; "
            f"the first is {found[wrong[0]]:g} at offset {wrong[0]}, for {expected[wrong[0]]:g}"
        )


class Check:
    """A kernel with its data and its right result, ready to run in any number of places."""

    def __init__(self, function: Callable[..., None], launch: Launch) -> None:
        self._launch, self._data = launch, Data(launch)
        self._expected = expect(function, launch, self._data)
        self._kernel = _Kernel(function, launch.clusters)

    def judge(self, memory: Memory, assemble: bool = False) -> Verdict:
        """With `assemble`, a simulated kernel must get through ptxas too."""
        try:
            with memory.use(self._launch.seed % 2**64):
                compiled = self._run(memory)
            if assemble:
                compiled.assemble()
        except WrongResult as wrong:
            return Verdict(WRONG, str(wrong))
        except OutOfResources as error:
            return Verdict(NO_ROOM, str(error))
        except SimulationError as error:
            return Verdict(REPORTED, str(error))
        except Exception as error:
            if not memory.is_usable():
                return Verdict(CRASH, describe(error))
            headline = str(error).partition("\n")[0]
            is_refusal = isinstance(error, CompileError | LaunchError)
            if is_refusal and not _COMPILER_TERMS.search(headline) and "CUDA_" not in headline:
                return Verdict(REFUSED, str(error))
            return Verdict(INTERNAL, describe(error))
        return Verdict(RIGHT, schedules=tuple(self._find_schedules(compiled)))

    def _run(self, memory: Memory) -> CompiledKernel:
        launch, data = self._launch, self._data
        storages = {name: memory.put(flat) for name, flat in data.flat.items()}
        arguments: dict[str, Any] = {}
        for name, argument in launch.arguments.items():
            if isinstance(argument, Array):
                select = functools.partial(
                    window, storage=launch.storages[argument.storage], array=argument
                )
                part = memory.part(storages[argument.storage], select)
                arguments[name] = view(part) if argument.is_view else part
            elif isinstance(argument, Scaled):
                arguments[name] = _place_scaled(memory, argument, data.scaled[name])
            else:
                arguments[name] = argument
        compiled = self._kernel[launch.grid](*arguments.values(), **launch.options)
        self._compare(memory, storages, arguments)
        return compiled

    def _compare(
        self, memory: Memory, storages: dict[str, Placed], arguments: dict[str, Any]
    ) -> None:
        for name, placed in storages.items():
            found = memory.get(placed)
            if name in self._expected:
                _require_equal(name, found, self._expected[name])
            elif found.tobytes() != self._data.flat[name].tobytes():
                raise WrongResult(f"the input {name} has been overwritten")
        for name, argument in self._launch.arguments.items():
            if isinstance(argument, Scaled) and argument.is_output:
                found = _read_scaled(memory, argument, arguments[name])
                _require_equal(name, found, self._expected[name])

    def _find_schedules(self, compiled: CompiledKernel) -> Iterator[str]:
        remarks = "\n".join(compiled.remarks)
        yield from (name for name, words in _REMARKS.items() if words in remarks)
        has_turns = math.prod(self._launch.grid) > self._launch.clusters
        if has_turns and json.loads(compiled.manifest)["persistent"]:
            yield "persistent"

from collections.abc import Callable, Sequence
from typing import Any

def describe_array(
    array: object, /
) -> tuple[tuple[int, ...], tuple[int, ...], str, int, int, bool] | None:
    """Shape, strides in elements, dtype, CUDA ordinal or -1, address, and whether read-only."""

def identify_array(array: object, /) -> bytes | None: ...
def inspect_call(args: tuple[Any, ...], kwargs: dict[str, Any], /) -> tuple[bool, list[Any]]:
    """Whether a call needs PyTorch's dispatcher, and its tensors that autograd may follow."""

def is_dtype(name: str, /) -> bool: ...

class GpuProperties:
    name: str
    major: int
    minor: int
    multiprocessors: int
    shared_bytes: int

def query_cuda() -> tuple[int, list[GpuProperties]]: ...
def current_gpu() -> int: ...
def open_gpu(ordinal: int, /) -> object: ...

class Launcher:
    def __init__(self, manifest: str, /) -> None: ...
    def make_cooperative(self) -> None: ...
    def limit_clusters(self, count: int, /) -> None: ...
    def load(self, device: object, image: str | bytes, /) -> str:
        """Returns what went wrong, or the empty string."""

class Parameter:
    def __init__(
        self,
        name: str,
        is_constexpr: bool,
        on_one: bool,
        on_alignment: bool,
        dtype: str,
        pointee: str,
        /,
    ) -> None: ...

def make_dispatchers(
    name: str, parameters: Sequence[Parameter], options: Sequence[str], tells_autograd: bool, /
) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """One launches and one only compiles; each takes `kernel, grid, *args, **kwargs`.

    The third launches on a stream, or None, which follows the grid.
    """

class Replayer:
    def __init__(
        self, function: Callable[..., list[Any]], make_allocator: Callable[..., Any], /
    ) -> None: ...
    def __call__(self, settings: object, /, *inputs: object) -> list[Any]:
        """`function(settings, *inputs)`, by its recorded launches if it has had such a call."""

from collections.abc import Sequence
from typing import Any

class Kernel:
    def __init__(self, ptx: bytes, entry: bytes, /) -> None: ...
    @property
    def parameters(self) -> list[tuple[str, str, int]]: ...
    def count_resident_clusters(self, threads: int, cluster: int, shared_bytes: int, /) -> int: ...
    def launch(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        cluster: Sequence[int] | None,
        shared_bytes: int,
        values: Sequence[bytes],
        buffers: Sequence[tuple[int, int, bool, str, int, int]],
        seed: int,
        checks: tuple[bool, Sequence[str], bool],
        max_steps: int | None,
        /,
    ) -> None: ...

class Recording:
    @property
    def ptx(self) -> str: ...
    def may_spill(self) -> bool: ...
    def predict(
        self,
        gpu: object,
        warm: bool,
        registers: int | None,
        serializes: bool,
        spills: tuple[int, int, int],
        /,
    ) -> dict[str, Any]: ...

def encode_tensor_map(
    address: int,
    element: int,
    extents: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    /,
) -> bytes: ...
def capacities(target: str, /) -> tuple[int, int]: ...
def checks() -> list[tuple[str, bool]]: ...
def device(signature: Sequence[tuple[str, int]] = ...) -> object: ...

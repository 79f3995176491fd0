from collections.abc import Sequence

class Rates:
    name: str
    multiprocessors: int
    shared_bytes_per_cycle: int
    def get_flops_per_cycle(self, element_bits: int, /) -> float: ...

class Target:
    rates: Rates
    shared_bytes: int
    ptx_version: int
    has_clusters: bool
    has_pairs: bool
    has_block_scales: bool
    multiplies_by_warps: bool

TARGETS: dict[str, Target]

class Constants:
    def __getattr__(self, name: str, /) -> float: ...
    def __setattr__(self, name: str, value: float, /) -> None: ...

class Extent:
    def __init__(self, copies: int, sides: Sequence[int], /) -> None: ...

class Product:
    def __init__(
        self,
        extents: Sequence[Extent],
        depth: int,
        bits: Sequence[int],
        has_mx_scales: bool,
        has_partial_sums: bool,
        allows_clusters: bool,
        ordered_splits: int,
        is_packed: bool,
        multiplies_fp8: bool,
        /,
    ) -> None: ...

class Schedule:
    sides: list[int]
    depth: int
    parts: int
    splits: int
    is_persistent: bool
    residents: int
    warps: int
    def __init__(
        self,
        sides: Sequence[int],
        depth: int,
        parts: int,
        splits: int,
        is_persistent: bool,
        residents: int,
        /,
    ) -> None: ...

def count_ordered_splits(columns: int, depth: int, multiprocessors: int, /) -> int: ...
def find_roofline(
    rates: Rates, dram_bytes: float, shared_bytes: float, tensor_cycles: float, busy_sms: float, /
) -> tuple[float, float, float]: ...
def estimate_microseconds(
    target: Target,
    multiprocessors: int,
    product: Product,
    schedule: Schedule,
    constants: Constants,
    /,
) -> float: ...
def rank_schedules(
    target: Target, multiprocessors: int, product: Product, tiles: Sequence[Sequence[int]], /
) -> list[Schedule]: ...

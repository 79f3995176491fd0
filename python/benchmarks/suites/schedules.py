"""What a launch option gains: a ten-line kernel with it, beside the same kernel without."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import quartile as qt
from problems import operands
from problems.candidates import Candidate, Config, Role, Row, Setting, close_to, label
from suites.kernels.user_kernels import linear

Shape = tuple[int, int, int]
Variants = Mapping[str, Sequence[Config]]
"""The configurations of each column. The first is compared with the second."""

WIDE, SMALL, FP4 = (
    {"BM": M, "BN": N, "BK": K} for M, N, K in [(128, 256, 64), (64, 128, 64), (128, 128, 256)]
)
FEW_TOKENS = [(16, 3584, 18944), (16, 4096, 11008), (16, 4608, 3584), (16, 8192, 2048)]
PARTIAL_WAVES = [(4096, 4096, 4096), (3072, 3072, 8192), (2304, 2048, 8192), (1536, 2048, 16384)]
STORES = [
    ("float16", WIDE, (4096, 4096, 4096)),
    ("float16", WIDE, (8192, 8192, 512)),
    ("float16", SMALL, (4096, 4096, 4096)),
    ("nvfp4", FP4, (4096, 4096, 4096)),
    ("nvfp4", FP4, (8192, 8192, 512)),
]


def ways_to_fill() -> Variants:
    tiles = [{"BM": 16, "BN": 64, "BK": depth} for depth in (256, 512)]

    def unsplit(*warps: int) -> list[Config]:
        return [tile | {"num_warps": each, "split_k": 1} for tile in tiles for each in warps]

    return {"By default": tiles, "One warpgroup": unsplit(4), "Teams alone": unsplit(8, 16)}


def with_and_without(option: str, tile: Config) -> Variants:
    return {"With": [tile | {option: True}], "Without": [tile | {option: False}]}


def candidates(setting: Setting, format: str, shape: Shape, variants: Variants) -> list[Candidate]:
    """Both operands have `format`, but "packed" is float16 by packed NVFP4."""
    M, N, K = shape
    if format == "float16":
        plain = inputs = [operands.normal(setting, rows, K) for rows in (M, N)]
    elif format == "packed":
        plain = [operands.normal(setting, M, K), operands.weights(setting, "nvfp4", N, K)]
        inputs = [plain[0], operands.packed(setting, plain[1])]
    else:
        plain = [operands.nvfp4(setting, rows, K) for rows in (M, N)]
        inputs = [operands.blocked(setting, each) for each in plain]
    out = operands.empty(setting, M, N)
    check = close_to(out, functools.partial(operands.product, setting, *plain))

    def run(*factors: object, **config: int) -> None:
        views = (each if isinstance(each, qt.ScaledTensor) else qt.view(each) for each in factors)
        linear[qt.cdiv(M, config["BM"]), qt.cdiv(N, config["BN"])](*views, qt.view(out), **config)

    return [
        Candidate(name, role, run, inputs, check, configs)
        for (name, configs), role in zip(variants.items(), Role, strict=False)
    ]


def rows(setting: Setting) -> Iterator[Row]:
    def row(goal: str, name: str, format: str, shape: Shape, variants: Variants) -> Row:
        make = functools.partial(candidates, setting, format, shape, variants)
        return Row(f"{name}, {label(*shape)}", goal, make, 2 * shape[0] * shape[1] * shape[2])

    for shape in FEW_TOKENS:
        yield row("filling", "float16 by packed NVFP4", "packed", shape, ways_to_fill())
    for shape in PARTIAL_WAVES:
        yield row("stream_k", "Stream-K", "float16", shape, with_and_without("stream_k", WIDE))
    for format, tile, shape in STORES:
        name = f"Stores of {label(tile['BM'], tile['BN'])}, {format}"
        yield row("async_stores", name, format, shape, with_and_without("async_stores", tile))

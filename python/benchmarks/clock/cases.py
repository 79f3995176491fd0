"""The problems, each with good and bad settings.

A problem is fitted or held out as a whole. Those that are held out were chosen before they were
timed. The gated product and the logarithm of a sum are never fitted.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from unittest import mock

import torch

import quartile as qt
from peers import same_source, triton_nvfp4
from problems import operands
from problems.candidates import Config, Setting
from quartile.ops import _plans, _tiles

_SUITES = Path(__file__).parents[1] / "suites" / "kernels"
_OWN = Path(__file__).with_name("kernels.py")
FITTED, HELD_OUT = "fitted", "held out"


class Problem(NamedTuple):
    set: str
    family: str
    compiler: str
    name: str
    arrays: Callable[[Setting], list[Any]]
    run: Callable[..., object]
    """Takes the arrays, and a config by name."""
    configs: Sequence[Config]
    is_warm: bool = False
    """Whether every call uses the same arrays, which then stay in L2."""

    @property
    def title(self) -> str:
        return f"{self.name} by {self.compiler}"


def load(compiler: str, path: Path = _OWN) -> ModuleType:
    return same_source.load(path, compiler)


def _normal(*shapes: Sequence[int], dtype: torch.dtype = torch.float16) -> Callable[..., list[Any]]:
    return lambda setting: [operands.normal(setting, *shape, dtype=dtype) for shape in shapes]


def _configs(names: str, *rows: Sequence[Any]) -> list[Config]:
    return [dict(zip(names.split(), row, strict=False)) for row in rows]


def _matmul(
    key: str, compiler: str, kernel: str, shape: Sequence[int], *tiles: Sequence[int]
) -> Problem:
    M, N, K = shape

    def run(*arrays: Any, BM: int, BN: int, **config: int) -> None:
        launch = getattr(load(compiler), f"matmul_{kernel}")[qt.cdiv(M, BM), N // BN]
        launch(*arrays, M, N, K, BM, BN, **config)

    configs = _configs("BM BN BK num_warps num_stages", *tiles)
    name = f"float16 {M}x{N}x{K} through {kernel}"
    return Problem(key, "GEMM", compiler, name, _normal((M, K), (N, K), (M, N)), run, configs)


def _ordered(key: str, M: int, N: int, K: int) -> Problem:
    """Too large for L2, so that the order of the tiles can matter."""

    def run(*arrays: Any, BM: int, BN: int, GROUP: int, **config: int) -> None:
        launch = load("Triton").matmul_in_groups[(M // BM * N // BN,)]
        launch(*arrays, M, N, K, BM, BN, 64, GROUP, **config)

    tiles = (128, 256, 8, 3), (128, 128, 4, 3)
    rows = [(*tile, group) for tile in tiles for group in (1, 8)]
    configs, name = _configs("BM BN num_warps num_stages GROUP", *rows), f"{M}x{N}x{K} in groups"
    return Problem(key, "GEMM", "Triton", name, _normal((M, K), (N, K), (M, N)), run, configs)


def _matmuls() -> Iterator[Problem]:
    tall = [(128, 256, 64, 8, 3), (128, 128, 64, 4, 4), (128, 128, 64, 8, 2), (64, 128, 32, 4, 4)]
    tall += [(64, 64, 64, 4, 3), (32, 64, 32, 4, 2)]
    flat = [(16, 64, 128, 4, 4), (16, 32, 64, 4, 2), (64, 64, 128, 4, 5), (64, 256, 64, 8, 3)]
    others = [(256, 128, 64, 8, 3), (128, 128, 64, 8, 3), (128, 64, 128, 4, 3), (64, 256, 32, 4, 5)]
    others += [(128, 128, 32, 4, 3), (64, 32, 64, 2, 3)]
    narrow = [(32, 128, 64, 4, 4), (32, 64, 256, 4, 3), (32, 32, 128, 2, 3), (64, 128, 128, 8, 2)]
    for kernel in ("pointers", "descriptors"):
        for key, shape, tiles in (
            (FITTED, (2048, 4096, 2048), tall),
            (FITTED, (16, 8192, 4096), flat),
            (FITTED, (3072, 3072, 1536), tall),
            (FITTED, (512, 5120, 4096), tall),
            (FITTED, (48, 7168, 2048), flat),
            (FITTED, (1280, 4608, 3072), others),
            (FITTED, (96, 6144, 5120), narrow),
            (HELD_OUT, (1536, 6144, 2560), tall),
            (HELD_OUT, (768, 3584, 7168), others),
            (HELD_OUT, (4096, 2560, 1024), others),
            (HELD_OUT, (24, 10240, 3072), narrow),
        ):
            yield _matmul(key, "Triton", kernel, shape, *tiles)
            if kernel == "descriptors":
                yield _matmul(key, "Quartile", kernel, shape, *(tile[:3] for tile in tiles[1:]))
    spilling = (128, 256, 64, 4, 3), (256, 128, 32, 4, 3), (256, 256, 32, 8, 3)
    yield _matmul(FITTED, "Triton", "pointers", (2048, 2048, 1024), *spilling)
    yield _ordered(FITTED, 8192, 8192, 4096)
    yield _ordered(HELD_OUT, 12288, 4096, 3072)


def _library(key: str, formats: tuple[str, str], M: int, N: int, K: int, count: int = 1) -> Problem:
    """A setting is a place in the library's own ranking of tiles."""

    def matrix(setting: Setting, name: str, rows: int) -> Any:
        if name.startswith("packed "):
            return operands.packed(setting, operands.weights(setting, name.split()[1], rows, K))
        return operands.matrix(setting, name, rows, K)

    def arrays(setting: Setting) -> list[Any]:
        weights = [matrix(setting, formats[1], N) for _ in range(count)]
        out = operands.empty(setting, M, N, dtype=torch.bfloat16)
        return [out, matrix(setting, formats[0], M), *weights]

    def run(out: Any, *factors: Any, place: int) -> None:
        def choose(plan: _plans.Plan) -> Any:
            ranked = _rank(plan.work)
            return (ranked[place % len(ranked)],)

        with mock.patch.object(_plans.Plan, "list_tiles", choose):
            (qt.ops.gemm if count == 1 else qt.ops.dual_gemm_silu)(*factors, out=out)

    name = f"{'dual ' * (count > 1)}{' x '.join(formats)} {M}x{N}x{K}"
    family = "FP4" if "fp4" in name else "GEMM"
    configs = _configs("place", *zip((0, 2, 5, 11, 23)))
    return Problem(key, family, "Quartile", name, arrays, run, configs)


@functools.cache
def _rank(work: Any) -> list[Any]:
    return _tiles.candidates(work, "sm_90a", 132)


def _triton_fp4(key: str, M: int, N: int, K: int) -> Problem:
    def arrays(setting: Setting) -> list[Any]:
        factors = [operands.nvfp4(setting, rows, K) for rows in (M, N)]
        return [*factors, operands.empty(setting, M, N)]

    def run(a: Any, b: Any, out: Any, **config: int) -> None:
        triton_nvfp4.gemm(a, b, out=out, mode="decode both", splits=1, **config)

    tiles = (128, 64, 128, 4), (128, 128, 128, 8), (64, 64, 64, 4), (128, 128, 64, 4)
    configs = _configs("BM BN BK num_warps", *tiles)
    return Problem(key, "FP4", "Triton", f"nvfp4 {M}x{N}x{K}", arrays, run, configs)


def _products() -> Iterator[Problem]:
    halves, fp4, fp8 = (2 * (name,) for name in ("float16", "nvfp4", "mxfp8"))
    packed, packed_mx = ("bfloat16", "packed nvfp4"), ("bfloat16", "packed mxfp4")
    yield _library(FITTED, halves, 2048, 4096, 4096)
    yield _library(FITTED, halves, 32, 6144, 4096)
    yield _library(FITTED, fp4, 128, 4096, 7168)
    yield _library(FITTED, fp4, 1024, 4096, 2048)
    yield _library(FITTED, packed, 16, 8192, 8192)
    yield _library(FITTED, packed, 256, 6144, 4096)
    yield _library(FITTED, ("float16", "nvfp4"), 64, 14336, 4096)
    yield _library(FITTED, fp8, 256, 4096, 4096)
    yield _library(FITTED, halves, 1000, 7168, 5120)
    yield _library(FITTED, halves, 100, 9216, 3072)
    yield _library(FITTED, fp4, 128, 7168, 2048)
    yield _library(FITTED, fp4, 384, 3072, 8192)
    yield _library(FITTED, fp4, 256, 3072, 4096, count=2)
    yield _library(FITTED, ("mxfp4", "mxfp4"), 200, 5120, 5120)
    yield _library(FITTED, packed, 4, 13824, 5120)
    yield _library(FITTED, packed, 77, 9216, 3072)
    yield _library(FITTED, packed_mx, 32, 7168, 5120)
    yield _library(FITTED, ("bfloat16", "nvfp4"), 150, 4096, 9216)
    yield _triton_fp4(FITTED, 512, 4096, 2048)
    yield _triton_fp4(FITTED, 128, 7168, 4096)
    yield _triton_fp4(FITTED, 1024, 3072, 1536)
    yield _library(HELD_OUT, halves, 1500, 5120, 3584)
    yield _library(HELD_OUT, halves, 56, 12288, 4096)
    yield _library(HELD_OUT, fp4, 192, 6144, 3072)
    yield _library(HELD_OUT, fp4, 640, 2560, 5120)
    yield _library(HELD_OUT, fp4, 128, 4608, 3584, count=2)
    yield _library(HELD_OUT, ("mxfp4", "mxfp4"), 96, 8192, 4096)
    yield _library(HELD_OUT, fp8, 320, 5120, 2560)
    yield _library(HELD_OUT, packed, 8, 11008, 4096)
    yield _library(HELD_OUT, packed, 180, 7680, 2560)
    yield _library(HELD_OUT, packed_mx, 48, 5760, 6144)
    yield _library(HELD_OUT, ("float16", "nvfp4"), 24, 9728, 5120)
    yield _triton_fp4(HELD_OUT, 256, 5120, 3072)
    yield _triton_fp4(HELD_OUT, 768, 6144, 1024)


def _attention(key: str, compiler: str, heads: int, tokens: int, D: int, causal: bool) -> Problem:
    def run(*arrays: Any, BM: int, **config: int) -> None:
        kernel = load(compiler, _SUITES / "loop_kernels.py").attention[tokens // BM, heads]
        kernel(*arrays, D**-0.5, heads, tokens, D, causal, BM, **config)

    tiles = (64, 64, 4, 3), (128, 64, 8, 3), (128, 128, 8, 2), (64, 32, 4, 2)
    names = "BM BN num_warps" + " num_stages" * (compiler == "Triton")
    name = f"{'causal ' * causal}attention {heads}x{tokens}x{D}"
    arrays = _normal(*4 * [(heads, tokens, D)], dtype=torch.bfloat16)
    return Problem(key, "attention", compiler, name, arrays, run, _configs(names, *tiles))


def _delta_rule(key: str, compiler: str, heads: int, tokens: int, D: int) -> Problem:
    def arrays(setting: Setting) -> list[Any]:
        k, w, u, new = _normal(*4 * [(heads, tokens, D)])(setting)
        gates = operands.empty(setting, heads, tokens, dtype=torch.float32).zero_()
        if setting.has_data:
            k, w = k / D, w / D
        return [k, w, u, gates, new, operands.empty(setting, heads, tokens // 64, D, D)]

    def run(*arrays: Any, BV: int, **config: int) -> None:
        kernel = load(compiler, _SUITES / "loop_kernels.py").delta_rule[D // BV, heads]
        kernel(*arrays, tokens, D, 64, BV, **config)

    configs = _configs("BV num_warps", (16, 4), (32, 4), (64, 4))
    name = f"delta rule {heads}x{tokens}x{D}"
    return Problem(key, "attention", compiler, name, arrays, run, configs)


def _loops() -> Iterator[Problem]:
    for compiler in same_source.ROLES:
        yield _attention(FITTED, compiler, 16, 2048, 128, False)
        yield _attention(FITTED, compiler, 32, 2048, 64, True)
        yield _attention(FITTED, compiler, 48, 1024, 64, False)
        yield _attention(FITTED, compiler, 24, 1536, 128, True)
        yield _attention(FITTED, compiler, 8, 3072, 128, True)
        yield _delta_rule(FITTED, compiler, 32, 1024, 128)
        yield _attention(HELD_OUT, compiler, 40, 1280, 128, False)
        yield _attention(HELD_OUT, compiler, 12, 3584, 64, True)
        yield _attention(HELD_OUT, compiler, 96, 512, 64, False)
        yield _delta_rule(HELD_OUT, compiler, 48, 1536, 64)


def _row_kernel(key: str, compiler: str, kernel: str, rows: int, columns: int) -> Problem:
    whole, matrix = qt.next_power_of_2(columns), (rows, columns)
    shapes = {"add": 3 * [matrix], "row_sums": [matrix, (rows,)], "softmax": 2 * [matrix]}
    shapes |= {"gate": shapes["add"], "log_sum": shapes["row_sums"]}
    settings = {
        "add": [(128, 4), (1024, 4), (8192, 8)],
        "row_sums": [(128, 1), (1024, 4), (4096, 4)],
        "gate": [(256, 2), (2048, 4), (4096, 16)],
        "log_sum": [(256, 1), (2048, 4), (2048, 16)],
        "layer_norm": [(256, 1), (1024, 4), (1024, 16)],
    }.get(kernel, [(whole, 2), (whole, 8), (whole, 32)])
    path = _SUITES / "row_kernels.py" if kernel in ("add", "softmax", "rms_norm") else _OWN
    is_flat = kernel in ("add", "gate")

    def run(*arrays: Any, BLOCK: int, **config: int) -> None:
        size = rows * columns if is_flat else columns
        grid = qt.cdiv(size, BLOCK) if is_flat else rows
        getattr(load(compiler, path), kernel)[(grid,)](*arrays, size, BLOCK, **config)

    arrays = _normal(*shapes.get(kernel, [matrix, (columns,), matrix]))
    configs = _configs("BLOCK num_warps", *settings)
    return Problem(key, "rows", compiler, f"{kernel} {rows}x{columns}", arrays, run, configs)


def _transpose(key: str, compiler: str, rows: int, columns: int) -> Problem:
    def run(*arrays: Any, BM: int, BN: int) -> None:
        load(compiler).transpose[rows // BM, columns // BN](*arrays, rows, columns, BM, BN)

    arrays = _normal((rows, columns), (columns, rows))
    configs = _configs("BM BN", (16, 16), (64, 64), (32, 128))
    return Problem(key, "rows", compiler, f"transpose {rows}x{columns}", arrays, run, configs)


def _quantizing_norm(key: str, rows: int, columns: int) -> Problem:
    def arrays(setting: Setting) -> list[Any]:
        x, weight = _normal((rows, columns), (columns,))(setting)
        return [x, weight, operands.nvfp4(setting, rows, columns)]

    def run(x: Any, weight: Any, out: Any, **config: int) -> None:
        kernel = load("Quartile", _SUITES / "user_kernels.py").rms_norm_quantize[(rows,)]
        kernel(qt.view(x), qt.view(weight), out, 1e-6, columns, **config)

    configs, name = _configs("num_warps", (1,), (4,), (8,)), f"quantising norm {rows}x{columns}"
    return Problem(key, "rows", "Quartile", name, arrays, run, configs)


def _rows() -> Iterator[Problem]:
    for compiler in same_source.ROLES:
        yield _row_kernel(FITTED, compiler, "add", 4096, 4096)
        yield _row_kernel(FITTED, compiler, "softmax", 4096, 4096)
        yield _row_kernel(FITTED, compiler, "rms_norm", 1024, 8192)
        yield _row_kernel(FITTED, compiler, "row_sums", 1024, 16384)
        yield _row_kernel(FITTED, compiler, "add", 1000, 5120)
        yield _row_kernel(FITTED, compiler, "softmax", 12000, 1536)
        yield _row_kernel(FITTED, compiler, "rms_norm", 8192, 5120)
        yield _row_kernel(FITTED, compiler, "layer_norm", 3000, 3072)
        yield _row_kernel(FITTED, compiler, "softmax", 1500, 24576)
        yield _row_kernel(FITTED, compiler, "rms_norm", 16384, 1024)
        yield _row_kernel(FITTED, compiler, "layer_norm", 6000, 8192)
        yield _transpose(FITTED, compiler, 3072, 5120)
        yield _row_kernel(HELD_OUT, compiler, "gate", 2560, 7168)
        yield _row_kernel(HELD_OUT, compiler, "log_sum", 2000, 20480)
        yield _row_kernel(HELD_OUT, compiler, "softmax", 7000, 3584)
        yield _row_kernel(HELD_OUT, compiler, "rms_norm", 5000, 2560)
        yield _row_kernel(HELD_OUT, compiler, "layer_norm", 4500, 5120)
        yield _transpose(HELD_OUT, compiler, 6144, 1792)
    yield _quantizing_norm(FITTED, 6000, 4096)
    yield _quantizing_norm(HELD_OUT, 9000, 2048)


def _probes() -> Iterator[Problem]:
    """Each leans on one or two constants."""

    def probe(
        name: str, arrays: Any, run: Any, configs: list[Config], is_warm: bool = False
    ) -> Problem:
        name += ", warm" * is_warm
        return Problem(FITTED, "probe", "Triton", name, arrays, run, configs, is_warm)

    def idle(out: Any, ctas: int, **config: int) -> None:
        load("Triton").count[(ctas,)](out, 0, 32, **config)

    def read(x: Any, out: Any, ctas: int, columns: int, **config: int) -> None:
        load("Triton").row_sums[(ctas,)](x, out, columns, **config)

    def write(out: Any, ctas: int) -> None:
        load("Triton").fill[(ctas,)](out, 32768, num_warps=8)

    grids = itertools.product((1, 132, 132 * 256), (1, 8, 32))
    yield probe("idle CTAs", _normal((32,)), idle, _configs("ctas num_warps", *grids), True)
    reads = [(1, 8192, 128, 1), (1, 2**20, 2**15, 16), (132, 8192, 128, 1), (132, 2**16, 2**12, 8)]
    reads += [(132, 2**16, 2**15, 16), (1024, 8192, 4096, 4)]
    for is_warm in (False, True):
        # What a few CTAs touch stays in L2, however many copies there are.
        arrays = _normal((132 * 2**16,), (1024,))
        yield probe(
            "reads",
            arrays,
            read,
            _configs("ctas columns BLOCK num_warps", *reads[0 if is_warm else 3 :]),
            is_warm,
        )
        writes = _configs("ctas", *[(1,), (132,), (264,)][0 if is_warm else 1 :])
        yield probe("writes", _normal((264 * 32768,)), write, writes, is_warm)
        tiles = [(64, 64, 16, 4, 8), *((64, 64, 64, 4, stages) for stages in (1, 3, 8))]
        for kernel in ("pointers", "descriptors"):
            one = _matmul(FITTED, "Triton", kernel, (64, 64, 8192), *tiles)
            yield probe(f"one tile through {kernel}", one.arrays, one.run, [*one.configs], is_warm)


def list_problems() -> list[Problem]:
    return [*_probes(), *_matmuls(), *_products(), *_loops(), *_rows()]

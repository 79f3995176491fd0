"""Prints what the simulator's clock predicts for Blackwell. None of our figures is measured.

    python python/benchmarks/predict_blackwell.py [square] [cutlass] [layer] [problems] [attention]

It needs no GPU. `square` is NVFP4 at 8192^3, and `cutlass` the same by CUTLASS, which needs nvcc,
`make peers` and three minutes for each tile. `layer` is 16 x 8192 x 8192. `problems` has the
shapes of the four public NVFP4 problems, beside the records that were measured on a B200.
`attention` is the forward pass in bfloat16.
"""

import argparse
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

import quartile as qt
from problems import operands, shapes
from problems.candidates import Setting, label, relative_error

TARGETS = {"B200": "sm_100a", "B300": "sm_103a"}
SIDE, TOKENS = 8192, 16
CUTLASS_TILES = {"B200": ((256, 64), (256, 0), (192, 64)), "B300": ((256, 0),)}
"""The columns of a tile, and those of a TMA store, or 0 for stores by threads."""
CUTLASS_CLUSTERS = ((2, 1), (2, 2), (4, 2), (4, 4))
EMPTY_KERNEL_BETWEEN_EVENTS = 5.9
"""In microseconds, from QuickRunCUDA's notes on a B300. The records were timed in that way."""

Launches = Sequence[qt.sim.Profile]


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.setting = Setting(TARGETS[options.gpu], Path(), device="cpu")

    def run(self, call: Callable[[], object], sample: int = 12) -> Launches:
        rate = self.options.megahertz and self.options.megahertz * 1e6
        with (
            qt.simulate(self.setting.target),
            qt.sim.sample(sample),
            qt.sim.profile(clock=True, gpu=self.options.gpu, clock_rate=rate) as launches,
        ):
            call()
        for launch in launches if self.options.verbose else ():
            print(launch, file=sys.stderr)
        return launches

    def matrix(self, format: str, *shape: int) -> Any:
        return operands.matrix(self.setting, format, *shape)

    def result(self, *shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
        return operands.empty(self.setting, *shape, dtype=dtype)

    @functools.cached_property
    def square_factors(self) -> list[qt.ScaledTensor]:
        return [self.matrix("nvfp4", SIDE, SIDE) for _ in range(2)]

    def run_square(self, multiply: Callable[..., object]) -> list[str]:
        """The cells of a row. The first tile, which every sample has, must be right."""
        out = self.result(SIDE, SIDE, dtype=torch.bfloat16)
        corner = out[:128, :128].fill_(torch.nan)
        launches = self.run(lambda: multiply(*self.square_factors, out=out), sample=1)
        rows = [operands.part(x.with_scale_layout("natural"), 0, 128) for x in self.square_factors]
        if not relative_error(corner, operands.product(self.setting, *rows)) < 1e-2:
            sys.exit("The product is wrong.")
        taken = microseconds(launches)
        return [f"{taken:.1f}", f"{2 * SIDE**3 / taken / 1e6:.0f}", limit(launches)]


def microseconds(launches: Launches) -> float:
    return sum(each.predicted_seconds for each in launches) * 1e6


def limit(launches: Launches) -> str:
    return max(launches, key=lambda each: each.predicted_seconds).prediction.limit


def square(bench: Bench) -> Iterator[list[str]]:
    yield [f"NVFP4 {SIDE}^3", "Predicted us", "Predicted TFLOP/s", "Limit"]
    yield ["Quartile", *bench.run_square(qt.ops.gemm)]


def cutlass(bench: Bench) -> Iterator[list[str]]:
    if (package := importlib.util.find_spec("cutlass_library")) is None:
        sys.exit("CUTLASS is missing; `make peers` installs it.")
    source = Path(__file__).parent / "peers" / "cutlass_nvfp4.cu"
    flags = [f"-I{package.submodule_search_locations[0]}/source/include", "-std=c++17", "-DNDEBUG"]
    flags += ["--expt-relaxed-constexpr", f"-DARCHITECTURE={bench.setting.target[3:-1]}"]

    def multiply(file: qt.sim.CudaFile, cluster: Sequence[int], a: Any, b: Any, out: Any) -> None:
        arrays = (each.view(torch.uint8) for each in (a.data, a.scales, b.data, b.scales, out))
        if status := file.call("multiply", *arrays, SIDE, SIDE, SIDE, *cluster):
            sys.exit(f"CUTLASS has failed with status {status}.")

    yield [f"NVFP4 {SIDE}^3 by CUTLASS", "Predicted us", "Predicted TFLOP/s", "Limit"]
    for columns, stored in CUTLASS_TILES[bench.options.gpu]:
        sizes = [f"-DTILE_N={columns}", f"-DSTORE_N={stored}"]
        file = qt.sim.load_cuda(source, bench.setting.target, flags=flags + sizes)
        tile = f"256 x {columns}, stored by {'TMA' if stored else 'threads'}"
        for cluster in CUTLASS_CLUSTERS:
            cells = bench.run_square(functools.partial(multiply, file, cluster))
            yield [f"{tile}, clusters of {label(*cluster)}", *cells]


def layer(bench: Bench) -> Iterator[list[str]]:
    yield [f"bfloat16 {label(TOKENS, SIDE, SIDE)}, by", "Predicted us", "Speed-up", "Limit"]
    x, out = (
        bench.matrix("bfloat16", TOKENS, SIDE),
        bench.result(TOKENS, SIDE, dtype=torch.bfloat16),
    )
    natural = operands.weights(bench.setting, "nvfp4", SIDE, SIDE)
    plain = None
    for name, weights in {
        "bfloat16": bench.matrix("bfloat16", SIDE, SIDE),
        "NVFP4, natural scales": natural,
        "NVFP4, blocked scales": operands.blocked(bench.setting, natural),
        "NVFP4, packed": operands.packed(bench.setting, natural),
    }.items():
        launches = bench.run(functools.partial(qt.ops.gemm, x, weights, out=out), sample=4)
        taken = microseconds(launches)
        plain = plain or taken
        yield [name, f"{taken:.1f}", f"{plain / taken:.2f}", limit(launches)]


def list_problems(bench: Bench) -> Iterator[tuple[str, float, Callable[[], object]]]:
    fp4, call = functools.partial(bench.matrix, "nvfp4"), functools.partial
    for (M, K, L), record in zip(shapes.GEMV, shapes.RECORDS["GEMV"], strict=True):
        factors = (operands.nvfp4(bench.setting, L, rows, K) for rows in (M, 1))
        yield (
            f"GEMV {label(M, K, L)}",
            record,
            call(qt.ops.gemv, *factors, out=bench.result(L, M, 1)),
        )
    for name, op, sizes in (
        ("GEMM", qt.ops.gemm, shapes.GEMM),
        ("Dual", qt.ops.dual_gemm_silu, shapes.DUAL),
    ):
        for (M, N, K), record in zip(sizes, shapes.RECORDS[name], strict=True):
            weights = [fp4(N, K) for _ in range(1 + (name == "Dual"))]
            yield (
                f"{name} {label(M, N, K)}",
                record,
                call(op, fp4(M, K), *weights, out=bench.result(M, N)),
            )
    for (groups, N, K), record in zip(shapes.GROUPED, shapes.RECORDS["Grouped"], strict=True):
        a, b = [fp4(M, K) for M in groups], [fp4(N, K) for _ in groups]
        run = call(qt.ops.grouped_gemm, a, b, out=[bench.result(M, N) for M in groups])
        yield f"Grouped {label(sum(groups), N, K)} in {len(groups)}", record, run


def problems(bench: Bench) -> Iterator[list[str]]:
    yield ["Problem", "Predicted us", "Between events", "B200 record, measured", "Limit"]
    for name, record, run in list_problems(bench):
        launches = bench.run(run)
        taken, first = microseconds(launches), launches[0].prediction
        launch = (first.seconds - first.cycles / first.clock_rate) * 1e6
        timed = taken - launch + EMPTY_KERNEL_BETWEEN_EVENTS
        yield [name, f"{taken:.1f}", f"{timed:.1f}", str(record), limit(launches)]


def attention(bench: Bench) -> Iterator[list[str]]:
    yield ["Attention in bfloat16", "Predicted us", "Predicted TFLOP/s", "Limit"]
    for size, causal in ((128, False), (128, True), (64, False)):
        shape = 2, 2048 // size, 16384, size
        q, k, v = (torch.randn(shape, dtype=torch.bfloat16) for _ in range(3))
        run = functools.partial(qt.ops.attention, q, k, v, causal=causal)
        launches = bench.run(run, sample=12 if causal else 1)
        taken, flops = microseconds(launches), (2 if causal else 4) * q.numel() * shape[2]
        name = label(*shape) + ", causal" * causal
        yield [name, f"{taken:.1f}", f"{flops / taken / 1e6:.0f}", limit(launches)]


def main() -> None:
    tables = {table.__name__: table for table in (square, cutlass, layer, problems, attention)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help="by default, all")
    parser.add_argument("--gpu", choices=TARGETS, default="B200")
    parser.add_argument("--megahertz", type=float, help="by default, those of a short burst")
    parser.add_argument("--verbose", action="store_true", help="print each launch's profile")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"there is no table {unknown.pop()!r}")
    torch.manual_seed(0)
    bench = Bench(options)
    print(f"Predicted for the {options.gpu} by the simulator's clock, with a cold L2.")
    for name in options.tables or tables:
        rows = tables[name](bench)
        head = next(rows)
        print(f"\n| {' | '.join(head)} |\n| --- |{(len(head) - 2) * ' ---: |'} --- |")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

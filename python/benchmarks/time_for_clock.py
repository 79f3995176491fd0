"""Times the kernels that the simulator's clock is held against, for `judge_clock.py`.

    python python/benchmarks/time_for_clock.py timings.jsonl

It needs a Hopper GPU, and takes two minutes on 16 cores. Each line of the file is one setting of a
problem, with its microseconds and the clock rate that the SMs had meanwhile. Problems that the file
already has are skipped. A small kernel precedes each call, and its time is subtracted. Calls take
turns among copies of their arrays.
"""

import argparse
import functools
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import triton

import quartile as qt
from clock import cases, launches
from harness import gpu
from problems.candidates import Setting

L2_FILLS, LEAST_CALLS, MOST_CALLS, WARM_CALLS, REPLAYS = 4, 3, 128, 10, 3
PROBLEMS = cases.list_problems()


def compile_setting(job: tuple[int, int]) -> list[dict[str, Any]] | str:
    """Fills the disk caches. Gives the kernels, or why there are none."""
    problem = PROBLEMS[job[0]]
    try:
        with launches.on_host(simulates=False) as kernels:
            arrays = problem.arrays(Setting(launches.TARGET, Path(), 1, "cpu", has_data=False))
            problem.run(*arrays, **problem.configs[job[1]])
    except Exception as error:
        return repr(error)
    return kernels


def clone(array: Any) -> Any:
    if not isinstance(array, qt.ScaledTensor):
        return array.clone()
    parts = array.data.clone(), array.scales.clone()
    return qt.ScaledTensor(*parts, array.format, scale_layout=array.scale_layout)


def rotation(problem: cases.Problem) -> list[list[Any]]:
    arrays = problem.arrays(Setting(launches.TARGET, Path()))
    if problem.is_warm:
        return [arrays] * WARM_CALLS
    size = sum(each.data.nbytes for each in arrays)
    count = min(max(qt.cdiv(L2_FILLS * gpu.cache_bytes(), size), LEAST_CALLS), MOST_CALLS)
    return [list(map(clone, arrays)) for _ in range(count)]


def measure(calls: Sequence[Callable[[], object]]) -> tuple[float, float | None]:
    """The microseconds of each call with the kernel before it, and the SMs' megahertz."""
    stamps = torch.zeros(2, 256, 2, dtype=torch.int64, device="cuda")

    def launch() -> None:
        for call in calls:
            gpu.launch_spacer()
            call()

    def stamp(index: int) -> None:
        cases.load("Triton").stamp[(256,)](stamps[index], num_warps=1)

    graph = gpu.capture(launch)
    times = gpu.replay(graph, 1 + REPLAYS)
    # A card that works without rest lowers its clock.
    time.sleep(sum(times) * 1e-6)
    stamp(0)
    gpu.wait()
    gpu.replay(gpu.capture(lambda: (stamp(0), launch(), stamp(1))), 1 + REPLAYS)
    time.sleep(sum(times) * 1e-6)
    pairs = zip(*stamps.tolist(), strict=True)
    rates = [1e3 * (b[0] - a[0]) / (b[1] - a[1]) for a, b in pairs if 0 < a[1] < b[1]]
    return statistics.median(times[1:]) / len(calls), statistics.median(rates) if rates else None


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("timings", type=Path, help="add them here, as they come")
    options = parser.parse_args()
    options.timings.touch()
    timed = {json.loads(line)["problem"] for line in options.timings.read_text().splitlines()}
    wanted = {i: problem for i, problem in enumerate(PROBLEMS) if problem.title not in timed}
    jobs = [(i, j) for i, problem in wanted.items() for j in range(len(problem.configs))]
    torch.set_num_threads(1)
    # The workers are forked before this process touches the GPU, and compile ahead of it.
    context = multiprocessing.get_context("fork")
    with context.Pool(max(context.cpu_count() - 1, 1)) as pool, options.timings.open("a") as file:
        compiled = pool.imap(compile_setting, jobs)
        if (card := gpu.describe()) is None or card[1] != launches.TARGET:
            sys.exit("Timing needs a Hopper GPU.")
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
        idle = measure([lambda: None] * 200)[0]
        for problem in wanted.values():
            copies = rotation(problem)
            for config, kernels in zip(problem.configs, compiled, strict=False):
                try:
                    if isinstance(kernels, str):
                        raise RuntimeError(kernels)
                    problem.run(*copies[0], **config)
                except Exception as error:
                    print(f"{problem.title}, {config}: {error}"[:300], file=sys.stderr)
                    continue
                taken, rate = measure(
                    [functools.partial(problem.run, *c, **config) for c in copies]
                )
                record = {
                    "card": card[0],
                    "problem": problem.title,
                    "config": config,
                    "ptx": [kernel["ptx"] for kernel in kernels],
                    "microseconds": round(taken - idle, 2),
                    "megahertz": rate and round(rate),
                }
                print(json.dumps(record, separators=(",", ":")), file=file, flush=True)


if __name__ == "__main__":
    main()

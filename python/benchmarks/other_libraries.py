"""Runs other people's libraries under `quartile.triton.install()`, and holds them against Triton.

    python python/benchmarks/other_libraries.py FOLDER [--time] [--only TEXT] [--simulate TARGET]

It needs `liger-kernel`, `flash-linear-attention` and a GPU. Every launch is compared with Triton's
on the same inputs, and `torch.compile` with eager PyTorch. `--time` times large inputs instead.
`--simulate` needs no GPU, and only shows that the kernels compile and run. FOLDER gets the results;
what it has already is not run again.
"""

import argparse
import collections
import contextlib
import importlib
import json
import os
import statistics
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

import quartile as qt
import quartile.triton
from libraries import compiled, fla, launches, liger
from libraries.inputs import Drive, Inputs, differentiate

LIBRARIES: dict[str, Any] = {"torch.compile": compiled, "fla": fla, "liger": liger}
FAULT = 3
"""The status of a worker that has lost its GPU context, and must be replaced."""


def list_drives(options: argparse.Namespace, compiler: str) -> dict[str, Drive]:
    return {
        f"{library} {name}": drive
        for library, module in LIBRARIES.items()
        for name, drive in module.DRIVES.items()
        if (name in module.TIMED or not options.time)
        and (module is not compiled or compiler == "Quartile")
        and any(text in f"{library} {name}" for text in options.only or [""])
    }


def make_handler(options: argparse.Namespace, compiler: str, name: str) -> Any:
    if options.time:
        return launches.Timer(options.folder / "lock")
    if compiler == "Triton":
        return launches.Recorder()
    recorded = options.folder / "Triton" / f"{name}.pt"
    return launches.Checker(torch.load(recorded) if recorded.exists() else {})


def work(options: argparse.Namespace, compiler: str) -> None:
    """Takes each drive that no other worker has claimed."""
    if compiler == "Quartile":
        quartile.triton.install()
    triton = importlib.import_module("triton")
    interception, generated = launches.Interception(triton), set()
    if compiler == "Quartile":
        run = triton.compiler.CompiledKernel.run
        triton.compiler.CompiledKernel.run = lambda x, *rest: (generated.add(x.name), run(x, *rest))
    if options.simulate:
        importlib.import_module("torch._inductor.config").cpu_backend = "triton"  # type: ignore[attr-defined]
        triton.backends.backends["cpu"] = triton.backends.backends["nvidia"]
    if options.time:  # Importing takes seconds, in which others may use the GPU.
        for library in ("fla", "liger_kernel.transformers.functional"):
            importlib.import_module(library)
        torch.ones(1, device="cuda")
    # This also fills `torch.empty` with NaN.
    torch.use_deterministic_algorithms(not options.time, warn_only=True)
    inputs = Inputs("cpu" if options.simulate else "cuda", options.time)

    for name, drive in list_drives(options, compiler).items():
        path = options.folder / compiler / f"{name}.json"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        torch.manual_seed(0)
        generated.clear()
        handler = interception.handler = make_handler(options, compiler, name)
        failure = None
        try:
            differentiate(drive(inputs))
        except Exception:
            failure = traceback.format_exc(limit=-3)
        results = dict(handler.results)
        if isinstance(handler, launches.Recorder):
            torch.save(results, path.with_name(f"{name}.pt"))
            results = {}
        results |= {f"{name} {each}": ["wrong" if failure else "right"] for each in generated}
        path.write_text(json.dumps({"failure": failure, "kernels": results}))
        try:
            if not options.simulate:
                torch.cuda.synchronize()
        except RuntimeError:
            os._exit(FAULT)
        if isinstance(handler, launches.Timer):
            handler.close()


def keep_working(compiler: str) -> None:
    while subprocess.run([sys.executable, *sys.argv, "--worker", compiler]).returncode == FAULT:
        pass


def load(folder: Path) -> dict[str, dict[str, Any]]:
    results = {}
    for path in sorted(folder.glob("*.json")):
        result = json.loads(path.read_text() or '{"failure": "no result", "kernels": {}}')
        if result["failure"]:
            print(f"{folder.name}, {path.stem}: {result['failure'].splitlines()[-1][:200]}")
        results[path.stem] = result["kernels"]
    return results


def report_checks(folder: Path) -> None:
    load(folder / "Triton")
    verdicts: dict[str, dict[str, set[str]]] = collections.defaultdict(dict)
    for drive, kernels in load(folder / "Quartile").items():
        for name, launched in kernels.items():
            kinds = verdicts[drive.split()[0]].setdefault(name, set())
            for verdict in launched:
                if (kind := verdict.partition(":")[0]) in (
                    "wrong",
                    "refused",
                ) and kind not in kinds:
                    print(f"{drive}, {name}: {verdict[:400]}")
                kinds.add(kind)
    print("| Library | Kernels | Right | Ran, with no reference | Refused | Wrong |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for library, kernels in verdicts.items():
        worst = collections.Counter(
            min(kinds, key=("wrong", "refused", "right", "ran").index) for kinds in kernels.values()
        )
        counts = (str(worst[kind]) for kind in ("right", "ran", "refused", "wrong"))
        print(f"| {library} | {len(kernels)} | {' | '.join(counts)} |")


def report_times(folder: Path) -> None:
    theirs, ratios = load(folder / "Triton"), []
    print(
        "| Call | Kernel | Quartile, us | Triton, us | Ratio |\n| --- | --- | ---: | ---: | ---: |"
    )
    for drive, kernels in load(folder / "Quartile").items():
        for name, times in kernels.items():
            if times and (peer_times := theirs.get(drive, {}).get(name)):
                ours, peer = min(times.values()), min(peer_times.values())
                ratios.append(peer / ours)
                kernel = name.rpartition(".")[2]
                print(f"| {drive} | `{kernel}` | {ours:.1f} | {peer:.1f} | {ratios[-1]:.2f} |")
    mean, card = statistics.geometric_mean(ratios), torch.cuda.get_device_name()
    print(
        f"{len(ratios)} kernels on an {card}: {mean:.3f} in the mean, {min(ratios):.3f} at worst."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--only", action="append", help="calls whose names contain the text")
    parser.add_argument("--simulate", metavar="TARGET")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--compiler", choices=("Triton", "Quartile"), help="run only this one")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        with qt.simulate(options.simulate) if options.simulate else contextlib.nullcontext():
            return work(options, options.worker)
    compilers = ["Quartile"] if options.simulate else ["Triton", "Quartile"]
    for compiler in [options.compiler] if options.compiler else compilers:
        (options.folder / compiler).mkdir(parents=True, exist_ok=True)
        jobs = min(options.jobs, len(list_drives(options, compiler)))
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(keep_working, [compiler] * jobs))
    return (report_times if options.time else report_checks)(options.folder)


if __name__ == "__main__":
    main()

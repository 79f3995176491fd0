"""Runs clang-tidy on every C++ source of a build, skipping those that passed unchanged.

A pass is remembered under a hash of the tool, its settings, the compile command
and the project's files that the source includes. Paths in the hash are relative
and the record is outside the tree, so a fresh checkout finds it too.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-22"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "quartile-tidy")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_dependencies(build: Path) -> dict[str, list[Path]]:
    """For each object file, the project's files that the compiler read for it."""
    dependencies: dict[str, list[Path]] = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        head, *lines = record.splitlines()
        paths = {Path(os.path.normpath(build / line.strip())) for line in lines}
        dependencies[head.partition(": ")[0]] = sorted(
            path for path in paths if path.is_relative_to(ROOT) and path.suffix != ".pch"
        )
    return dependencies


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def check(build: Path, source: Path, record: Path) -> bool:
    done = subprocess.run(
        [TIDY, "--quiet", "-p", build, source], capture_output=True, text=True, check=False
    )
    passed = done.returncode == 0
    if passed:
        record.touch()
    verdict = "ok\n" if passed else f"FAILED\n{done.stdout}{done.stderr}"
    print(f"{source.relative_to(ROOT)}: {verdict}", end="", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a Ninja build folder")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    build = options.build.resolve()

    subprocess.run(["ninja", "-C", build, f"-j{options.jobs}"], check=True)
    dependencies = read_dependencies(build)
    version = output_of(TIDY, "--version").splitlines()[0]
    CACHE.mkdir(parents=True, exist_ok=True)

    pending = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.is_relative_to(build):
            continue
        command = shlex.split(entry["command"])
        files = [ROOT / ".clang-tidy", *dependencies[command[command.index("-o") + 1]]]
        inputs = [version, entry["command"].replace(str(ROOT), ""), *map(digest, files)]
        record = CACHE / hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
        if not record.exists():
            pending.append((source, record))

    print(f"clang-tidy: {len(pending)} sources to check", flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda job: check(build, *job), pending))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""The self-test's report, which must be fit to send to a stranger."""

from __future__ import annotations

import collections
import json
import os
import platform
import re
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..._runtime import backend, cache, ptxas
from ..._version import __version__
from ...errors import Error
from .results import Result

_LONGEST_MESSAGE = 4000


def _driver_release() -> str | None:
    """Only the number: the rest of the file names the machine that built the driver."""
    try:
        text = Path("/proc/driver/nvidia/version").read_text(errors="replace")
    except OSError:
        return None
    found = re.search(r"\s(\d{3,}\.\d+(\.\d+)?)\s", text)
    return found[1] if found else None


def _describe_gpu() -> dict[str, object]:
    if not backend.has_gpu():
        raise Error(
            "no GPU found; quartile doctor says why, and --simulate TARGET tests the simulator"
        )
    if os.environ.get("QUARTILE_SIMULATE"):
        raise Error("QUARTILE_SIMULATE is set; unset it to test the GPU, or pass --simulate TARGET")
    gpu = backend.Gpu(0)
    assembler = gpu.find_assembler()
    return {
        "device": gpu.name,
        "target": gpu.target,
        "architecture": gpu.architecture,
        "multiprocessors": gpu.multiprocessors,
        "driver": _driver_release(),
        "driver_cuda": ptxas.spell(backend.driver_release()),
        "ptxas": re.findall(r"release .*", assembler.banner)[0] if assembler else "the driver's",
    }


def describe_machine(simulated_target: str | None) -> dict[str, object]:
    """Raises if the test cannot run here."""
    return {
        "simulated": simulated_target is not None,
        **(
            {"device": f"the simulator, as {simulated_target}", "target": simulated_target}
            if simulated_target
            else _describe_gpu()
        ),
        "quartile": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "libc": " ".join(platform.libc_ver()),
    }


def without_paths(text: str) -> str:
    """Keeps the names of source files, but not where they are."""
    # These may hold spaces, which would end a path below.
    known = (Path(__file__).parents[3], sys.prefix, cache.folder(), os.path.expanduser("~"))
    for folder in sorted(map(str, known), key=len, reverse=True):
        if os.path.isabs(folder) and folder != "/":
            text = text.replace(folder, "/folder")

    def shorten(path: re.Match[str]) -> str:
        name = path[0].rpartition("/")[2]
        return name if name.endswith((".py", ".cpp", ".h", ".so")) else "<path>"

    return re.sub(r"""(?<![\w)\]/])/[^\s:'"(),]+""", shorten, text)


def summarise(results: Mapping[str, Result]) -> str:
    counts = collections.Counter(result.status for result in results.values())
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def format_line(name: str, result: Result) -> str:
    error = "" if result.error is None else f"error {result.error:.1e}"
    line = f"{result.status:<10}{name:<44}{error}".rstrip()
    return "\n".join([line, *textwrap.indent(result.message, " " * 12).splitlines()[:8]])


def write(path: Path, machine: Mapping[str, object], results: Mapping[str, Result]) -> None:
    cases = [
        {
            "name": name,
            **result._asdict(),
            "message": without_paths(result.message)[:_LONGEST_MESSAGE],
        }
        for name, result in results.items()
    ]
    contents = {**machine, "summary": summarise(results), "cases": cases}
    path.write_text(json.dumps(contents, indent=1) + "\n")

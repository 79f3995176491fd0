"""Running nvcc, which needs no GPU, and reading the names that it mangles."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import ArgumentError, CompileError

_RUNTIME = Path(__file__).with_name("runtime.cpp")


def _candidates() -> Iterator[str]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if root := os.environ.get(variable):
            yield os.path.join(root, "bin", "nvcc")
    yield "nvcc"
    for packages in filter(None, sys.path):
        yield os.path.join(packages, "nvidia", "cu13", "bin", "nvcc")
    yield "/usr/local/cuda/bin/nvcc"


def _run(command: Sequence[str], failure: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise CompileError(f"{failure}: {error}") from error
    if done.returncode != 0:
        raise CompileError(f"{failure}:\n{(done.stdout + done.stderr).strip()}")
    return done.stdout


def _nvcc(source: Path, target: str, flags: Sequence[str]) -> list[str]:
    nvcc = next(filter(None, map(shutil.which, _candidates())), None)
    if nvcc is None:
        raise CompileError("cannot find nvcc; install the CUDA toolkit, or set CUDA_HOME")
    virtual = target.replace("sm_", "compute_")
    return [nvcc, str(source), "-lineinfo", f"-gencode=arch={virtual},code={virtual}", *flags]


def compile_ptx(source: Path, target: str, flags: Sequence[str]) -> str:
    command = [*_nvcc(source, target, flags), "-ptx", "-o", "-"]
    return _run(command, f"nvcc cannot compile {source}")


def compile_library(
    source: Path, target: str, flags: Sequence[str], folder: Path
) -> tuple[Path, str]:
    """The host code, linked with our stand-in for CUDA's libraries, and the PTX that it names."""
    library = folder / "host.so"
    command = [*_nvcc(source, target, flags), str(_RUNTIME), "-shared", "-cudart=none"]
    command += ["-cudadevrt=none", "-Xcompiler=-fPIC", "-Xlinker=-Bsymbolic,--no-undefined"]
    try:
        _run([*command, "-keep", f"-keep-dir={folder}", f"-o={library}"], f"cannot build {source}")
    except CompileError as error:
        missing = sorted(set(re.findall(r"undefined reference to .([\w:]+)", str(error))))
        if not missing:
            raise
        raise CompileError(
            f"the host code of {source} calls {', '.join(missing)}, which the simulator does not "
            "provide; name the library in `flags`, unless it is one of CUDA's, or use `launch`, "
            "which runs a kernel without any host code"
        ) from None
    return library, (folder / f"{source.stem}.ptx").read_text(errors="replace")


def list_kernels(ptx: str) -> list[str]:
    return re.findall(r"^[.\w ]*\.entry\s+([\w$]+)", ptx, re.MULTILINE)


def list_functions(library: Path) -> list[str]:
    table = _run(["nm", "--dynamic", "--defined-only", str(library)], "cannot run nm")
    return re.findall(r"^\w+ [TW] (\S+)$", table, re.MULTILINE)


def demangle(symbols: Sequence[str]) -> dict[str, str]:
    """Each symbol's name as its source has it, with template arguments but no parameters."""
    if not any(symbol.startswith("_Z") for symbol in symbols):
        return {symbol: symbol for symbol in symbols}
    names = _run(["c++filt", "--no-params", *symbols], "cannot run c++filt").splitlines()
    plain = [name.replace("(anonymous namespace)::", "") for name in names]
    return dict(zip(symbols, plain, strict=True))


def list_parameter_types(symbol: str) -> list[str] | None:
    """None if the symbol does not tell them all, as with `extern "C"`."""
    if not symbol.startswith("_Z"):
        return None
    signature = _run(["c++filt", symbol], "cannot run c++filt").strip()
    depth, types = 0, [""]
    for letter in reversed(signature):
        depth += (letter in ")>") - (letter in "(<")
        if depth == 0:
            break
        if depth == 1 and letter == ",":
            types.insert(0, "")
        else:
            types[0] = letter + types[0]
    types[-1] = types[-1][:-1]
    return None if "..." in types[-1] else [each.strip() for each in types if each]


def find(name: str, names: dict[str, str], kind: str) -> str:
    """The symbol that `name` means. Namespaces and template arguments can be left out."""
    wanted = str(name).replace(" ", "")
    matches = [
        symbol
        for symbol, known in names.items()
        if wanted in (symbol, known.replace(" ", ""), known.partition("<")[0])
    ]
    matches = matches or [
        symbol
        for symbol, known in names.items()
        if any(
            each.endswith(f"::{wanted}")
            for each in (known.replace(" ", ""), known.partition("<")[0])
        )
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        choices = ", ".join(f"{names[symbol]} ({symbol})" for symbol in matches)
        raise ArgumentError(f"several {kind}s are called {name!r}; choose one of {choices}")
    raise ArgumentError(f"the file has no {kind} called {name!r}")

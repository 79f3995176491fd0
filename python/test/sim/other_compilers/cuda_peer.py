"""Compiles CUDA with nvcc, which needs no GPU."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

_CACHE = Path(__file__).parents[4] / "build" / "peers"


def build(source, target, *flags, library=False):
    """Returns a folder with kernel.ptx and, with `library`, the host code as kernel.so.

    Results are kept in the build folder, since CUTLASS takes a minute to compile.
    """
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        pytest.skip("needs nvcc")
    version = subprocess.run([nvcc, "--version"], capture_output=True, check=True).stdout
    key = hashlib.sha256(repr((source, target, flags, library, version)).encode()).hexdigest()
    folder = _CACHE / key[:24]
    if folder.exists():
        return folder

    _CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_CACHE) as name:
        scratch = Path(name)
        (scratch / "kernel.cu").write_text(source)
        virtual = target.replace("sm_", "compute_")
        command = [nvcc, "kernel.cu", "-std=c++17", f"-gencode=arch={virtual},code={virtual}"]
        if library:
            command += [
                "-shared",
                "-Xcompiler=-fPIC",
                "-Xlinker=-Bsymbolic",
                "-keep",
                "-o=kernel.so",
            ]
        else:
            command += ["-ptx"]
        done = subprocess.run([*command, *flags], cwd=scratch, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        (scratch / "result").mkdir()
        for result in ["kernel.ptx", "kernel.so"][: 1 + library]:
            os.rename(scratch / result, scratch / "result" / result)
        os.rename(scratch / "result", folder)
    return folder

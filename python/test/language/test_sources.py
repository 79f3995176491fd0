"""Kernels as people save them, and what they read from the Python around them."""

import enum
import math
import os
import subprocess
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest
from kernel_text import HEADER, import_file

import quartile as qt
import quartile.language as tl


@pytest.fixture
def result_of():
    def result_of(kernel, *arguments):
        out = np.zeros(1, np.float32)
        with qt.simulate("sm_90a"):
            kernel[(1,)](out, *arguments)
        return out[0]

    return result_of


def test_encodings_and_odd_paths(tmp_path, result_of):
    source = (
        f"{HEADER}class Außen:\n\t@staticmethod\n\t@qt.jit\n\tdef größe(ziel):  # 注释\n"
        '\t\t"""Two\nlines."""\n# A comment in column one.\n\t\ttl.store(ziel, 3)\n'
    )
    path = tmp_path / "it's a 文件.py"
    path.write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    assert result_of(import_file(path).Außen.größe) == 3


@pytest.mark.parametrize(
    "name",
    ["WARP_SZ", "A7", "quartile_shared", "quartile_text_0", "vprintf", "__assertfail", "_", "exp"],
)
def test_names_that_ptx_has_a_use_for(tmp_path, name):
    path = tmp_path / "named.py"
    body = "print('x'); assert x > 0; tl.store(out, tl.sum(tl.arange(0, 256)))"
    path.write_text(f"{HEADER}@qt.jit\ndef {name}(out, x):\n    {body}\n")
    out = np.zeros(1, np.int32)
    with qt.simulate("sm_90a"):
        compiled = getattr(import_file(path), name)[(1,)](out, 2)
    assert out[0] == 255 * 128
    assert compiled.asm["cubin"]


def test_cells_of_ipython(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        f"{HEADER}import numpy as np\nout = np.zeros(1, np.int32)",
        "@qt.jit\ndef helper():\n    return 3",
        "%xmode Plain\n@qt.jit\ndef kernel(out):\n    tl.store(out, helper())",
        "with qt.simulate('sm_90a'): kernel[(1,)](out)\nassert out[0] == 3",
        "@qt.jit\ndef helper():\n    return 4",
        "with qt.simulate('sm_90a'): kernel[(1,)](out)\nassert out[0] == 4",
    ]
    script = (
        "import sys, IPython\nshell = IPython.InteractiveShell.instance()\n"
        "for cell in sys.argv[1:]: shell.run_cell(cell, store_history=True).raise_error()"
    )
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, *cells], env=environment, check=True)


def test_missing_source(result_of):
    scope = {}
    exec(f"{HEADER}@qt.jit\ndef kernel(out): pass", scope)
    with pytest.raises(qt.CompileError, match="cannot read the source of `kernel`"):
        result_of(scope["kernel"])


def test_rebinding_recompiles(result_of):
    settings = types.SimpleNamespace(scale=tl.constexpr(2))

    @qt.jit
    def helper():
        return 1

    @qt.jit
    def kernel(out):
        tl.store(out, helper() * settings.scale)

    fingerprints = {kernel.fingerprint()}
    assert result_of(kernel) == 2
    settings.scale = 3
    fingerprints.add(kernel.fingerprint())
    assert result_of(kernel) == 3

    @qt.jit
    def helper():  # noqa: F811
        return 10

    assert result_of(kernel) == 30
    assert len(fingerprints | {kernel.fingerprint()}) == 3


class Mode(enum.Enum):
    DOUBLE = 2


class Pair(NamedTuple):
    first: object
    second: object


@tl.constexpr_function
def bits_for(count):
    return (count - 1).bit_length()


def test_compile_time_python(result_of, capsys):
    @qt.jit
    def kernel(out, MODE: tl.constexpr, NAME: "tl.constexpr"):
        half = 16 // MODE.value if MODE == Mode.DOUBLE and NAME in ("a", "b") else None
        pair = Pair(tl.arange(0, half), [2**power for power in range(bits_for(8))])
        tl.static_print(NAME.upper(), pair.first, qt.cdiv(7, 2))
        tl.store(out, pair.first.sum() + sum(pair.second) + math.log2(1024))

    assert result_of(kernel, Mode.DOUBLE, "b") == 28 + 7 + 10
    assert capsys.readouterr().out == "B int32[8] 4\n"

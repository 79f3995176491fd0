import ctypes
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference

from quartile._cli import main
from quartile._runtime import ptxas

EXAMPLES = Path(__file__).parents[2] / "examples"
GEMM = [str(EXAMPLES / "nvfp4_gemm.py"), "--args", "a=nvfp4", "b=nvfp4:global", "c=float16:2d"]
GEMM += ["BM=128", "BN=128", "BK=256"]

SOURCE = """\
import quartile as qt
import quartile.language as tl

@qt.jit
def größe(x, int, DTYPE: tl.constexpr, N: tl.constexpr = 32):
\ttl.store(x + tl.arange(0, N), int.to(DTYPE))  # Maß
"""


@pytest.fixture
def source(tmp_path):
    path = tmp_path / 'a "kernel".py'
    path.write_bytes(SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    return [str(path), "-a", "x=float16:ptr", "int=int32", "DTYPE=float16"]


def build_library(folder, name, *flags):
    include = Path(ptxas.find().path).resolve().parents[1] / "include"
    if not (include / "cuda.h").exists() or not shutil.which("cc"):
        pytest.skip("needs a C compiler and cuda.h")
    command = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-isystem"]
    library = folder / f"{name}.so"
    subprocess.run([*command, include, folder / f"{name}.c", "-o", library, *flags], check=True)
    return library


def test_python_and_its_dumped_ir_give_the_same_ptx(source, tmp_path, monkeypatch):
    monkeypatch.setenv("QUARTILE_DUMP_DIR", str(tmp_path / "dump"))
    assert main(["compile", *source, "-o", str(tmp_path), "--name", "python"]) == 0
    (ir,) = (tmp_path / "dump").glob("*.tile.mlir")
    ir.write_bytes(ir.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert main(["compile", str(ir), "-o", str(tmp_path), "--name", "ir"]) == 0
    assert (tmp_path / "python.ptx").read_text() == (tmp_path / "ir.ptx").read_text()
    assert (tmp_path / "ir.cubin").read_bytes().startswith(b"\x7fELF")
    assert json.loads((tmp_path / "ir.manifest.json").read_text())["arguments"] == ["ptr", "i32"]


SCHEDULED = ["--persistent", "--num-ctas=2", "--split-k=2"]


def test_the_c_launcher_compiles(source, tmp_path):
    for arguments in (source, GEMM, [*GEMM, *SCHEDULED, "--name=scheduled"]):
        assert main(["compile", *arguments, "-o", str(tmp_path), "--c-launcher"]) == 0
    names = [path.stem for path in tmp_path.glob("*.c")]
    assert len(names) == 3
    for name in names:
        build_library(tmp_path, name)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [[], SCHEDULED], ids=["plain", "scheduled"])
def test_the_c_launcher_runs_a_gemm(tmp_path, rng, options):
    import torch

    target = "sm_{}{}a".format(*torch.cuda.get_device_capability())
    assert (
        main(["compile", *GEMM, *options, "-t", target, "-o", str(tmp_path), "--c-launcher"]) == 0
    )
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(str(build_library(tmp_path, "gemm")))

    M, N, K = 130, 200, 320
    (a, a_values), (b, b_values) = (reference.random_scaled(rng, (rows, K)) for rows in (M, N))
    arrays = [torch.from_numpy(array).cuda() for array in (a.data, a.scales, b.data, b.scales)]
    c = torch.full((M, N), torch.nan, dtype=torch.float16, device="cuda")
    a_data, a_scales, b_data, b_scales, c_data = (
        ctypes.c_uint64(array.data_ptr()) for array in (*arrays, c)
    )
    row, atoms = ctypes.c_int64(K), ctypes.c_int64(K // 64 * 512)
    kernel = (ctypes.c_void_p * 2)()

    def launch(depth):
        a = a_data, M, depth, row, a_scales, atoms
        b = b_data, N, depth, row, b_scales, atoms, ctypes.c_float(0.5)
        return library.gemm_launch(kernel, None, 2, 2, 1, *a, *b, c_data, M, N, ctypes.c_int64(N))

    assert library.gemm_load(kernel) == 0
    assert launch(K - 16) == 1
    assert launch(K) == 0
    assert reference.relative_error(c.cpu().numpy(), a_values @ b_values.T / 2) < 1e-3
    assert library.gemm_unload(kernel) == 0


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["y=int32"], "NAME one of x, int, DTYPE, N"),
        (["x=float16:natural"], "'natural' has no meaning"),
        (["x=quaternion"], "not an argument type"),
        (["N=3"], "powers of two"),
        (["--num-stages=-1"], "must not be negative"),
        (["--kernel", "other"], "choose one of größe"),
    ],
)
def test_mistakes_end_in_a_message_and_no_files(source, tmp_path, capsys, extra, message):
    assert main(["compile", *source, *extra, "-o", str(tmp_path / "out")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_missing_and_malformed_files(tmp_path, capsys):
    (tmp_path / "bad.mlir").write_bytes(np.random.default_rng(0).bytes(100))
    for name in ("missing.py", "missing.mlir", "bad.mlir"):
        assert main(["compile", str(tmp_path / name)]) == 1
        assert capsys.readouterr().err.startswith("quartile: ")


def test_a_file_that_exits_is_a_failure(tmp_path, capsys):
    (tmp_path / "script.py").write_text("raise SystemExit(0)")
    assert main(["compile", str(tmp_path / "script.py")]) == 1
    assert "exits when it is imported" in capsys.readouterr().err


def test_cache_shows_and_clears(source, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("QUARTILE_CACHE_DIR", str(tmp_path))
    main(["compile", *source, "-o", str(tmp_path)])
    assert main(["cache"]) == 0
    assert ": 2 entries" in capsys.readouterr().out
    assert main(["cache", "clear"]) == 0
    assert ": 0 entries" in capsys.readouterr().out
    assert list(tmp_path.glob("*.ptx"))


def test_doctor(tmp_path, monkeypatch, capsys):
    assert main(["doctor"]) == 0
    subjects = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert {"driver", "GPU", "ptxas", "cache"} <= set(subjects)

    (tmp_path / "file").touch()
    monkeypatch.setenv("QUARTILE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert main(["doctor"]) == 1
    assert "set QUARTILE_CACHE_DIR" in capsys.readouterr().out


@pytest.mark.parametrize("variable", ["QUARTILE_CACHE_BYTES", "QUARTILE_PTXAS"])
def test_doctor_reports_a_wrong_setting(variable, monkeypatch, capsys):
    monkeypatch.setenv(variable, "1G")
    assert main(["doctor"]) == 1
    assert f"PROBLEM: {variable}" in capsys.readouterr().out


@pytest.mark.parametrize("command", [[], ["compile"], ["doctor"], ["cache"]])
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert "example" in capsys.readouterr().out


@pytest.mark.parametrize("script", ["nvfp4_gemm.py", "../../scripts/demo.py"])
def test_the_demo(tmp_path, monkeypatch, script):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, EXAMPLES / script]
    report = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert ".entry gemm" in Path(report.partition("PTX: ")[2].strip()).read_text()

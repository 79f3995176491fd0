"""The exported launcher, on a driver that runs nothing."""

import ctypes
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import idle_driver
import numpy as np
import pytest
from test_driver import SPANS

import quartile as qt
from quartile._cli import arguments, main
from quartile._frontend import generate
from quartile._runtime import ptxas
from quartile._runtime.compiled import CompiledKernel
from quartile._signature import Options

ROOT = Path(__file__).parents[3]
INVALID_VALUE = 1
C_TYPES = {
    "CUdeviceptr": ctypes.c_uint64,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "float": ctypes.c_float,
}
GEMM = [str(ROOT / "python/examples/nvfp4_gemm.py"), "-t", "sm_90a", "--args", "c=float16:2d"]
GEMM += ["BM=128", "BN=128", "BK=256"]
SUM_ROWS = [str(Path(__file__).with_name("test_driver.py")), "-k", "sum_rows", "-t", "sm_90a"]


class Exported:
    """Compiles a command line, and links its launcher to the idle driver."""

    def __init__(self, folder, command, read=lambda parameters: None, **settings):
        include = Path(ptxas.find().path).resolve().parents[1] / "include"
        if not (include / "cuda.h").exists() or not shutil.which("cc"):
            pytest.skip("needs a C compiler and cuda.h")
        assert main(["compile", *command, "-o", str(folder), "--name=k", "--c-launcher"]) == 0
        self.header = (folder / "k.h").read_text()
        self.notes = " ".join(self.header.replace("\n *", " ").split())
        self.manifest = json.loads((folder / "k.manifest.json").read_text())
        self.types = {
            name: kind for kind, name in re.findall(r"(?m)^ +(\w+) arg_(\w+)", self.header)
        }

        flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
        files = [folder / "k.c", idle_driver.SOURCE, "-o", folder / "k.so"]
        subprocess.run(["cc", *flags, "-D_GNU_SOURCE", "-isystem", include, *files], check=True)
        self.driver = idle_driver.Driver(folder / "k.so", read, **settings)
        context, self.kernel = ctypes.c_void_p(), (ctypes.c_void_p * 2)()
        self.driver.library.cuDevicePrimaryCtxRetain(ctypes.byref(context))
        self.driver.library.cuCtxSetCurrent(context)
        assert self.driver.library.k_load(self.kernel) == 0

    def launch(self, *values):
        typed = zip(self.types.values(), values, strict=True)
        values = [C_TYPES[kind](value) for kind, value in typed]
        return self.driver.library.k_launch(self.kernel, None, 1, 1, 1, *values)


def test_small_tensor_maps_get_nvidias_remedy(tmp_path):
    def read(parameters):
        return idle_driver.cleared_bits(parameters[len(sum_rows.types)])

    sum_rows = Exported(tmp_path, [*SUM_ROWS, "-a", "a=float16:3d", "c=float16:2d"], read)
    for shape, strides, _ in SPANS:
        assert sum_rows.launch(4096, *shape, *strides[:-1], 16, 64, 64, 64) == 0
    assert sum_rows.driver.launches == [[64 + 21] if is_small else [] for *_, is_small in SPANS]

    # In bytes, this stride wraps to 128.
    assert sum_rows.launch(4096, 2, 64, 64, 4096, 64 - 2**63, 16, 64, 64, 64) == INVALID_VALUE
    assert "even by stepping past the end of an array" in sum_rows.notes
    assert "arg_a and arg_c must not overlap" in sum_rows.notes


def test_the_manuals_command_serves_what_quantize_returns(tmp_path, monkeypatch, capsys, rng):
    manual = (ROOT / "docs/reference/command-line.md").read_text()
    command = shlex.split(
        re.search(r"quartile compile (\S+\.py.*\\\n.*)", manual)[1].replace("\\", "")
    )
    monkeypatch.chdir(ROOT)

    def read(parameters):
        places = [index for index, name in enumerate(gemm.types) if "global_scale" in name]
        return [ctypes.c_float.from_address(parameters[index]).value for index in places]

    gemm = Exported(tmp_path, command, read)
    assert "warning" not in capsys.readouterr().err
    assert "arg_b is nvfp4 with blocked scales" in gemm.notes

    M, N, K = 256, 128, 8192
    a, b = (qt.quantize(rng.standard_normal((rows, K), np.float32), "nvfp4") for rows in (M, N))
    c = np.empty((M, N), np.float16)
    names = {"M": M, "N": N, "K": K, "c": c.ctypes.data}
    for name, tensor in (("a", a), ("b", b)):
        names[name], names[f"{name}_scales"] = tensor.data.ctypes.data, tensor.scales.ctypes.data
        names[f"{name}_global_scale"] = tensor.global_scale
    call = re.search(r"gemm_launch\(.*\n([^;]*)\);", manual)[1].replace("/", "//")
    values = eval(f"[{call}]", names)
    assert gemm.launch(*values) == 0
    assert gemm.driver.launches == [[a.global_scale, b.global_scale]]

    values[list(gemm.types).index("a_scale_strides_0")] = K // 16  # That of natural scales.
    assert gemm.launch(*values) == INVALID_VALUE


def test_a_tensor_without_a_global_scale_is_declared(tmp_path, capsys):
    gemm = Exported(tmp_path, [*GEMM, "a=nvfp4", "b=nvfp4:natural:no_global"])
    assert not [name for name in gemm.types if "global" in name]
    assert gemm.header.count("has no global scale") == 2
    assert "arg_b is nvfp4 with natural scales" in gemm.notes
    (warning,) = capsys.readouterr().err.splitlines()
    assert "a=nvfp4 has no global scale" in warning


@qt.jit
def decode(x, out):
    out.store((0, 0), x.load((0, 0), (8, 64)).dequantize(out.dtype))


@pytest.mark.parametrize(
    ("word", "scale"),
    [
        ("no_global", None),
        ("global", 0.5),
        ("global_ptr", np.ones((), np.float32)),
        ("global_rows", np.ones((5, 1), np.float32)),
    ],
)
def test_each_kind_of_global_scale_compiles_as_a_launch_does(word, scale):
    x = qt.empty_scaled((5, 96), "nvfp4", like=np.empty(0), global_scale=scale)
    with qt.simulate("sm_90a"):
        launched = decode.warmup(x, qt.view(np.empty((8, 64), np.float32)))
    types = {"x": f"nvfp4:{word}", "out": "float32:2d"}
    specs = {name: arguments.parse_type(text) for name, text in types.items()}
    exported = CompiledKernel("decode", generate(decode, specs, Options(), "sm_90a"), "sm_90a")
    assert exported.asm["ptx"] == launched.asm["ptx"]


@pytest.mark.parametrize(
    ("format", "spread", "layout"),
    [
        ("nvfp4", 0, "packed"),
        ("mxfp4", 0, "packed_narrow"),
        ("mxfp4", 16, "packed"),
        ("mxfp4", 40, "packed_wide"),
    ],
)
def test_packed_weights_compile_as_a_launch_does(rng, format, spread, layout):
    values = rng.standard_normal((40, 96), np.float32)
    values[:, :32] *= 2.0**spread
    x = qt.pack(qt.quantize(values, format), target="sm_90a")
    assert x.scale_layout == f"{layout}:40x96"
    with qt.simulate("sm_90a"):
        launched = decode.warmup(x, qt.view(np.empty((8, 64), np.float32)))
    types = {"x": f"{format}:{layout}" + ":global" * (format == "nvfp4"), "out": "float32:2d"}
    specs = {name: arguments.parse_type(text) for name, text in types.items()}
    exported = CompiledKernel("decode", generate(decode, specs, Options(), "sm_90a"), "sm_90a")
    assert exported.asm["ptx"] == launched.asm["ptx"]


@pytest.mark.parametrize("text", ["mxfp8:packed", "nvfp4:packed_narrow", "mxfp4:natural:packed"])
def test_only_what_pack_gives_is_a_type(text):
    with pytest.raises(qt.Error, match="has no meaning"):
        arguments.parse_type(text)


def test_packed_weights_need_their_own_strides(tmp_path):
    gemm = Exported(tmp_path, [*GEMM, "a=float16:2d", "b=mxfp4:packed_narrow"])
    assert 'arg_b is mxfp4 with the scale_layout "packed_narrow"' in gemm.notes
    a, c = (4096, 8, 96, 96), (16384, 8, 40, 40)
    assert gemm.launch(*a, 8192, 40, 96, 16 * 128, 12288, 128, *c) == 0
    assert gemm.launch(*a, 8192, 40, 96, 96, 12288, 128, *c) == INVALID_VALUE


@pytest.mark.parametrize("target", ["sm_80", "sm_89", "sm_120f"])
def test_a_launcher_asks_only_for_what_its_target_has(tmp_path, target):
    major = int(target.removeprefix("sm_").rstrip("f")) // 10
    command = [*GEMM, "a=nvfp4:no_global", "b=nvfp4:no_global", "-t", target]
    gemm = Exported(tmp_path, command, major=major, sharedKiB=163 if target == "sm_80" else 99)
    a, b = ((address, 128, 256, 256, address + 16384, 2048) for address in (2**16, 2**17))
    assert gemm.launch(*a, *b, 2**18, 128, 128, 128) == 0
    assert [image[:4] for image in gemm.driver.images] == ["\x7fELF"]


def test_a_later_gpu_gets_the_ptx_of_a_plain_target(tmp_path):
    command = [*SUM_ROWS, "-a", "a=float16:3d", "c=float16:2d", "-t", "sm_80"]
    _, ptx = Exported(tmp_path, command, refusesCubins=1).driver.images
    assert ptx == (tmp_path / "k.ptx").read_text()

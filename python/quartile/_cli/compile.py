"""`quartile compile`."""

from __future__ import annotations

import argparse
import contextlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path

from .. import _frontend
from .._runtime import backend, loading, ptxas
from .._runtime.jit import JITFunction, Launchable
from .._signature import SWITCHES, Argument, Constant, Options
from ..errors import ArgumentError, CompileError
from . import arguments, c_contract, c_launcher

SUMMARY = "Compile a kernel in a Python or .mlir file to PTX, a cubin and its launch manifest."
EPILOG = f"""\
{arguments.HELP}
examples:
  quartile compile gemm.py --args a=nvfp4:global b=nvfp4:global c=float16:2d \\
      BM=128 BN=128 BK=256
  quartile compile gemm.tile.mlir --target sm_90a --c-launcher --output build
"""

_DEFAULT_OPTIONS = (Options(), Options(num_ctas=1))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="a Python file, which is imported, or tile IR")
    add("-t", "--target", choices=_frontend.TARGETS, default=backend.DEFAULT_TARGET)
    add("-o", "--output", type=Path, default=Path(), metavar="FOLDER")
    add("--name", help="of the output files and C functions (default: the kernel's)")
    add("--c-launcher", action="store_true", help="also write C that needs only the CUDA driver")
    add("--no-cubin", action="store_true", help="stop before ptxas")

    add = parser.add_argument_group("for a Python file").add_argument
    add("-k", "--kernel", help="which one, if the file has several")
    add("-a", "--args", nargs="+", action="extend", default=[], metavar="NAME=TYPE")
    add("--num-warps", type=int, metavar="N")
    add("--num-stages", type=int, metavar="N")
    add("--num-ctas", type=int, metavar="N")
    add("--split-k", type=int, metavar="N")
    add("--residents", type=int, metavar="N")
    for switch in SWITCHES:
        add("--" + switch.replace("_", "-"), action=argparse.BooleanOptionalAction)
    add("--no-warp-specialize", action="store_true")
    add("--no-tma", action="store_true", help="accept arrays that TMA cannot address")
    add("--may-alias", action="store_true", help="accept arrays that overlap")


def run(options: argparse.Namespace) -> int:
    if options.c_launcher and options.no_cubin:
        raise ArgumentError("--c-launcher needs the cubin")
    if (options.num_stages or 0) < 0:
        raise ArgumentError(f"--num-stages must not be negative, but is {options.num_stages}")
    if options.name is not None and not options.name.isidentifier():
        raise ArgumentError(f"--name must be an identifier, not {options.name!r}")
    read = _read_ir if options.file.suffix.lower() == ".mlir" else _read_python
    tile_ir, specs = read(options)
    compiled = loading.compile_file(options.file, tile_ir, options.target)
    manifest = json.loads(compiled.manifest)
    name = c_contract.identifier(options.name or manifest["entry"])

    files = {"ptx": compiled.asm["ptx"], "manifest.json": json.dumps(manifest, indent=2) + "\n"}
    if not options.no_cubin:
        files["cubin"] = compiled._assemble_with(_choose_assembler(options.target)).image
    if options.c_launcher:
        files["h"], files["c"] = c_launcher.generate(
            name, manifest, specs, files["cubin"], files["ptx"]
        )

    options.output.mkdir(parents=True, exist_ok=True)
    for suffix, contents in files.items():
        path = options.output / f"{name}.{suffix}"
        path.write_bytes(os.fsencode(contents))
        print(path)
    return 0


def _warn(message: str) -> None:
    print(f"quartile: warning: {message}", file=sys.stderr)


def _choose_assembler(target: str) -> ptxas.Ptxas:
    """One that suits this machine's driver, if it can: newer drivers load its cubins too."""
    usual = ptxas.find(ptxas.least_release(target))
    if not backend.has_gpu():
        return usual
    driver = backend.driver_release()
    with contextlib.suppress(CompileError):  # The cubin may be meant for another machine.
        if suited := ptxas.find_for_driver(target, driver):
            return suited
    _warn(
        f"the driver here is for CUDA {ptxas.spell(driver)}, and cannot load this cubin of ptxas "
        f"{ptxas.spell(usual.release)}; update it, or set QUARTILE_PTXAS to a ptxas {driver[0]}"
    )
    return usual


def _launch_options(options: argparse.Namespace) -> Options:
    return Options(
        num_warps=options.num_warps,
        num_stages=options.num_stages,
        num_ctas=options.num_ctas,
        warp_specialize=not options.no_warp_specialize,
        split_k=options.split_k,
        residents=options.residents,
        no_tma=options.no_tma,
        unguarded=options.no_tma,
        may_alias=options.may_alias,
        **{switch: getattr(options, switch) for switch in SWITCHES},
    )


def _read_ir(options: argparse.Namespace) -> tuple[str, dict[str, Argument]]:
    if options.kernel or options.args or _launch_options(options) not in _DEFAULT_OPTIONS:
        raise ArgumentError("IR holds its own arguments and options; these are for a Python file")
    return loading.read_text(options.file), {}


def _read_python(options: argparse.Namespace) -> tuple[str, dict[str, Argument]]:
    """The tile IR, and the arguments that it is for."""
    kernel = _find_kernel(options.file, options.kernel)
    specs = _bind(kernel, options.args)
    return _frontend.generate(kernel, specs, _launch_options(options), options.target), specs


def _find_kernel(path: Path, name: str | None) -> JITFunction:
    loader = importlib.machinery.SourceFileLoader("__kernel_file__", os.fspath(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, os.fspath(path.parent))
    try:
        loader.exec_module(module)
    except SystemExit as error:
        advice = 'put its script under `if __name__ == "__main__":`'
        raise CompileError(f"{path} exits when it is imported; {advice}") from error
    except Exception as error:
        raise CompileError(f"cannot import {path}: {type(error).__name__}: {error}") from error

    kernels = {key: value for key, value in vars(module).items() if isinstance(value, Launchable)}
    if name is None and len(kernels) == 1:
        (name,) = kernels
    if name not in kernels:
        found = f"choose one of {', '.join(kernels)} with --kernel" if kernels else "it has none"
        raise ArgumentError(f"cannot find the kernel {name or 'to compile'} in {path}: {found}")
    return kernels[name]._kernel


def _bind(kernel: JITFunction, given: list[str]) -> dict[str, Argument]:
    texts = {}
    for item in given:
        name, equals, texts[name] = item.partition("=")
        if not equals or name not in kernel.arg_names:
            known = ", ".join(kernel.arg_names)
            raise ArgumentError(f"{item!r} must be NAME=TYPE, with NAME one of {known}")

    specs: dict[str, Argument] = {}
    for name in kernel.arg_names:
        is_constexpr = name in kernel.constexprs
        if name in texts:
            parse = arguments.parse_constant if is_constexpr else arguments.parse_type
            specs[name] = parse(texts[name])
            if not is_constexpr and arguments.forgets_global_scale(texts[name]):
                _warn(
                    f"{name}={texts[name]} has no global scale, but NVFP4 from qt.quantize or a "
                    "checkpoint has one; write nvfp4:global, or nvfp4:no_global if this is meant"
                )
        elif name in kernel._defaults and (is_constexpr or kernel._defaults[name] is None):
            specs[name] = Constant(kernel._defaults[name])
        else:
            raise ArgumentError(f"{kernel.name} needs {name}=... in --args; see --help")
    return specs

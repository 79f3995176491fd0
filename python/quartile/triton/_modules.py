"""Which of Triton's modules there are, and what each of them holds."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from .. import _math, errors, language, testing
from .._arguments import TensorDescriptor
from .._frontend import KernelSource
from .._runtime.jit import set_allocator
from ..language.target_info import GPUTarget
from . import (
    _async_compile,
    _autotune,
    _cache,
    _compiled,
    _compiler,
    _driver,
    _gluon,
    _hooks,
    _isolation,
    _jit,
    _knobs,
    _mxfp,
    _own_tests,
    _ragged,
    _spelling,
    _testing,
    _wrappers,
)

VERSION = "3.9.0"
"""The release of Triton whose interface this is."""


class InterpreterError(errors.Error):
    """Never raised: the simulator takes the place of Triton's interpreter."""


class InterpretedFunction:
    """No kernel is one."""


class NullAllocator:
    """Never called, like any allocator."""


class CodeGenerator:
    def __init__(self, *_: Any, **__: Any) -> None:
        raise errors.CompileError(
            "CodeGenerator is part of Triton's compiler, and is not supported"
        )


def _pick(source: Any, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def _list_contents() -> dict[str, dict[str, Any]]:
    """By each module's name below `triton`. A package comes before its modules."""
    tuning = _pick(_autotune, "Config autotune heuristics")
    tuners = _pick(_autotune, "Autotuner Heuristics")
    kernels = _pick(_jit, "JITFunction KernelInterface")
    kernels |= _pick(_wrappers, "MockTensor TensorWrapper reinterpret")
    decorators = {"jit": _jit.jit, "constexpr_function": language.constexpr_function}
    compiler = _pick(_compiler, "ASTSource compile triton_key") | {
        "CompiledKernel": _compiled.CompiledKernel,
        "LazyDict": _hooks.LazyDict,
        "make_backend": _compiler.BaseBackend,
    }
    compile_error = {"CompilationError": errors.CompileError}
    resource_errors = {
        "OutOfResources": errors.OutOfResources,
        "InterpreterError": InterpreterError,
    }
    tuning_errors = {"PTXASError": errors.AssemblerError, "AutotunerError": errors.LaunchError}
    driver = {"driver": _driver.driver}
    allocator = {"set_allocator": set_allocator}
    types = _pick(_spelling, "canonicalize_dtype get_primitive_bitwidth type_canonicalisation_dict")
    futures = _pick(_async_compile, "AsyncCompileMode FutureKernel")
    return {
        "": {
            **futures,
            **tuning,
            **kernels,
            **decorators,
            **compile_error,
            **resource_errors,
            **allocator,
            **_pick(_math, "cdiv next_power_of_2"),
            **_pick(language.core, "aggregate must_use_result"),
            "TritonError": errors.Error,
            "__version__": VERSION,
            "compile": _compiler.compile,
        },
        "_filecheck": _pick(_own_tests, "filecheck_test run_filecheck_test run_parser"),
        "_internal_testing": _own_tests.list_helpers() | _pick(_isolation, "run_in_process"),
        "_utils": types | _pick(language, "TRITON_MAX_TENSOR_NUMEL"),
        "backends": {"backends": _driver.backends, "BaseBackend": _compiler.BaseBackend},
        "backends.compiler": {"GPUTarget": GPUTarget, "BaseBackend": _compiler.BaseBackend},
        "backends.nvidia": {},
        "backends.nvidia.compiler": _pick(_compiler, "get_ptxas"),
        "backends.nvidia.driver": {"CudaDriver": _driver.CudaDriver},
        "compiler": compiler | compile_error,
        "compiler.code_generator": {"CodeGenerator": CodeGenerator},
        "compiler.compiler": compiler | {"GPUTarget": GPUTarget},
        "compiler.errors": compile_error
        | {
            "CompileTimeAssertionFailure": errors.StaticAssertionError,
            "UnsupportedLanguageConstruct": errors.CompileError,
        },
        "errors": {"TritonError": errors.Error},
        "experimental": {"gluon": _gluon.Name("triton.experimental.gluon")},
        "knobs": _knobs.GROUPS | _pick(_knobs, "HookChain refresh_knobs"),
        "runtime": tuning | tuners | kernels | resource_errors | driver,
        "runtime._allocation": allocator | {"NullAllocator": NullAllocator},
        "runtime._async_compile": futures | _pick(_async_compile, "active_mode"),
        "runtime.autotuner": tuning | tuners | kernels | resource_errors | tuning_errors | driver,
        "runtime.cache": {
            "FileCacheManager": _cache.FileCacheManager,
            "RemoteCacheManager": _cache.RemoteCacheManager,
            "get_cache_manager": _cache.FileCacheManager,
            "triton_key": _compiler.triton_key,
        },
        "runtime.driver": driver,
        "runtime.errors": resource_errors | tuning_errors | {"TritonError": errors.Error},
        "runtime.interpreter": {"InterpretedFunction": InterpretedFunction},
        "runtime.jit": kernels
        | decorators
        | driver
        | types
        | _pick(_jit, "compute_cache_key serialize_specialization_data")
        | {
            "JITCallable": KernelSource,
            "KernelParam": _jit.KernelParam,
            "T": _jit.T,
        },
        "testing": _pick(testing, " ".join(testing.__all__))
        | _pick(
            _testing,
            "assert_close get_dram_gbps get_max_simd_tflops get_max_tensorcore_tflops nvsmi",
        ),
        "tools": {},
        "tools.mxfp": _pick(_mxfp, "MXFP4Tensor MXScaleTensor fp8e8m0_to_float32"),
        "tools.ragged_tma": _pick(
            _ragged, "atomic_add_ragged create_ragged_descriptor load_ragged store_ragged"
        ),
        "tools.tensor_descriptor": {"TensorDescriptor": TensorDescriptor},
    }


def _make_module(name: str, contents: dict[str, Any]) -> ModuleType:
    def refuse(member: str) -> NoReturn:
        raise AttributeError(f"module {name!r}, as Quartile offers it, has no attribute {member!r}")

    module = ModuleType(name)
    spec = ModuleSpec(name, None, origin=__file__, is_package=True)
    vars(module).update(contents, __spec__=spec, __file__=__file__, __path__=[], __getattr__=refuse)
    return module


def _list_public_modules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for each in pkgutil.iter_modules(vars(module).get("__path__", ())):
        if not each.name.startswith("_"):
            yield from _list_public_modules(
                importlib.import_module(f"{module.__name__}.{each.name}")
            )


@functools.cache
def build() -> dict[str, ModuleType]:
    """The entries for `sys.modules`. The language's are Quartile's own modules."""
    modules: dict[str, ModuleType] = {}
    for path, contents in _list_contents().items():
        name = f"triton.{path}".rstrip(".")
        modules[name] = _make_module(name, contents)
        if path:  # `triton.runtime.driver` is both a module and an object in it.
            parent, _, child = name.rpartition(".")
            vars(modules[parent]).setdefault(child, modules[name])
    vars(modules["triton._internal_testing"])["__getattr__"] = _own_tests.find_helper
    vars(modules["triton"])["language"] = language
    for module in _list_public_modules(language):
        modules[module.__name__.replace("quartile", "triton", 1)] = module
    return modules

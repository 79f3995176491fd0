"""The tile IR of one kernel for one signature."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._signature import SWITCHES, Argument, Options
from ..errors import CompileError, StaticAssertionError
from ..language._emitter import (
    Emitter,
    Foresight,
    Rejected,
    activate,
    i32_attribute,
    string_attribute,
)
from ..language._settings import Settings, compiling_with
from .arguments import Binder, divisibility, leaf_type, parameters
from .diagnostics import render, render_native
from .function import Inliner
from .source import KernelSource


def _symbol(name: str) -> str:
    """`name` as PTX can spell it."""
    ascii_name = re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):04x}", name)
    return ascii_name if re.match(r"[A-Za-z]|_\w", ascii_name) else f"kernel{ascii_name}"


def _option_attributes(options: Options) -> dict[str, str]:
    counts = {
        "tile.num_warps": options.num_warps,
        # Triton's kernels ask for no pipelining with 0 as well as with 1.
        "tile.num_stages": None if options.num_stages is None else max(options.num_stages, 1),
        "tile.num_ctas": options.num_ctas,
        "tile.split_k": options.split_k,
        "tile.residents": options.residents,
    }
    switches = {f"tile.{name}": getattr(options, name) for name in SWITCHES}
    flags = {
        "tile.no_warp_specialize": not options.warp_specialize,
        "tile.no_tma": options.no_tma,
        "tile.unguarded": options.unguarded,
        "tile.may_alias": options.may_alias,
    }
    attributes = {name: i32_attribute(count) for name, count in counts.items() if count is not None}
    attributes |= {
        name: str(is_on).lower() for name, is_on in switches.items() if is_on is not None
    }
    return attributes | {name: "unit" for name, is_set in flags.items() if is_set}


def _emit_kernel(
    emitter: Emitter, kernel: KernelSource, arguments: Mapping[str, Argument], options: Options
) -> None:
    leaves = [leaf for name, each in arguments.items() for leaf in parameters(name, each)]
    types = [leaf_type(leaf)._ir for _, leaf in leaves]
    body, handles = emitter.add_block(types, [name for name, _ in leaves])
    with emitter.inside(body):
        result = emitter.call(kernel, **Binder(handles, options.may_alias).bind_all(arguments))
        if result is not None:
            raise CompileError(f"a kernel returns nothing, but `{kernel.name}` returns {result!r}")
        emitter.create("func.return", (), [])
    promises = [
        f"{{tile.divisibility = {i32_attribute(multiple)}}}" if multiple > 1 else "{}"
        for multiple in (divisibility(leaf) for _, leaf in leaves)
    ]
    attributes = {
        "sym_name": string_attribute(_symbol(kernel.name_variant(arguments))),
        "function_type": f"({', '.join(types)}) -> ()",
        "arg_attrs": f"[{', '.join(promises)}]",
        **_option_attributes(options),
    }
    emitter.create("func.func", (), [], attributes, [body])


def generate(
    kernel: KernelSource, arguments: Mapping[str, Argument], options: Options, target: str
) -> str:
    """The tile IR of `kernel`, as text with locations. Only `tl.target_info` reads `target`."""
    foresight = Foresight()
    settings = Settings(
        target,
        options.num_warps,
        options.enable_reflect_ftz,
        options.enable_fp_fusion,
        options.extern_libs,
        options.debug,
        kernel.follows_triton,
        kernel.follows_triton and options.debug and options.sanitize_overflow,
    )
    while True:
        with compiling_with(settings):
            text = _translate(kernel, arguments, options, foresight)
        if not foresight.needs_another_pass():
            return text


def _translate(
    kernel: KernelSource, arguments: Mapping[str, Argument], options: Options, foresight: Foresight
) -> str:
    heading = kernel.locate(kernel.definition, None)
    emitter = Emitter(heading, Inliner(kernel).call, foresight)
    emitter.has_ordered_sums = bool(options.ordered_sums)
    kind = CompileError
    # The emitter's location moves on only after success, so a failure leaves it at the culprit.
    try:
        with activate(emitter):
            _emit_kernel(emitter, kernel, arguments, options)
            return emitter.finish()
    except Rejected as error:
        message = render_native(error.diagnostics[0], emitter.location)
    except RecursionError:
        message = render("error", "expressions and calls nest too deeply", emitter.location)
    except Exception as error:
        # Compile-time code is Python, and fails with Python's own exceptions.
        is_worded = isinstance(error, CompileError | AttributeError | TypeError)
        cause = str(error) if is_worded else f"{type(error).__name__}: {error}"
        message = render("error", cause, emitter.location)
        if isinstance(error, StaticAssertionError):
            kind = StaticAssertionError
    raise kind(message)

"""Functions that are linked from libraries of LLVM bitcode."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import CompileError
from ._constexpr import unwrap
from ._emitter import string_attribute
from ._settings import current_settings
from ._shapes import broadcast
from ._tensor import emit, tensor
from ._types import dtype, require_dtype

#: For the types of the arguments, the function's symbol and the type of its result.
Overloads = Mapping[tuple[dtype, ...], tuple[str, dtype]]


def _library_attributes(paths: Sequence[str]) -> dict[str, str]:
    digest = hashlib.sha256()
    for path in paths:
        try:
            digest.update(Path(path).read_bytes())
        except OSError as error:
            raise CompileError(f"cannot read the library {path!r}: {error.strerror}") from None
    names = ", ".join(string_attribute(os.path.abspath(path)) for path in paths)
    return {"libraries": f"[{names}]", "digest": string_attribute(digest.hexdigest())}


def _spell(types: Sequence[dtype]) -> str:
    return f"({', '.join(map(str, types))})"


def call_overload(
    name: str, args: Sequence[Any], overloads: Overloads, is_pure: bool = True, library: str = ""
) -> tensor:
    """No argument is converted, since that could pick a function of another precision."""
    values = broadcast(*args) if args else ()
    types = tuple(value.dtype for value in values)
    matches = (each for taken, each in overloads.items() if tuple(unwrap(taken)) == types)
    chosen = unwrap(next(matches, None))
    if chosen is None:
        raise CompileError(
            f"`{name}` takes {' or '.join(map(_spell, overloads))}, not {_spell(types)}"
        )
    symbol, result = chosen
    settings = current_settings()
    attributes = {"symbol": string_attribute(symbol)}
    if paths := [path for path in (library, *settings.libraries) if path]:
        attributes |= _library_attributes(paths)
    if settings.flushes:
        attributes["ftz"] = "unit"
    if settings.contracts:
        attributes["contract"] = "unit"
    op = "tile.extern_elementwise" if is_pure and values else "tile.extern_call"
    return emit(op, values, require_dtype(result), values[0].shape if values else (), attributes)


def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Sequence[Any],
    arg_type_symbol_dict: Overloads,
    is_pure: bool,
) -> tensor:
    """Calls a function of a library on each element of the broadcast `args`.

    `arg_type_symbol_dict` maps a tuple of their types to a symbol and the type of its result. The
    symbol is looked up in the file of LLVM IR at `lib_path`, if that is given, and in libdevice.
    """
    if not arg_type_symbol_dict:
        raise CompileError("`arg_type_symbol_dict` lists no function")
    name = lib_name or unwrap(next(iter(arg_type_symbol_dict.values()))[0])
    return call_overload(name, args, arg_type_symbol_dict, is_pure, lib_path)

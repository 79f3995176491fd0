"""Kernel arguments as the command line spells them."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from .. import _arrays
from .. import language as tl
from .._arguments import Format
from .._formats import layouts, packed
from .._formats.formats import FORMATS
from .._signature import Argument, Constant, Group, Pointer, Scalar, Scaled, View
from ..errors import ArgumentError
from ..language._packed_views import ATOM_COLUMNS, ATOM_DEPTH, ATOM_ROWS

HELP = """\
argument types:
  128, 'text', float16  the value of a constexpr parameter
  None                  an absent argument
  int32, float32, ...   a number; int32:16 is a multiple of 16
  float16:ptr           a pointer
  float16:2d            a view with two axes, the last of them contiguous
  nvfp4, mxfp4, mxfp8   a scaled tensor with blocked scales; add :natural for
                        natural ones, :3d for a batch axis
  nvfp4:global          with a global scale, as qt.quantize makes NVFP4; it is a
                        float, or with :global_ptr the address of one, or with
                        :global_rows that of one for each row; :no_global has none
  mxfp4:packed_narrow   what qt.pack returns, by its scale_layout: :packed,
                        :packed_narrow or :packed_wide
  TYPE,TYPE,...         a list
Arrays and their rows start at multiples of 16 bytes, unless :unaligned is added.
"""

_VECTOR_BYTES = 16
_UNIT_STRIDE = Scalar("int64", value=1)
_GLOBAL = "global|global_ptr|global_rows|no_global"


def parse_constant(text: str) -> Constant:
    if isinstance(dtype := getattr(tl, text, None), tl.dtype):
        return Constant(dtype)
    try:
        return Constant(ast.literal_eval(text))
    except (ValueError, SyntaxError):
        if text.isidentifier():
            return Constant(text)
        raise ArgumentError(f"{text!r} is not a Python literal") from None


def parse_type(text: str) -> Argument:
    if text == "None":
        return Constant(None)
    if "," in text:
        return Group(tuple(parse_type(item) for item in text.split(",") if item))

    base, *rest = text.split(":")
    words = set(rest)
    alignment = None if _take(words, "unaligned") else _VECTOR_BYTES
    rank = int(_take(words, "[1-9]d").rstrip("d") or 0)
    argument: Argument
    if base in FORMATS and rank != 1:
        format = FORMATS[base]
        layout = _take(words, "|".join(["natural", *packed.list_layouts(format)])) or "blocked"
        argument = _scaled(format, rank or 2, alignment, layout, _take(words, _GLOBAL))
    elif _arrays.find_dtype_name(base) is None:
        raise ArgumentError(f"{text!r} is not an argument type; see --help")
    elif rank or _take(words, "ptr"):
        size = _arrays.numpy_dtype(base).itemsize
        argument = Pointer(base, alignment or size)
        if rank:
            step = argument.alignment // size
            argument = _view(argument, rank, step, step)
    else:
        argument = Scalar(base, int(_take(words, "2|4|8|16|32|64|128") or 1))
    if words:
        raise ArgumentError(f"{words.pop()!r} has no meaning in {text!r}; see --help")
    return argument


def forgets_global_scale(text: str) -> bool:
    """Whether a type has NVFP4, which nearly always has a global scale, and is silent on it."""
    items = (item.split(":") for item in text.split(","))
    return any(base == "nvfp4" and not _take(set(words), _GLOBAL) for base, *words in items)


def _take(words: set[str], pattern: str) -> str:
    """Removes and returns a word that matches, if there is one."""
    word = next((word for word in sorted(words) if re.fullmatch(pattern, word)), "")
    words -= {word}
    return word


def _view(base: Pointer, rank: int, extent_step: int, stride_step: int) -> View:
    shape = (*[Scalar("int32")] * (rank - 1), Scalar("int32", extent_step))
    return View(base, shape, (*[Scalar("int64", stride_step)] * (rank - 1), _UNIT_STRIDE))


def _scaled(
    format: Format, rank: int, alignment: int | None, layout: str, global_word: str
) -> Scaled:
    step = (alignment or 1) * format.packing
    values = _view(Pointer(format.value_dtype, alignment or 1), rank, max(step, format.block), step)
    if layout == "natural":
        outer, inner = Scalar("int64"), _UNIT_STRIDE
    elif packed.is_packed(layout):
        atom = Scalar("int64", value=ATOM_ROWS * ATOM_DEPTH)
        values = replace(values, strides=(*values.strides[:-1], atom))
        outer, inner = (
            Scalar("int64", _VECTOR_BYTES),
            Scalar("int64", value=ATOM_ROWS * ATOM_COLUMNS),
        )
    else:
        outer = Scalar("int64", layouts.ATOM_BYTES)
        inner = Scalar("int64", value=layouts.ATOM_BYTES)
    return Scaled(
        format.name,
        layout,
        values,
        Pointer(format.scale_dtype, alignment or 1),
        (*[outer] * (rank - 1), inner),
        *_global_scale(global_word, rank),
    )


def _global_scale(word: str, rank: int) -> tuple[Scalar | Pointer | None, tuple[Scalar, ...]]:
    if word == "global_ptr":
        return Pointer("float32", 4), (Scalar("int64", value=0),) * (rank - 1)
    if word == "global_rows":
        return Pointer("float32", 4), (*[Scalar("int64")] * (rank - 2), _UNIT_STRIDE)
    return Scalar("float32") if word == "global" else None, ()

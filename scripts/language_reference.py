"""Prints docs/reference/language-reference.md, from the signatures and docstrings."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

import quartile.language as tl
from quartile.language._scaled_tiles import ScaledTile
from quartile.language._scaled_views import ScaledView
from quartile.language._tensor import _methods
from quartile.language._views import View

INTRODUCTION = """\
# Language reference

Generated from the docstrings by `make docs`.
[The language](language.md) explains kernels as a whole. A function marked † is also a method
of its first argument.

As in Triton, `tl.core`, `tl.standard` and `tl.random` offer these names again, and `tl.slice` is
the type of a slice. `tl.math`, `tl.extra` and `tl.target_info` have more functions."""

SECTIONS = {
    "_types": "Types",
    "_tensor": "Values",
    "_constexpr": "Compile-time values",
    "_extensions": "Aggregates",
    "_program": "Programs, loops, hints and debugging",
    "_casts": "Constants and conversions",
    "_shapes": "Shapes",
    "_overflow": "Operators",
    "_math": "Mathematics",
    "_reductions": "Reductions and scans",
    "_indexing": "Indices",
    "_sorting": "Sorting",
    "_mapping": "Functions of one element",
    "random": "Random numbers",
    "_dot": "Matrix products",
    "_memory": "Pointers",
    "_atomics": "Atomics",
    "_block_pointers": "Block pointers",
    "_views": "Views and descriptors",
    "_scaled_views": "Scaled tensors",
    "_scaled_tiles": "Scaled tiles",
    "_quantization": "Quantising",
    "_either_tiles": "Plain or scaled tiles",
}

#: Classes that a kernel is given, and does not name.
UNNAMED = {View: "view", ScaledView: "scaled_tensor", ScaledTile: "scaled_tile"}


def row(call: str, item: Any, mark: str = "") -> str:
    return f"| `{call}`{mark} | {' '.join((inspect.getdoc(item) or '').split())} |"


def parameters(function: Any) -> str:
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any("*" in each for each in shown):
            shown.append("*")
        default = parameter.default
        if isinstance(default, tl.dtype | tl.PropagateNan):
            shown.append(f"{parameter.name}=tl.{default}")
        elif parameter.name != "self":
            shown.append(str(parameter.replace(annotation=parameter.empty)))
    return f"({', '.join(shown)})"


def describe(name: str, item: Any) -> Iterator[str]:
    if inspect.isfunction(item) or item is tl.range:
        yield row(name + parameters(item), item, " †" * (inspect.unwrap(item) in _methods.values()))
        return
    yield row(name, item)
    for attribute, member in vars(item).items():
        is_member = inspect.isfunction(member) or isinstance(member, property)
        if is_member and member.__doc__ and not attribute.startswith("_"):
            call = parameters(member) if inspect.isfunction(member) else ""
            yield row(f"{name.removeprefix('tl.')}.{attribute}{call}", member)


def main() -> None:
    items = {name: item for item, name in UNNAMED.items()}
    items |= {f"tl.{name}": getattr(tl, name) for name in tl.__all__}
    print(INTRODUCTION)
    for module, title in SECTIONS.items():
        print(f"\n## {title}\n")
        if module == "_types":
            types = [f"`{name}`" for name, item in items.items() if isinstance(item, tl.dtype)]
            print(", ".join(types), end=".\n\n")
        print("| Name | Meaning |\n| --- | --- |")
        for name, item in items.items():
            if callable(item) and item.__module__ == f"quartile.language.{module}":
                print(*describe(name, item), sep="\n")


if __name__ == "__main__":
    main()

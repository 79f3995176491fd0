"""Prints docs/reference/host-api.md, from the signatures and docstrings of the host's modules."""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

INTRODUCTION = """\
# Host API

Generated from the docstrings by `make docs`. Python calls these names outside a kernel.
[Language reference](language-reference.md) has those inside one. `qt` is `quartile`."""

MODULES = {
    "quartile": "qt",
    "quartile.ops": "qt.ops",
    "quartile.sim": "qt.sim",
    "quartile.testing": "qt.testing",
    "quartile.torch": "quartile.torch",
    "quartile.torch.parallel": "quartile.torch.parallel",
    "quartile.transformers": "quartile.transformers",
    "quartile.triton": "quartile.triton",
}


def own_text(item: Any) -> str:
    """A docstring as Markdown, whose sections of arguments and attributes become lists."""
    text = inspect.cleandoc(
        vars(item).get("__doc__") or "" if inspect.isclass(item) else item.__doc__ or ""
    )
    text = re.sub(r"(?m)^(Args|Attributes):\n", "", text)
    text = re.sub(r"(?m)^ {4}([\w, *]+): ", r"- `\1`: ", text)
    return re.sub(r"(?m)^ {8}", "  ", text)


def parameters(function: Any) -> str:
    signature = inspect.signature(function)
    shown = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(shown))


def describe_members(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        function = getattr(member, "__func__", member)
        is_value = isinstance(member, property) or hasattr(member, "attrname")
        if not name.startswith("_") and (is_value or inspect.isfunction(function)):
            text = " ".join(own_text(function).split())
            call = name if is_value else name + parameters(function)
            if text:
                yield f"- `.{call}`: {text}"


def describe(name: str, item: Any) -> Iterator[str]:
    yield f"### `{name}`"
    if not inspect.isclass(item):
        yield f"`{name.rpartition('.')[2]}{parameters(item)}`"
    elif inspect.isfunction(vars(item).get("__init__")) and not hasattr(item, "__match_args__"):
        yield f"`{item.__name__}{parameters(item.__init__)}`"
    yield own_text(item)
    if inspect.isclass(item):
        yield "\n".join(describe_members(item))


def main() -> None:
    parts = [INTRODUCTION]
    for module_name, prefix in MODULES.items():
        module = importlib.import_module(module_name)
        parts.append(f"## `{module_name}`")
        for name in module.__all__:
            if callable(item := getattr(module, name)):
                parts += describe(f"{prefix}.{name}", item)
    print("\n\n".join(filter(None, parts)))


if __name__ == "__main__":
    main()

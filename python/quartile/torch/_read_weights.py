"""Finding the layers whose weights a model's code reads itself, instead of calling them."""

from __future__ import annotations

import ast
import fnmatch
import functools
import inspect
import re
from collections.abc import Iterator

import torch

_WEIGHT = r"\.weight\b(?!\.(?:device|shape))"


def _read_sources(kind: type) -> Iterator[tuple[str, str]]:
    """Of each method, apart from those of `nn.Module` and those that set a model up."""
    for base in kind.__mro__[:-2]:
        for name, method in vars(base).items():
            if inspect.isfunction(method) and not re.search(r"init|reset|tie|resize", name):
                try:
                    yield name, inspect.getsource(method)
                except (OSError, TypeError):
                    continue


def _list_chains(source: str) -> Iterator[str]:
    """Each whole chain of attributes, such as `block.output.weight.div_`."""
    try:
        nodes = list(ast.walk(ast.parse(f"if True:\n{source}" if source[0].isspace() else source)))
    except SyntaxError:  # A lambda in the middle of a statement.
        return
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    inner = {node.value for node in attributes}
    yield from (ast.unparse(node) for node in attributes if node not in inner)


@functools.cache
def _list_patterns(kind: type) -> frozenset[str]:
    """Wildcards for paths below a module of this class.

    Its own layers count in any method. Deeper ones count only in what `forward` calls, since other
    methods copy weights in. Code may reach one through a variable, which hides the path's start.
    """
    sources = list(_read_sources(kind))
    patterns = {name for _, text in sources for name in re.findall(rf"self\.(\w+){_WEIGHT}", text)}
    called = ["forward"]
    for method in called:
        for chain in (
            each for name, text in sources if name == method for each in _list_chains(text)
        ):
            if (own := re.fullmatch(r"self\.(\w+)", chain)) and own[1] not in called:
                called.append(own[1])
            if read := re.search(rf"(^\w+|[\])])\.((?:\w+\.)*\w+){_WEIGHT}[\w.]*$", chain):
                patterns |= {read[2]} if read[1] == "self" else {read[2], f"*.{read[2]}"}
    return frozenset(patterns)


def find_read_layers(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    for holder in model.modules():
        if patterns := _list_patterns(type(holder)):  # type: ignore[arg-type]
            for path, module in holder.named_modules(remove_duplicate=False):
                if any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns):
                    yield module

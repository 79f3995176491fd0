"""Dependencies between folders run one way."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "python" / "quartile"


def assert_acyclic(edges):
    graph = defaultdict(set)
    for user, used in edges:
        if user != used:
            graph[user].add(used)
    assert graph
    graphlib.TopologicalSorter(graph).prepare()


def python_imports():
    """Those inside functions too."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module] if node.module else [each.name for each in node.names]:
                    yield parts[0], name.partition(".")[0]


def native_includes():
    for tree in (ROOT / "include" / "quartile", ROOT / "lib"):
        for path in [*tree.rglob("*.h"), *tree.rglob("*.cpp")]:
            text = path.read_text(encoding="utf-8")
            for used in re.findall(r'#include "quartile/(.+)/[^/"]+"', text):
                yield path.parent.relative_to(tree).as_posix(), used


def test_python():
    assert_acyclic(python_imports())


def test_native():
    assert_acyclic(native_includes())

"""Dependencies between folders, and between the Python modules of a folder, run one way."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def assert_acyclic(edges):
    graph = defaultdict(set)
    for user, used in edges:
        if user != used:
            graph[user].add(used)
    assert graph
    graphlib.TopologicalSorter(graph).prepare()


def imported_names(node, folder):
    """Each as the parts of its full name."""
    if isinstance(node, ast.Import):
        return [tuple(each.name.split(".")) for each in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    start = folder[: len(folder) + 1 - node.level] if node.level else ()
    module = node.module.split(".") if node.module else ()
    return [(*start, *module, each.name) for each in node.names]


def python_imports(root, pattern):
    """Each import, even one in a function, as a pair of files or folders that lie side by side."""
    files = {path.relative_to(root).with_suffix("").parts: path for path in root.glob(pattern)}

    def defining_file(name):
        choices = [(*name, "__init__"), name, (*name[:-1], "__init__"), name[:-1]]
        return next((each for each in choices if each in files), ())

    for user, path in files.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            for used in map(defining_file, imported_names(node, user[:-1])):
                for depth in range(min(len(user), len(used))):
                    if user[:depth] == used[:depth]:
                        yield "/".join(user[: depth + 1]), "/".join(used[: depth + 1])


def native_includes():
    for tree in (ROOT / "include" / "quartile", ROOT / "lib"):
        for path in [*tree.rglob("*.h"), *tree.rglob("*.cpp")]:
            text = path.read_text(encoding="utf-8")
            for used in re.findall(r'#include "quartile/(.+)/[^/"]+"', text):
                yield path.parent.relative_to(tree).as_posix(), used
            for header in re.findall(r'#include "(.+/[^/"]+)"', text):
                for library in path.parents[:2]:
                    if (library / header).exists():
                        yield path.parent, (library / header).parent


def test_python():
    assert_acyclic(python_imports(ROOT / "python", "quartile/**/*.py"))


def test_benchmarks():
    assert_acyclic(python_imports(ROOT / "python" / "benchmarks", "**/*.py"))


@pytest.mark.parametrize(
    "sources",
    [
        {"p/f/a": "from .b import x", "p/f/b": "def late():\n    from . import a"},
        {"p/f/a": "import p.f.b", "p/f/b": "from p.f.a import x"},
        {"p/__init__": "from .a import x", "p/a": "from . import y"},
        {"p/f/a": "from ..g import b", "p/g/b": "", "p/g/c": "from ..f.a import x"},
    ],
    ids=["in a function", "absolute", "through the package", "between folders"],
)
def test_a_cycle_is_found(tmp_path, sources):
    for name, source in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.py").write_text(source)
    with pytest.raises(graphlib.CycleError):
        assert_acyclic(python_imports(tmp_path, "**/*.py"))


def test_native():
    assert_acyclic(native_includes())

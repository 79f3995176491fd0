"""Kernels whose source a test composes."""

import importlib.util
import textwrap

HEADER = "import quartile as qt\nimport quartile.language as tl\n"


def import_file(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def define(path, parameters, body, preamble=""):
    """Writes a file with a function `kernel`, and imports it."""
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    source = f"{HEADER}{textwrap.dedent(preamble)}\n@qt.jit\ndef kernel({parameters}):\n{body}\n"
    path.write_text(source, encoding="utf-8")
    return import_file(path).kernel

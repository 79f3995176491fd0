"""Runs each `.mlir` file here. Point `lit` at the build tree's `test` folder."""

import os

import lit.formats

config = globals()["config"]
config.name = "Quartile"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "unit"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join([*config.tool_directories, os.environ["PATH"]])
if "ASAN_OPTIONS" in os.environ:
    config.environment["ASAN_OPTIONS"] = os.environ["ASAN_OPTIONS"]

# Prints a test with the layouts of the tensor cores declared in each of its parts.
layouts = os.path.join(config.test_source_root, "Inputs", "layouts.mlir")
config.substitutions.append(("%with-layouts", f"sed -e '1r {layouts}' -e '/^.. -----/r {layouts}'"))

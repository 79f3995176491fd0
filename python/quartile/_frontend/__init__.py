"""From a Python function to tile IR, and from there to PTX."""

from .arguments import name_pointers
from .compiler import TARGETS, CompiledIR, compile_ir
from .kernel import generate
from .source import KernelSource

__all__ = ["TARGETS", "CompiledIR", "KernelSource", "compile_ir", "generate", "name_pointers"]

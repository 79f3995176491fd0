"""From tile IR to PTX."""

from __future__ import annotations

from typing import NamedTuple

from .._native import compiler as native
from ..errors import CompileError, OutOfResources
from .diagnostics import render_native, render_remark

TARGETS = tuple(native.get_target_names())

_OUT_OF_RESOURCES = b"out of resources"


class CompiledIR(NamedTuple):
    ptx: str
    manifest: str
    stages: dict[str, str]
    remarks: list[str]


def compile_ir(text: str, target: str, keep_stages: bool) -> CompiledIR:
    result = native.compile(text, target, keep_stages)
    diagnostics = result.diagnostics
    if result.succeeded:
        diagnostics.sort(key=lambda each: [place.line for place in reversed(each.locations)])
        remarks = list(dict.fromkeys(map(render_remark, diagnostics)))
        return CompiledIR(result.ptx, result.manifest, result.stages, remarks)

    # Later errors only report that the first one stopped a pass.
    first = next(each for each in diagnostics if each.severity.name == "error")
    kind = OutOfResources if first.message.startswith(_OUT_OF_RESOURCES) else CompileError
    raise kind(render_native(first))

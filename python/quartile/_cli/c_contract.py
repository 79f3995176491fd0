"""What a C launcher asks of its caller: names, notes for the header, and checks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from .._formats import packed
from .._formats.formats import FORMATS
from .._formats.layouts import ATOM_BYTES, ATOM_COLUMNS
from .._frontend.arguments import parameters
from .._signature import Argument, Group, Pointer, Scaled
from ..language._packed_views import ATOM_DEPTH, ATOM_ROWS


def identifier(name: str) -> str:
    """`name` as a C identifier: other characters are spelled by their numbers."""
    return re.sub(r"^\d|[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):04x}", name)


class Contract:
    """For a kernel of `count` parameters. `arguments` is empty if only its IR is known."""

    def __init__(self, arguments: Mapping[str, Argument], count: int) -> None:
        labels = [label for each in arguments.items() for label, _ in parameters(*each)]
        # The prefix keeps a parameter apart from C's keywords and from our own variables.
        self.names = ["arg_" + identifier("_".join(re.findall(r"\w+", each))) for each in labels]
        if len(set(self.names)) != count:
            self.names = [f"arg_{index}" for index in range(count)]
        self._name = dict(zip(labels, self.names, strict=False))
        self._scaled = [found for each in arguments.items() for found in _find_scaled(*each)]

    def notes(self) -> Iterator[str]:
        """Two paragraphs for each scaled tensor: addresses cannot show any of this."""
        for label, tensor in self._scaled:
            if tensor.scale_layout == "blocked":
                layout = (
                    "blocked scales, as qt.quantize makes them, and not natural ones. "
                    f"{self._row_stride(label, tensor)} is the bytes from the scales of 128 rows "
                    "to those of the next 128."
                )
            elif packed.is_packed(tensor.scale_layout):
                layout = (
                    f'the scale_layout "{tensor.scale_layout}", from qt.pack of this release. '
                    f"Its extents leave out the padding. {self._value_stride(label, tensor)} and "
                    f"{self._row_stride(label, tensor)} are the values, and the bytes of scales, "
                    f"from {ATOM_ROWS} rows to the next {ATOM_ROWS}."
                )
            else:
                layout = (
                    "natural scales, row by row. It cannot take the blocked ones that qt.quantize "
                    "makes by default: for those, compile without :natural."
                )
            yield f"{self._name[label]} is {tensor.format} with {layout}"
            yield self._describe_global_scale(label, tensor)

    def faults(self) -> Iterator[str]:
        """C conditions that hold if a tensor comes with the strides of another layout."""
        for label, tensor in self._scaled:
            depth = self._name[f"{label}.shape[{len(tensor.values.shape) - 1}]"]
            if packed.is_packed(tensor.scale_layout):
                atoms = f"((int64_t){depth} + {ATOM_DEPTH - 1}) / {ATOM_DEPTH}"
                yield f"{self._value_stride(label, tensor)} != {atoms} * {ATOM_ROWS * ATOM_DEPTH}"
            elif tensor.scale_layout == "blocked":
                across = FORMATS[tensor.format].block * ATOM_COLUMNS
                least = f"((int64_t){depth} + {across - 1}) / {across} * {ATOM_BYTES}"
                stride = self._row_stride(label, tensor)
                yield f"({stride} > 0 && {stride} < {least})"

    def _value_stride(self, label: str, tensor: Scaled) -> str:
        return self._name[f"{label}.strides[{len(tensor.values.strides) - 2}]"]

    def _row_stride(self, label: str, tensor: Scaled) -> str:
        return self._name[f"{label}.scale_strides[{len(tensor.scale_strides) - 2}]"]

    def _describe_global_scale(self, label: str, tensor: Scaled) -> str:
        if tensor.global_scale is None:
            return (
                "It has no global scale. A tensor that has one, as NVFP4 from qt.quantize does, "
                f"would give wrong results: for that, compile with {tensor.format}:global."
            )
        name = self._name[f"{label}.global_scale"]
        if not isinstance(tensor.global_scale, Pointer):
            return f"{name} is its global scale."
        if all(stride.value == 0 for stride in tensor.global_strides):
            return f"{name} points to its global scale, a float on the GPU."
        return f"{name} points to its global scales on the GPU, a float for each row."


def _find_scaled(label: str, argument: Argument) -> Iterator[tuple[str, Scaled]]:
    if isinstance(argument, Scaled):
        yield label, argument
    elif isinstance(argument, Group):
        for index, item in enumerate(argument.items):
            yield from _find_scaled(f"{label}[{index}]", item)

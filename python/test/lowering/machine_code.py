"""Finds in SASS the traces of what `ptxas` is known to get wrong."""

import re
import struct

_INSTRUCTION = re.compile(r"\s*/\*\w+\*/\s*(?:(@\S+)\s+)?(\S+)\s*(.*?)\s*;")
_MATRIX_OPERAND = re.compile(r"R\w+, R(\d+), gdesc")


class Code:
    """The instructions of a kernel, and which of them can run just before each."""

    def __init__(self, sass):
        self.instructions, labels = [], {}
        for line in sass.splitlines():
            if label := re.match(r"(\.L\w+):", line):
                labels[label[1]] = len(self.instructions)
            elif instruction := _INSTRUCTION.match(line):
                self.instructions.append(instruction.groups())
        self.before = [[] for _ in range(len(self.instructions) + 1)]
        for index, (guard, opcode, operands) in enumerate(self.instructions):
            target = re.search(r"`\((\.L\w+)\)", operands) if opcode.startswith("BRA") else None
            if target:
                self.before[labels[target[1]]].append(index)
            if guard or opcode not in ("BRA", "EXIT", "BPT.TRAP") or "," in operands:
                self.before[index + 1].append(index)

    def matrix_registers(self, index):
        """Those that a `wgmma` takes its left factor from."""
        _, opcode, operands = self.instructions[index]
        first = _MATRIX_OPERAND.match(operands) if "GMMA" in opcode else None
        return range(int(first[1]), int(first[1]) + 4) if first else ()

    def written_registers(self, index):
        _, opcode, operands = self.instructions[index]
        first = re.match(r"(?:P\w+, )?R(\d+)\b", operands)
        if not first or opcode.startswith("ST"):
            return ()
        count = 1
        if columns := re.search(r"GMMA\.64x(\d+)", opcode):
            count = int(columns[1]) // 2
        elif ".128" in opcode or re.match(r"LDSM.*\.4", opcode):
            count = 4
        elif re.search(r"\.64|\.WIDE|^CS2R$|^LDSM.*\.2", opcode):
            count = 2
        return range(int(first[1]), int(first[1]) + count)

    def origins(self, index, register):
        """Going back from a `wgmma`: the writes of `register`, and the `wgmma`s that read it."""
        writes, readers, seen, waiting = set(), set(), set(), list(self.before[index])
        while waiting:
            if (at := waiting.pop()) in seen:
                continue
            seen.add(at)
            if register in self.written_registers(at):
                writes.add(at)
            elif register in self.matrix_registers(at):
                readers.add(at)
            else:
                waiting += self.before[at]
        return writes, readers

    def is_stale(self, index, register):
        writes, readers = self.origins(index, register)
        # A `wgmma` in a branch may have read the same fresh operand just before.
        return bool(writes) and any(self.origins(at, register) != (writes, set()) for at in readers)


def stale_operands(sass):
    """The `wgmma`s whose left factor is new on one way to them, and left over on another.

    That is an operand which lives through a loop, or one that has been lost there.
    """
    code = Code(sass)
    return [
        " ".join(code.instructions[index][1:])
        for index in range(len(code.instructions))
        if any(code.is_stale(index, register) for register in code.matrix_registers(index))
    ]


def converted_constants(sass):
    """The e4m3 codes that are converted from an immediate operand."""
    numbers = re.findall(r"F2FP\.F16\.E4M3\.UNPACK_B R\d+, (-?\d[^ ]*)", sass)
    return {code for number in numbers for code in struct.pack("<f", float(number))[:2]}


def masked_accesses(ptx):
    """The accesses to global memory under a predicate that is only ever false."""
    never = [
        name
        for name in re.findall(r"mov\.pred\s+(%p\d+), 0;", ptx)
        if len(re.findall(rf"\s{name}[,|]|\|{name},", ptx)) == 1
    ]
    return [line for name in never for line in re.findall(rf"@{name} \w+\.\S*global.*", ptx)]

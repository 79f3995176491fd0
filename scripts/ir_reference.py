"""Writes the references of dialects and passes in docs/reference, from the TableGen files."""

from __future__ import annotations

import json
import os
import re
import subprocess
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LLVM = Path(os.environ.get("MLIR_DIR") or "/usr/lib/llvm-22/lib/cmake/mlir").parents[2]
TBLGEN = LLVM / "bin" / "llvm-tblgen"

DIALECTS = """\
# Dialect reference

Generated from TableGen by `make docs`.
[Architecture](../internals/architecture.md) explains how the dialects fit together."""

PASSES = """\
# Pass reference

Generated from TableGen by `make docs`. Each pass is a flag of `quartile-opt`, whose
[pipelines](command-line.md#from-ir) run them in the compiler's order."""

Record = dict[str, Any]


class Records:
    """What TableGen makes of some files."""

    def __init__(self, files: list[Path]) -> None:
        source = "".join(f'include "{file.relative_to(ROOT)}"\n' for file in files)
        command = [TBLGEN, "--dump-json", "-I", "include", "-I", LLVM / "include"]
        done = subprocess.run(
            command, input=source.encode(), cwd=ROOT, stdout=subprocess.PIPE, check=True
        )
        self._records: Record = json.loads(done.stdout)

    def resolve(self, reference: Record) -> Record:
        return self._records[reference["def"]]

    def instances(self, kind: str) -> list[Record]:
        return [self._records[name] for name in self._records["!instanceof"].get(kind, [])]

    def of_dialect(self, kind: str, dialect: Record) -> list[Record]:
        field = "opDialect" if kind == "Op" else "dialect"
        return [each for each in self.instances(kind) if self.resolve(each[field]) is dialect]


def sentence(summary: str) -> str:
    return summary[:1].upper() + summary[1:] + "."


def section(heading: str, record: Record) -> Iterator[str]:
    yield heading
    yield sentence(record["summary"])
    if description := textwrap.dedent(record["description"] or "").strip("\n"):
        # A description may be an indented example alone, which dedenting turns into prose.
        is_example = re.match(r"\n {8}", record["description"])
        yield textwrap.indent(description, "    ") if is_example else description


def table(columns: list[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        lines = [columns, ["---"] * len(columns), *rows]
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def enum_cases(records: Records, record: Record) -> str:
    """The spellings of an enumerated attribute or property, or else nothing."""
    for field in ("enum", "baseAttr", "baseProperty"):
        if record.get(field):
            return enum_cases(records, records.resolve(record[field]))
    cases = [f"`{records.resolve(case)['str']}`" for case in record.get("enumerants", [])]
    return ", ".join(cases)


def argument_row(records: Records, name: str, role: str, record: Record) -> list[str]:
    meaning = ""
    if "OpVariable" in record["!superclasses"]:
        meaning, record = record["summary"], records.resolve(record["constraint"])
    classes = record["!superclasses"]
    if "Attr" in classes or "Property" in classes:
        role = "attribute"
    if record.get("isOptional") or record.get("defaultValue") or "Optional" in classes:
        role = f"optional {role}"
    accepts = enum_cases(records, record) or record["summary"]
    return [f"`{name}`", role, f"{meaning}: {accepts}" if meaning else accepts]


def describe_op(records: Records, dialect: str, op: Record) -> Iterator[str]:
    yield from section(f"### `{dialect}.{op['opName']}`", op)
    rows = [
        argument_row(records, name or role, role, records.resolve(reference))
        for field, role in (("arguments", "operand"), ("results", "result"), ("regions", "region"))
        for reference, name in op[field]["args"]
    ]
    yield from table(["Name", "Role", "Takes"], rows)


def describe_dialect(folder: Path) -> Iterator[str]:
    records = Records([folder / "IR" / f"{folder.name}Ops.td", *folder.glob("IR/ExtraOps.td")])
    name = folder.name.lower()
    (dialect,) = (each for each in records.instances("Dialect") if each["name"] == name)
    yield from section(f"## `{name}`", dialect)
    for kind, sigil in (("TypeDef", "!"), ("AttrDef", "#")):
        for record in records.of_dialect(kind, dialect):
            if not enum_cases(records, record):  # Those are listed where ops take them.
                yield from section(f"### `{sigil}{name}.{record['mnemonic']}`", record)
    for op in sorted(records.of_dialect("Op", dialect), key=lambda op: op["opName"]):
        yield from describe_op(records, name, op)


def describe_passes() -> Iterator[str]:
    records = Records(sorted(ROOT.glob("include/**/Passes.td")))
    for record in sorted(records.instances("PassBase"), key=lambda each: each["argument"]):
        yield from section(f"## `--{record['argument']}`", record)
        options = [records.resolve(each) for each in record["options"]]
        rows = [[f"`{each['argument']}`", each["description"]] for each in options]
        yield from table(["Option", "Meaning"], rows)


def make_pages() -> dict[Path, str]:
    folders = sorted(path.parent for path in ROOT.glob("include/quartile/Dialect/*/IR"))
    pages = {
        "dialect": [DIALECTS, *(part for folder in folders for part in describe_dialect(folder))],
        "pass": [PASSES, *describe_passes()],
    }
    return {
        ROOT / "docs" / "reference" / f"{name}-reference.md": "\n\n".join(parts) + "\n"
        for name, parts in pages.items()
    }


if __name__ == "__main__":
    for path, text in make_pages().items():
        path.write_text(text, encoding="utf-8")

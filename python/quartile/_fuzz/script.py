"""A program as a script, which needs no generator and can be edited by hand."""

from __future__ import annotations

import argparse
import dataclasses
import textwrap
from collections.abc import Callable, Mapping
from math import inf

from .check import RIGHT, Check
from .places import PLACES, open_place
from .program import Array, Launch, Program, Scaled, Storage

__all__ = ["Array", "Launch", "Scaled", "Storage", "inf", "main"]

_TEMPLATE = """\
{notes}
import quartile.language as tl
from quartile._fuzz.script import Array, Launch, Scaled, Storage, inf, main


{source}

launch = Launch(
    seed={launch.seed},
    grid={launch.grid},
    storages={storages},
    arguments={arguments},
    options={launch.options},
    clusters={launch.clusters},
)

if __name__ == "__main__":
    raise SystemExit(main(kernel, launch, default_place={place!r}))
"""


def _spell(value: object) -> str:
    """Like `repr`, without the fields that have their defaults."""
    if not dataclasses.is_dataclass(value):
        return repr(value)
    given = [
        f"{field.name}={getattr(value, field.name)!r}"
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    ]
    return f"{type(value).__name__}({', '.join(given)})"


def _spell_table(table: Mapping[str, object]) -> str:
    rows = "".join(f"        {name!r}: {_spell(value)},\n" for name, value in table.items())
    return f"{{\n{rows}    }}"


def write(program: Program, place: str, notes: str) -> str:
    launch = program.launch
    return _TEMPLATE.format(
        notes=textwrap.indent(notes, "# ", lambda line: True),
        source=program.source,
        launch=launch,
        storages=_spell_table(launch.storages),
        arguments=_spell_table(launch.arguments),
        place=place,
    )


def main(kernel: Callable[..., None], launch: Launch, default_place: str) -> int:
    parser = argparse.ArgumentParser(description="Run the kernel, and check it against NumPy.")
    parser.add_argument("place", nargs="?", choices=PLACES, default=default_place)
    parser.add_argument("--assemble", action="store_true", help="run ptxas too")
    options = parser.parse_args()
    verdict = Check(kernel, launch).judge(open_place(options.place), options.assemble)
    print(f"{verdict.status}: {verdict.message or ', '.join(verdict.schedules)}")
    return int(verdict.status != RIGHT)

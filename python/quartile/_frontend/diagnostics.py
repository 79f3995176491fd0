"""Messages that point into the user's source."""

from __future__ import annotations

import itertools
import linecache
import os
import unicodedata
from collections.abc import Iterator, Sequence

from .._native import compiler as native
from ..language._emitter import Location

_MAX_CALLERS = 8


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text.expandtabs(4))


def _point(severity: str, message: str, place: Location, quote: bool = True) -> str:
    line = linecache.getline(place.file, place.line).rstrip().encode(errors="replace")
    end = place.end_column - 1 if place.end_line == place.line else len(line)
    before, through = (line[:stop].decode(errors="ignore") for stop in (place.column - 1, end))
    heading = f"{place.file}:{place.line}:{len(before) + 1 if line else place.column}"
    heading += f": {severity}: {message}"
    if not line or not quote:
        return heading
    shown = line.decode().expandtabs(4)
    indent = len(shown) - len(shown.lstrip())
    marker = " " * (_width(before) - indent) + "^".ljust(_width(through) - _width(before), "~")
    return f"{heading}\n    {shown[indent:]}\n    {marker}"


def _callers(place: Location) -> Iterator[Location]:
    while place.caller:
        place = place.caller
        yield place


def render(severity: str, message: str, place: Location | None) -> str:
    """The message under its file, line and caret, then the calls that led there."""
    if place is None:
        return f"{severity}: {message}"
    first, _, rest = message.partition("\n")
    parts = [_point(severity, first, place), *filter(None, [rest])]
    for caller in itertools.islice(_callers(place), _MAX_CALLERS):
        parts.append(_point("note", "called from here", caller))
    return "\n".join(parts)


def _import_location(chain: Sequence[native.SourceLocation]) -> Location | None:
    place = None
    for each in reversed(chain):
        extent = each.line, each.column, each.end_line, each.end_column
        place = Location(os.fsdecode(each.file), *extent, place)
    return place


def render_native(diagnostic: native.Diagnostic, fallback: Location | None = None) -> str:
    place = _import_location(diagnostic.locations) or fallback
    main = render(diagnostic.severity.name, os.fsdecode(diagnostic.message), place)
    return "\n".join([main, *map(render_native, diagnostic.notes)])


def render_remark(diagnostic: native.Diagnostic) -> str:
    """One line, without the quotation."""
    place, message = _import_location(diagnostic.locations), os.fsdecode(diagnostic.message)
    if place is None:
        return render(diagnostic.severity.name, message, None)
    return _point(diagnostic.severity.name, message, place, quote=False)

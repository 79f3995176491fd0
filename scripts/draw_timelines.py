"""Draws traces of `save_trace` one above another, on one scale of time, for the manual.

python scripts/draw_timelines.py before.json after.json > docs/guides/timeline.svg
"""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

LEFT, WIDTH, ROW, BAR = 100, 700, 22, 16
UNITS = ("tensor cores", "port to L2")
COLOURS = {
    "running": "#2a9d64",
    "a copy": "#e8a33d",
    "the tensor core": "#9db8e0",
    "other warps": "#d4d4d4",
}
OTHER_WAITS, BUSY = "#c4554d", "#3b5b92"

Event = dict[str, Any]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR}" fill="{colour}"/>'


def draw_role(spans: list[Event], y: int, scale: float) -> Iterator[str]:
    """Each column of pixels takes the colour of what fills most of it."""
    columns: list[dict[str, float]] = [{} for _ in range(WIDTH + 1)]
    for span in spans:
        start, end = span["ts"] * scale, (span["ts"] + span["dur"]) * scale
        colour = COLOURS.get(span["cat"], OTHER_WAITS)
        for x in range(int(start), int(end) + 1):
            columns[x][colour] = columns[x].get(colour, 0) + min(end, x + 1) - max(start, x)
    x = LEFT
    for colour, run in itertools.groupby(max(each, key=each.get, default="") for each in columns):
        width = len(list(run))
        if colour:
            yield box(x, y, width, colour)
        x += width


def draw_unit(counts: list[Event], y: int, scale: float) -> str:
    path = "".join(
        f"H{LEFT + each['ts'] * scale:.1f}V{y + BAR * (1 - each['args']['%'] / 100):.0f}"
        for each in counts
    )
    return f'<path d="M{LEFT} {y + BAR}{path}Z" fill="{BUSY}"/>'


def draw(traces: dict[str, Any]) -> str:
    end = max(e.get("ts", 0) + e.get("dur", 0) for t in traces.values() for e in t["traceEvents"])
    scale, y, shapes = WIDTH / end, 6, []
    for title, trace in traces.items():
        events, seconds = trace["traceEvents"], trace["otherData"]["predicted seconds"]
        heading = f"{title}: {seconds * 1e6:.1f} us predicted, with the launch"
        shapes.append(text(8, y + 14, heading, 'font-weight="bold"'))
        tracks = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
        for name in [*sorted(tracks, key=lambda role: (role != "load", role)), *UNITS]:
            y += ROW
            shapes.append(text(8, y + 12, name))
            if name in tracks:
                spans = [e for e in events if e["ph"] == "X" and e["tid"] == tracks[name]]
                shapes += draw_role(spans, y, scale)
            else:
                shapes.append(draw_unit([e for e in events if e["name"] == name], y, scale))
        y += ROW + 8
    shapes += [text(LEFT + t * scale, y + 6, f"{t} us") for t in range(0, int(end) + 1, 5)]
    for index, (state, colour) in enumerate([*COLOURS.items(), ("memory", OTHER_WAITS)]):
        label = state if state == "running" else f"waits for {state}"
        x = 8 + 70 * bool(index) + 180 * max(index - 1, 0) + 20 * bool(index)
        shapes += [box(x, y + ROW, BAR, colour), text(x + BAR + 4, y + ROW + 12, label)]
    size = f'width="{LEFT + WIDTH + 30}" height="{y + 2 * ROW + 4}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>"])


if __name__ == "__main__":
    print(draw({Path(name).stem: json.loads(Path(name).read_text()) for name in sys.argv[1:]}))

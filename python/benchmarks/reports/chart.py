"""A bar for each problem: the peer's time over Quartile's, on a logarithmic axis."""

import math
from collections.abc import Iterator
from xml.sax.saxutils import escape

from reports.goals import Outcome, judge
from reports.results import Record

_WIDTH, _LINE, _TOP = 860, 16, 70
_LEFT, _RIGHT = 290, 800
_COLOURS = {"met": "#2b7bba", "missed": "#d9822b", "incomplete": "#999999"}


def _text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'


def _rule(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


class _Axis:
    def __init__(self, ratios: list[float]) -> None:
        powers = [math.log2(ratio) for ratio in (0.5, 2, *ratios)]
        self.powers = range(math.floor(min(powers)), math.ceil(max(powers)) + 1)

    def x(self, ratio: float) -> float:
        share = (math.log2(ratio) - self.powers[0]) / (len(self.powers) - 1)
        return _LEFT + share * (_RIGHT - _LEFT)


def _group(outcome: Outcome, axis: _Axis, y: int) -> Iterator[str]:
    goal, even = outcome.goal, axis.x(1)
    yield _text(10, y, f"{goal.work} against {goal.peer}: {outcome.verdict}", weight="bold")
    for each in outcome.comparisons:
        y += _LINE
        end = axis.x(each.speedup or 1)
        box = f'x="{min(even, end):.1f}" y="{y - 10}" width="{abs(end - even):.1f}" height="12"'
        yield _text(_LEFT - 10, y, each.problem, anchor="end")
        yield f'<rect {box} fill="{_COLOURS[outcome.verdict]}"/>'
        yield _rule(axis.x(goal.speedup), y - 12, y + 4, "black", 2)
        figure = f"{each.speedup:.2f}" if each.speedup else "none"
        yield _text(_WIDTH - 10, y, figure, anchor="end")


def svg(record: Record) -> str:
    outcomes = [outcome for outcome in judge(record) if outcome.comparisons]
    speedups = [each.speedup for outcome in outcomes for each in outcome.comparisons]
    axis = _Axis([*filter(None, speedups), *(outcome.goal.speedup for outcome in outcomes)])

    bars, y = [], _TOP
    for outcome in outcomes:
        bars += _group(outcome, axis, y)
        y += (len(outcome.comparisons) + 1) * _LINE + _LINE // 2

    frame = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y}" '
        f'viewBox="0 0 {_WIDTH} {y}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(10, 20, f"{record.gpu}: the peer's time over Quartile's. Black marks the target."),
    ]
    for ratio in (2.0**power for power in axis.powers):
        frame.append(_rule(axis.x(ratio), _TOP - 20, y, "#aaaaaa" if ratio == 1 else "#e4e4e4"))
        frame.append(_text(axis.x(ratio), _TOP - 25, f"{ratio:g}x", anchor="middle"))
    return "\n".join([*frame, *bars, "</svg>\n"])

"""A line for each goal, with a dot for each problem: the peer's time over Quartile's."""

import math
from collections.abc import Iterator, Sequence
from xml.sax.saxutils import escape

from reports.goals import DTYPES, Outcome, judge, verdict
from reports.results import Record

_WIDTH, _LINE, _TOP = 900, 36, 80
_LEFT, _RIGHT = 320, 770
_COLOURS = dict(zip(DTYPES, ("#2b7bba", "#d9822b"), strict=True))
_DROPS = dict(zip(DTYPES, (11, 25), strict=True))
"""Where on its goal's line each type has its dots."""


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


def _dot(x: float, y: float, dtype: str, title: str) -> str:
    place = f'cx="{x:.1f}" cy="{y}" r="4" fill="{_COLOURS[dtype]}" fill-opacity="0.5"'
    return f"<circle {place}><title>{escape(title)}</title></circle>"


def _goal(outcomes: Sequence[Outcome], axis: _Axis, y: int) -> Iterator[str]:
    goal = outcomes[0].goal
    yield f'<path d="M10 {y}H{_WIDTH - 10}" stroke="#e4e4e4"/>'
    yield _text(10, y + 15, goal.work, weight="bold")
    yield _text(10, y + 29, f"against {goal.peer}")
    yield _rule(axis.x(goal.speedup), y + 3, y + _LINE - 3, "black", 2)
    yield _text(_WIDTH - 10, y + 29, verdict(outcomes), anchor="end")
    for outcome in outcomes:
        for each in outcome.comparisons:
            if each.speedup:
                title = f"{each.problem}: {each.speedup:.2f}"
                yield _dot(axis.x(each.speedup), y + _DROPS[outcome.dtype], outcome.dtype, title)
    means = (f"{each.mean:.2f}" for each in outcomes if each.is_complete)
    yield _text(_WIDTH - 10, y + 15, " / ".join(means), anchor="end", weight="bold")


def svg(record: Record) -> str:
    judged = [each for each in judge(record) if each[0].goal.is_judged]
    outcomes = [outcome for each in judged for outcome in each]
    speedups = [each.speedup for outcome in outcomes for each in outcome.comparisons]
    axis = _Axis([*filter(None, speedups), *(outcome.goal.speedup for outcome in outcomes)])
    bottom = _TOP + len(judged) * _LINE

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 10}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 10}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(10, 20, f"{record.gpu}: the peer's time over Quartile's", weight="bold"),
        _text(10, 38, "A dot is a problem, and black marks the target."),
        _text(_WIDTH - 10, _TOP - 10, "geometric mean", anchor="end"),
    ]
    for x, dtype in zip((14, 104), DTYPES, strict=True):
        parts += [_dot(x, _TOP - 14, dtype, dtype), _text(x + 10, _TOP - 10, dtype)]
    for ratio in (2.0**power for power in axis.powers):
        parts.append(_rule(axis.x(ratio), _TOP - 5, bottom, "#aaaaaa" if ratio == 1 else "#e4e4e4"))
        parts.append(_text(axis.x(ratio), _TOP - 10, f"{ratio:g}x", anchor="middle"))
    for index, each in enumerate(judged):
        parts += _goal(each, axis, _TOP + index * _LINE)
    return "\n".join([*parts, "</svg>\n"])

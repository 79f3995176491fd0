"""The times, the failures and the verdicts of a run, in Markdown that a page can take as it is."""

from collections.abc import Iterable, Iterator, Sequence

from reports.goals import DTYPES, HEADLINE, Goal, Outcome, judge, verdict
from reports.results import Record, Result

_ROLES = ("ours", "peer", "context")


def _line(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _time(result: Result) -> str:
    if not (taken := result.microseconds):
        return "none"
    return f"{taken:.2f}" if taken < 10 else f"{taken:.1f}" if taken < 1000 else f"{taken:,.0f}"


def _ratios(goal: Goal, speedups: Iterable[float | None], digits: int = 2) -> str:
    shown = (each and (1 / each if goal.is_cost else each) for each in speedups)
    return " / ".join(f"{each:.{digits}f}" if each else "none" for each in shown)


def _times(record: Record, outcomes: Sequence[Outcome]) -> Iterator[str]:
    """One goal's problems down, and its candidates across."""
    goal, problems = outcomes[0].goal, [each.problem for each in outcomes[0].comparisons]
    results = [result for problem in problems for result in record.of(problem)]
    results.sort(key=lambda each: (_ROLES.index(each.role), DTYPES.index(each.dtype)))
    names = list(dict.fromkeys(each.candidate for each in results))
    yield _line(goal.work, *names, "Ratio")
    yield _line("---", *["---:"] * (len(names) + 1))
    for index, problem in enumerate(problems):
        cells = ([each for each in results if each.key[:2] == (problem, name)] for name in names)
        ratios = _ratios(goal, (outcome.comparisons[index].speedup for outcome in outcomes))
        yield _line(problem, *(" / ".join(map(_time, cell)) for cell in cells), ratios)


def _target(goal: Goal) -> str:
    if goal.is_cost:
        return f"at most {goal.ratio} of the time of {goal.peer}"
    return f"{goal.ratio}x {goal.peer}" + (f", none under {goal.worst}" if goal.worst else "")


def _verdicts(judged: Sequence[Sequence[Outcome]]) -> Iterator[str]:
    if judged:
        yield _line("Work", "Target", "Geometric mean", "Worst shape", "Verdict")
        yield _line("---", "---", "---:", "---:", "---")
    for outcomes in judged:
        goal = outcomes[0].goal
        means = (each.mean if each.is_complete else None for each in outcomes)
        worst = (each.worst if each.is_complete else None for each in outcomes)
        ratios = _ratios(goal, means, 3), _ratios(goal, worst, 3)
        yield _line(goal.work, _target(goal), *ratios, verdict(outcomes))


def failures(record: Record) -> Iterator[str]:
    for problem in record.problems:
        if not record.of(problem):
            yield f"- {problem}: not reached"
        for result in record.of(problem):
            faults = [trial for trial in result.search if "fault" in trial]
            if result.failure:
                yield f"- {result.title}: {result.failure}"
            elif faults:
                count = f"{len(faults)} of {len(result.search)} configurations failed"
                yield f"- {result.title}: {count}; {faults[0]['fault']}"


def markdown(record: Record) -> str:
    compared = list(judge(record))
    judged = [each for each in compared if each[0].goal.is_judged]
    headline = [each for each in judged if each[0].goal in HEADLINE.values()]
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    parts = [
        [
            f"Measured in one run on the {record.gpu}, with {versions}.",
            f"Times are in microseconds. A pair of figures is {' / '.join(DTYPES)}.",
        ],
        record.notes,
        list(failures(record)),
        list(_verdicts(headline)),
        list(_verdicts([each for each in judged if each not in headline])),
        *(list(_times(record, each)) for each in compared if not each[0].goal.format),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)

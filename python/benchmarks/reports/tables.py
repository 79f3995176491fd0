"""The times, the failures and the verdicts of a run, in Markdown."""

from collections.abc import Iterator

from reports.goals import Goal, Outcome, judge
from reports.results import Record, Result


def _line(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _time(result: Result | None) -> str:
    taken = result and result.microseconds
    if not taken:
        return "none"
    return f"{taken:.1f}" if taken < 1000 else f"{taken:,.0f}"


def _ratio(goal: Goal, speedup: float | None) -> str:
    if speedup is None:
        return ""
    return f"{1 / speedup:.3f} of" if goal.is_cost else f"{speedup:.3f}x"


def _times(record: Record, outcomes: list[Outcome]) -> Iterator[str]:
    yield _line("Problem", "Quartile (us)", "Peer (us)", "Ratio", "Peer", "Others (us)")
    yield _line("---", "---:", "---:", "---:", "---", "---")
    for outcome in outcomes:
        for each in outcome.comparisons:
            rest = [r for r in record.of(each.problem) if r not in (each.ours, each.peer)]
            yield _line(
                each.problem,
                _time(each.ours),
                _time(each.peer),
                _ratio(outcome.goal, each.speedup),
                each.peer.candidate if each.peer else "",
                "; ".join(f"{result.candidate}: {_time(result)}" for result in rest),
            )


def _verdicts(outcomes: list[Outcome]) -> Iterator[str]:
    yield _line("Work", "Target", "Geometric mean", "Worst shape", "Verdict")
    yield _line("---", "---", "---:", "---:", "---")
    for outcome in outcomes:
        goal = outcome.goal
        wanted = f"at most {goal.ratio} of" if goal.is_cost else f"{goal.ratio}x"
        found = (outcome.mean, outcome.worst) if outcome.is_complete else (None, None)
        ratios = (_ratio(goal, each) for each in found)
        yield _line(goal.work, f"{wanted} {goal.peer}", *ratios, outcome.verdict)


def failures(record: Record) -> Iterator[str]:
    for problem in record.problems:
        if not record.of(problem):
            yield f"- {problem}: not reached"
        for result in record.of(problem):
            faults = [trial for trial in result.search if "fault" in trial]
            if result.failure:
                yield f"- {problem}, {result.candidate}: {result.failure}"
            elif faults:
                count = f"{len(faults)} of {len(result.search)} configurations failed"
                yield f"- {problem}, {result.candidate}: {count}; {faults[0]['fault']}"


def markdown(record: Record) -> str:
    outcomes = list(judge(record))
    versions = (f"{name} {version}" for name, version in record.versions.items())
    parts = [
        [", ".join([record.gpu, *versions])],
        list(_times(record, outcomes)),
        list(failures(record)),
        list(_verdicts(outcomes)),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)

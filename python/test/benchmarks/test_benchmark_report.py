"""Ratios, verdicts, tables and the chart, from made-up times."""

from xml.etree import ElementTree

import pytest

import report
from reports import chart, goals, tables
from reports.results import Record, Result


def record_of(goal, *times):
    """A problem for each tuple of our time and the peers'."""
    record = Record("A <card>", {"quartile": "0"}, {})
    for i, (ours, *peers) in enumerate(times):
        record.problems[f"p{i}"] = goal
        record.put(Result(f"p{i}", "Quartile", "ours", ours))
        record.put(Result(f"p{i}", "bystander", "context", 0.5))
        for j, taken in enumerate(peers):
            record.put(Result(f"p{i}", f"peer {j}", "peer", taken))
    return record


def outcome_of(goal, *times):
    outcomes = goals.judge(record_of(goal, *times))
    return next(each for each in outcomes if each.goal is goals.GOALS[goal])


@pytest.mark.parametrize(
    ("goal", "times", "verdict"),
    [
        ("gemm", [(10, 14.1), (10, 14.1)], "met"),
        ("gemm", [(10, 13.9), (10, 14)], "missed"),
        ("gemm", [(10, 12.7), (10, 20)], "met"),
        ("gemm", [(10, 12.5), (10, 40)], "missed"),
        ("dual", [(10, 20, 12)], "missed"),
        ("dual", [(10, 20, 13.5)], "met"),
        ("dual", [(10, 20, None)], "incomplete"),
        ("dual", [(10, 20), (None, 20)], "incomplete"),
        ("launch", [(4.9, 10)], "met"),
        ("launch", [(5.1, 10)], "missed"),
        ("launch", [], "not run"),
    ],
)
def test_verdicts(goal, times, verdict):
    assert outcome_of(goal, *times).verdict == verdict


def test_the_mean_is_geometric():
    outcome = outcome_of("gemm", (1, 2), (1, 8))
    assert (outcome.mean, outcome.worst) == pytest.approx((4, 2))


def test_a_problem_that_was_not_reached_spoils_its_goal():
    record = record_of("gemv", (1, 2))
    record.problems["late"] = "gemv"
    assert next(goals.judge(record)).verdict == "incomplete"
    assert "- late: not reached" in tables.markdown(record)


def test_tables_and_chart_come_from_the_json_alone(tmp_path, monkeypatch, capsys):
    record = record_of("dual", (10, 30, 20), (8, 4, 5))
    record.save(tmp_path / "results.json")
    arguments = ["report.py", str(tmp_path / "results.json"), "--chart", str(tmp_path / "c.svg")]
    monkeypatch.setattr("sys.argv", arguments)
    report.main()
    text = capsys.readouterr().out
    assert "| p0 | 10.0 | 20.0 | 2.000x | peer 1 | bystander: 0.5; peer 0: 30.0 |" in text
    assert "| 1.000x | 0.500x | missed |" in text

    assert (tmp_path / "c.svg").read_text() == chart.svg(record)
    _, faster, slower = ElementTree.parse(tmp_path / "c.svg").findall("{*}rect")
    assert faster.get("width") == slower.get("width")
    assert float(slower.get("x")) + float(slower.get("width")) == float(faster.get("x"))

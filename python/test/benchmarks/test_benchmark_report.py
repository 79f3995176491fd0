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


def verdicts(record):
    return {each[0].goal.work: goals.verdict(each) for each in goals.judge(record)}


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
        ("few tokens", [(10, 9.1), (10, 18)], "met"),
        ("few tokens", [(10, 8.9), (10, 30)], "missed"),
        ("few tokens", [(10,)], "incomplete"),
    ],
)
def test_verdicts(goal, times, verdict):
    assert verdicts(record_of(goal, *times)) == {goals.GOALS[goal].work: verdict}


def test_the_mean_is_geometric():
    [[outcome]] = goals.judge(record_of("gemm", (1, 2), (1, 8)))
    assert (outcome.mean, outcome.worst) == pytest.approx((4, 2))


def test_a_problem_that_was_not_reached_spoils_its_goal():
    record = record_of("gemv", (1, 2))
    record.problems["late"] = "gemv"
    assert verdicts(record) == {"NVFP4 GEMV": "incomplete"}
    assert "- late: not reached" in tables.markdown(record)


def test_each_type_meets_its_own_peer_or_else_the_only_one():
    record = record_of("many tokens", (12, 11, 15))
    record.formats["p0"] = "mxfp4"
    record.put(Result("p0", "Quartile", "ours", 10, dtype="bfloat16"))
    record.put(Result("p0", "peer 0", "peer", 20, dtype="bfloat16"))
    assert verdicts(record) == {
        "Dense, 256 to 4096 tokens": "met in bfloat16 only",
        "MXFP4 layers in float16": "missed",
    }
    row = "| p0 | 10.0 / 12.0 | 20.0 / 11.0 | 15.0 | 0.50 | 1.50 / 0.92 |"
    assert row in tables.markdown(record)


def test_a_comparison_with_no_target_has_times_and_no_verdict():
    record = record_of("stream_k", (10, 5))
    text = tables.markdown(record)
    assert "| p0 | 10.0 | 5.00 | 0.50 | 0.50 |" in text
    assert "Verdict" not in text and "stream_k" not in chart.svg(record)


def test_tables_and_chart_come_from_the_json_alone(tmp_path, monkeypatch, capsys):
    record = record_of("dual", (10, 30, 20), (8, 4, 5))
    record.save(tmp_path / "results.json")
    arguments = ["report.py", str(tmp_path / "results.json"), "--chart", str(tmp_path / "c.svg")]
    monkeypatch.setattr("sys.argv", arguments)
    report.main()
    text = capsys.readouterr().out
    assert "on the A <card>" in text
    assert "| Dual GEMM | Quartile | peer 0 | peer 1 | bystander | Ratio |" in text
    assert "| p0 | 10.0 | 30.0 | 20.0 | 0.50 | 2.00 |" in text
    assert "| 1.000 | 0.500 | missed |" in text

    assert (tmp_path / "c.svg").read_text() == chart.svg(record)
    drawing = ElementTree.parse(tmp_path / "c.svg")
    ticks = {each.text: each.get("x") for each in drawing.findall("{*}text")}
    *_, faster, slower = drawing.findall("{*}circle")
    assert (faster.get("cx"), slower.get("cx")) == (ticks["2x"], ticks["0.5x"])

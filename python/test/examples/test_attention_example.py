"""The example of attention runs as a script, and stays short."""

import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "attention.py"


def test_it_checks_its_own_result():
    assert runpy.run_path(str(EXAMPLE), run_name="__main__")["error"] < 5e-3
    assert len(EXAMPLE.read_text(encoding="utf-8").splitlines()) <= 40

"""The generated reference is current and complete."""

import subprocess
import sys
from pathlib import Path

import quartile.language as tl

ROOT = Path(__file__).parents[3]


def test_reference():
    command = [sys.executable, "-X", "utf8", ROOT / "scripts" / "language_reference.py"]
    generated = subprocess.run(command, check=True, capture_output=True).stdout
    assert generated == (ROOT / "docs" / "reference" / "language-reference.md").read_bytes()
    assert b"|  |" not in generated
    for name in set(tl.__all__) - {"math", "TRITON_MAX_TENSOR_NUMEL"}:
        assert f"`tl.{name}".encode() in generated

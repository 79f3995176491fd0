"""Random programs give what Triton's interpreter gives.

For a longer run, set `QUARTILE_TEST_SEEDS` to the number of programs.
"""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
import random_programs
from kernel_text import define
from launching import launch

SEEDS = int(os.environ.get("QUARTILE_TEST_SEEDS", "12"))


@pytest.fixture(scope="module")
def interpreted(tmp_path_factory):
    """Triton chooses its interpreter when it is imported, so that gets a process of its own."""
    if not importlib.util.find_spec("triton"):
        pytest.skip("needs Triton")
    folder = tmp_path_factory.mktemp("interpreted")
    command = [sys.executable, random_programs.__file__, folder, str(SEEDS)]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)
    return folder


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_program(device, interpreted, tmp_path, seed):
    program = random_programs.Program(seed)
    kernel = define(tmp_path / "program.py", random_programs.PARAMETERS, program.body)
    *inputs, found, n = program.make_arguments()
    launch(device, kernel, (1,), *inputs, found, n, num_warps=program.num_warps)
    expected = np.load(interpreted / f"{seed}.npz")["out"]
    statements = [line for line in program.lines if line.startswith("t = ")]
    for statement, ours, theirs in zip(statements, found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, statement)

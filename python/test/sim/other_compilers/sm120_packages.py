"""Running a compiler from the packages that `make peers` installs apart from the others."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[4] / "build" / "peers" / "packages"

_CHILD = """
import pickle, site, sys
sys.path[:0] = sys.argv[1:3]
site.addsitedir(sys.argv[1])
function, arguments = pickle.load(sys.stdin.buffer)
with open(int(sys.argv[3]), "wb") as answer:
    pickle.dump(function(*arguments), answer)
"""


def call(function, *arguments):
    """The result of `function` in a new process, since this one has another Triton."""
    if not FOLDER.exists():
        pytest.skip("needs `make peers`")
    with open(os.memfd_create("answer"), "rb") as answer:
        done = subprocess.run(
            [sys.executable, "-c", _CHILD, FOLDER, Path(__file__).parents[1], str(answer.fileno())],
            input=pickle.dumps((function, arguments)),
            capture_output=True,
            pass_fds=[answer.fileno()],
        )
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        answer.seek(0)
        return pickle.load(answer)

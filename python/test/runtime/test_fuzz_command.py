"""`quartile fuzz`: in the simulator, and on a driver that runs nothing."""

import os
import re
import signal
import subprocess
import sys

import idle_driver
import pytest

from quartile import _cli

COMMAND = [sys.executable, "-m", "quartile", "fuzz"]


@pytest.fixture
def idle_gpu(tmp_path):
    return idle_driver.build(tmp_path)


def run(*command, **environment):
    settings = {"env": {**os.environ, **environment}, "capture_output": True, "text": True}
    return subprocess.run(command, check=False, **settings)


def test_several_places_and_no_cache(tmp_path):
    options = ["--on", "sm_90a", "sm_100a", "--first", "0", "--count", "3", "--jobs", "2"]
    done = run(*COMMAND, *options, QUARTILE_CACHE_DIR=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"^sm_\w+: 3 programs: 3 right", done.stdout, re.M)) == 2
    assert not list(tmp_path.iterdir())


def test_the_budget_ends_a_run(capsys):
    _cli.main(["fuzz", "--simulate", "sm_90a", "--budget", "0.1", "--jobs", "1"])
    assert re.search(r"from seed \d+\n(?s:.*)sm_90a: \d programs", capsys.readouterr().out)


def test_ctrl_c_prints_the_tally():
    with subprocess.Popen(
        [*COMMAND, "--simulate", "sm_90a", "--budget", "100", "--jobs", "1"],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert "from seed" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert re.search(r"interrupted\n(?s:.*)sm_90a: \d+ programs", process.stdout.read())


def test_a_shown_program_runs_by_itself(tmp_path, capsys):
    assert _cli.main(["fuzz", "--simulate", "sm_90a", "--show", "2"]) == 0
    script = tmp_path / "shown.py"
    script.write_text(capsys.readouterr().out)
    for place in [], ["sm_100a"]:
        done = run(sys.executable, script, *place)
        assert (done.returncode, done.stdout[:6]) == (0, "right:"), done.stdout + done.stderr


def test_a_gpu_that_writes_nothing_is_found_out_and_reduced(tmp_path, idle_gpu):
    options = ["--on", "gpu", "sm_90a", "--first", "2", "--count", "1"]
    done = run(*COMMAND, *options, **idle_gpu)
    assert done.returncode == 1 and "2 on gpu: wrong" in done.stdout, done.stdout + done.stderr
    assert "sm_90a: 1 programs: 1 right" in done.stdout

    whole, reduced = (run(*COMMAND, each, "2", **idle_gpu) for each in ("--show", "--reduce"))
    assert reduced.stdout.count("\n") < whole.stdout.count("\n"), reduced.stderr
    (tmp_path / "reduced.py").write_text(reduced.stdout)
    assert run(sys.executable, tmp_path / "reduced.py", **idle_gpu).stdout.startswith("wrong")
    assert run(sys.executable, tmp_path / "reduced.py", "sm_90a").stdout.startswith("right")


def test_a_fault_on_the_gpu_does_not_spoil_the_next_program(idle_gpu):
    options = ["--first", "0", "--count", "2", "--jobs", "1"]
    done = run(*COMMAND, *options, IDLE_DRIVER_FAULTS="1", **idle_gpu)
    assert "2 crash (such as 0 1): Error: cuCtxSynchronize" in done.stdout, done.stdout


def test_without_a_gpu():
    done = run(*COMMAND, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1 and "no GPU found" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--simulate sm_90a --reduce 2", "nothing to reduce"),
        ("--on sm_90a sm_100a --reduce 2", "takes one place"),
    ],
)
def test_refusals(capsys, arguments, words):
    assert _cli.main(["fuzz", *arguments.split()]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments", ["--count 0", "--first -1", "--budget nan", "--on cpu", "--show 1 --reduce 1"]
)
def test_unreadable_options(arguments):
    with pytest.raises(SystemExit, match="2"):
        _cli.main(["fuzz", *arguments.split()])

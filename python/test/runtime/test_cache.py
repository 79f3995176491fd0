import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quartile as qt
import quartile.language as tl
from quartile import _frontend
from quartile._runtime import cache, ptxas


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("QUARTILE_CACHE_DIR", str(tmp_path / "the cache"))
    return tmp_path / "the cache"


@pytest.fixture
def compilations(monkeypatch):
    """The targets for which the compiler has run."""
    targets, compile_ir = [], _frontend.compile_ir

    def record(text, target, keep_stages):
        targets.append(target)
        return compile_ir(text, target, keep_stages)

    monkeypatch.setattr(_frontend, "compile_ir", record)
    return targets


def launch_afresh(value=7, target="sm_90a"):
    """Launches a kernel that has nothing in memory."""

    @qt.jit
    def put(out):
        tl.store(out, value)

    out = np.zeros(1, np.int32)
    with qt.simulate(target):
        compiled = put[(1,)](out)
    assert out[0] == value
    return compiled


def test_only_what_differs_is_compiled_again(folder, compilations):
    for value, target in [(1, "sm_90a"), (2, "sm_90a"), (1, "sm_100a")] * 2:
        launch_afresh(value, target)
    assert compilations == ["sm_90a", "sm_90a", "sm_100a"]


def test_the_cache_is_private(folder):
    launch_afresh()
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())]
    assert modes == [0o700, 0o600]


def replace_by(make):
    def damage(path, other):
        path.unlink()
        make(path)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda path, other: path.write_bytes(b""),
        lambda path, other: path.write_bytes(path.read_bytes()[:-1]),
        lambda path, other: path.write_bytes(path.read_bytes().replace(b"7", b"8")),
        lambda path, other: path.write_bytes(other.read_bytes()),
        lambda path, other: path.chmod(0o666),
        replace_by(os.mkfifo),
        replace_by(os.mkdir),
    ],
    ids=["empty", "truncated", "edited", "misnamed", "writable by all", "a pipe", "a folder"],
)
def test_a_bad_entry_is_a_miss(folder, compilations, damage):
    damage(*(folder / f"{launch_afresh(value).hash}.entry" for value in (7, 8)))
    launch_afresh(7)
    assert len(compilations) == 3


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file is in the way")
    assert launch_afresh().asm["cubin"]


def test_a_full_disk(folder):
    script = (
        "import resource, test_cache; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        "assert test_cache.launch_afresh().asm['cubin']"
    )
    run_python(script)
    assert not list(folder.iterdir())


def test_a_read_only_folder(folder):
    launch_afresh(7)
    folder.chmod(0o500)
    run_python(
        "import os, test_cache; test_cache.launch_afresh(7);"
        "os.geteuid() or os.seteuid(65534); test_cache.launch_afresh(8)"  # Root writes anywhere.
    )
    folder.chmod(0o700)
    assert len(list(folder.iterdir())) == 1


def test_a_writer_that_is_killed(folder, compilations):
    script = (
        "import resource, signal, test_cache; signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); test_cache.launch_afresh()"
    )
    with pytest.raises(subprocess.CalledProcessError) as killed:
        run_python(script)
    assert killed.value.returncode == -signal.SIGXFSZ
    assert [path.stat().st_size for path in folder.iterdir()] == [100]
    launch_afresh()
    launch_afresh()
    assert len(compilations) == 1


def run_python(script):
    search_path = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    environment = {**os.environ, "PYTHONPATH": search_path, "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_threads_share_the_cache(folder):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(launch_afresh, [7, 8] * 8))
    assert len(list(folder.iterdir())) == 2


def test_processes_share_the_cache(folder, compilations):
    run_python(
        "import multiprocessing, test_cache\n"
        "with multiprocessing.get_context('fork').Pool(16) as pool:"
        " pool.map(exec, ['import test_cache; test_cache.launch_afresh()'] * 16, 1)"
    )
    launch_afresh()
    assert not compilations
    assert len(list(folder.iterdir())) == 1


def test_the_least_recently_used_go_first_and_only_ours(folder, monkeypatch):
    monkeypatch.setenv("QUARTILE_CACHE_BYTES", "10000")
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    abandoned = folder / f"{'0' * 64}.abc.partial"
    abandoned.write_bytes(bytes(1000))
    os.utime(abandoned, (0, 0))

    keys = [cache.make_key(str(index)) for index in range(30)]
    for index, key in enumerate(keys):
        cache.store(key, {"data": bytes(1000)})
        os.utime(folder / f"{key}.entry", (index + 1, index + 1))
        assert cache.load(keys[0])
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 10000
    assert cache.load(keys[-1])
    assert not cache.load(keys[1])
    assert not abandoned.exists()
    assert (folder / "notes.txt").exists()


def test_a_cubin_belongs_to_its_ptxas(folder, tmp_path, monkeypatch):
    real, log = ptxas.find().path, tmp_path / "log"
    for release in ("13.7", "13.8"):
        wrapper = tmp_path / f"ptxas {release}"
        wrapper.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && echo "release {release}" && exit\n'
            f'echo {release} >> "{log}"\nexec "{real}" "$@"\n'
        )
        wrapper.chmod(0o755)
        monkeypatch.setenv("QUARTILE_PTXAS", str(wrapper))
        assert launch_afresh().asm["cubin"] == launch_afresh().asm["cubin"]
    assert log.read_text().split() == ["13.7", "13.8"]


def test_the_simulator_needs_no_ptxas(folder, monkeypatch):
    monkeypatch.setenv("QUARTILE_PTXAS", "/no/such/ptxas")
    compiled = launch_afresh()
    with pytest.raises(qt.CompileError, match="/no/such/ptxas"):
        compiled.asm["cubin"]


def test_every_stage_is_dumped_cached_or_not(folder, tmp_path, monkeypatch):
    launch_afresh()
    for name in ("first", "second"):
        monkeypatch.setenv("QUARTILE_DUMP_DIR", str(tmp_path / name))
        compiled = launch_afresh()
        dumped = {path.name.split(".", 1)[1]: path for path in (tmp_path / name).iterdir()}
        stages = {"tile.mlir", "tilegpu.mlir", "nvvm.mlir", "ptx", "cubin", "manifest.json"}
        assert set(dumped) == stages
        assert dumped["ptx"].read_text() == compiled.asm["ptx"]


def test_a_kernel_that_has_run_is_dumped_to_each_new_folder(folder, tmp_path, monkeypatch):
    @qt.jit
    def put(out):
        tl.store(out, 7)

    out = np.zeros(1, np.int32)
    with qt.simulate("sm_90a"):
        put[(1,)](out)
        for name in ("first", "second"):
            monkeypatch.setenv("QUARTILE_DUMP_DIR", str(tmp_path / name))
            compiled = put[(1,)](out)
            (dumped,) = (tmp_path / name).glob("*.ptx")
            assert dumped.read_text() == compiled.asm["ptx"]

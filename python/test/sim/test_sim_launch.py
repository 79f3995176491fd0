"""The arguments of `qt.sim.launch`, and what a long run looks like."""

import _thread
import signal
import struct
import threading

import numpy as np
import pytest
from sim_support import aligned, module, run

import quartile as qt
from quartile.sim import _monitor

HEAD = ".version 8.8\n.target sm_90a\n.address_size 64\n"
STORE = module("st.global.b32 [%out], 7;")


def echo(declaration, size):
    """Copies its second parameter to its first."""
    copies = "".join(f"ld.param.u8 r, [x + {i}]; st.global.u8 [p + {i}], r;" for i in range(size))
    return f"""{HEAD} .entry echo(.param .u64 out, .param {declaration}) {{
        .reg .b64 p; .reg .b16 r; ld.param.u64 p, [out]; {copies} }}"""


@pytest.mark.parametrize(
    ("declaration", "value", "expected"),
    [
        (".u8 x", True, b"\x01"),
        (".u32 x", -2, struct.pack("<i", -2)),
        (".u64 x", np.uint64(2**64 - 1), b"\xff" * 8),
        (".u64 x", None, bytes(8)),
        (".f32 x", 3, struct.pack("<f", 3)),
        (".b32 x", np.float32(0.1), struct.pack("<f", 0.1)),
        (".b16 x", 1.5, struct.pack("<e", 1.5)),
        (".f64 x", 0.1, struct.pack("<d", 0.1)),
        (".align 4 .b8 x[5]", b"hello", b"hello"),
    ],
)
def test_parameter(declaration, value, expected):
    out = np.zeros(len(expected), np.uint8)
    qt.sim.launch(echo(declaration, len(expected)), 1, 1, [out, value])
    assert out.tobytes() == expected


@pytest.mark.parametrize(
    ("declaration", "value", "message"),
    [
        (".u32 x", 2**32, "32 bits, too few"),
        (".u32 x", 1.5, "not floating-point"),
        (".u32 x", np.zeros(1), "not a pointer"),
        (".b8 x[5]", b"four", "has 5 bytes, but is given 4"),
        (".u64 x", "text", "not a str"),
    ],
)
def test_bad_parameter(declaration, value, message):
    with pytest.raises(qt.LaunchError, match=rf"argument 1 \(x\).*{message}"):
        qt.sim.launch(echo(declaration, 1), 1, 1, [np.zeros(1), value])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"args": []}, "takes 1 arguments, not 0"),
        ({"grid": (1, 0)}, r"the grid \(1, 0, 1\)"),
        ({"grid": (1, 1, 1, 1)}, "one to three"),
        ({"grid": -1}, "grid must be in"),
        ({"block": (64, 32)}, "1024 threads"),
        ({"grid": 3, "cluster": 2}, "not a multiple of the cluster"),
        ({"grid": 32, "cluster": 32}, "1 to 16 CTAs"),
        ({"shared_bytes": 232449}, "exceed the limit of 232448"),
        ({"ptx": STORE.replace(") {", ") .reqntid 64 {", 1)}, "requires the block"),
    ],
)
def test_bad_launch(changes, message):
    with pytest.raises(qt.LaunchError, match=message):
        qt.sim.launch(**{"ptx": STORE, "grid": 1, "block": 1, "args": [np.zeros(1)], **changes})


def test_memory_reached_through_raw_bytes_must_be_listed():
    out = np.zeros(1, np.uint32)
    address = struct.pack("<Q", out.ctypes.data)
    with pytest.raises(qt.SimulationError, match="out-of-bounds"):
        qt.sim.launch(STORE, 1, 1, [address])
    qt.sim.launch(STORE, 1, 1, [address], buffers=[out])
    assert out[0] == 7


def test_read_only_array():
    with pytest.raises(qt.SimulationError, match="read-only"):
        qt.sim.launch(STORE, 1, 1, [np.frombuffer(bytes(8), np.uint32)])


def test_torch_tensor():
    out = pytest.importorskip("torch").zeros(1).int()
    qt.sim.launch(STORE, 1, 1, [out])
    assert out[0] == 7


def test_choosing_an_entry():
    ptx = STORE + ".entry other() { trap; }"
    with pytest.raises(qt.SimulationError, match="choose one of test, other"):
        qt.sim.launch(ptx, 1, 1, [])
    with pytest.raises(qt.SimulationError, match=r"^other: lane 0 traps"):
        qt.sim.launch(ptx, 1, 1, [], entry="other")


def test_every_thread_runs_once():
    body = "mov.u32 %r1, 0;"
    for index, extent in (("ctaid", "nctaid"), ("tid", "ntid")):
        for axis in "zyx":
            body += f"""mov.u32 %r2, %{index}.{axis}; mov.u32 %r3, %{extent}.{axis};
                mad.lo.u32 %r1, %r1, %r3, %r2;"""
    body += "mad.wide.u32 %d1, %r1, 4, %out; red.global.add.u32 [%d1], 1; bar.sync 0;"
    assert (run(body, (5, 3, 3), grid=(4, 2, 3), cluster=(2, 1, 3), words=45 * 24) == 1).all()


def test_seeds_choose_repeatable_schedules():
    body = """atom.global.add.u32 %r1, [%out], 1;
        mad.wide.u32 %d1, %t, 4, %out; st.global.b32 [%d1 + 4], %r1;"""
    orders = [run(body, 256, seed=seed).tobytes() for seed in (0, 1, 0)]
    assert orders[0] == orders[2] != orders[1]


def test_step_limit_from_the_environment(monkeypatch):
    body = "mov.u32 %r1, 0; loop: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 5000; @%p1 bra loop;"
    monkeypatch.setenv("QUARTILE_SIM_MAX_STEPS", "9000")
    run(body, max_steps=20_000)
    with pytest.raises(qt.SimulationError, match="limit of 9000 instructions"):
        run(body)
    monkeypatch.setenv("QUARTILE_SIM_MAX_STEPS", "many")
    with pytest.raises(qt.LaunchError, match="QUARTILE_SIM_MAX_STEPS"):
        run(body)


@pytest.fixture
def ctrl_c_raises():
    """A shell's background job starts with SIGINT ignored, so nothing would stop it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_raises")
def test_a_long_run_shows_progress_and_stops_on_ctrl_c(monkeypatch, capsys):
    progress = _monitor.Monitor.progress

    def interrupt_after_progress(monitor, finished, total):
        progress(monitor, finished, total)
        if monitor not in interrupted:
            interrupted.append(monitor)
            threading.Timer(0.01, _thread.interrupt_main).start()

    interrupted = []
    monkeypatch.setattr(_monitor, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(_monitor.Monitor, "progress", interrupt_after_progress)
    with pytest.raises(KeyboardInterrupt):
        qt.sim.launch(module("a: bra a;"), 8, 32, [aligned(np.zeros(1))], max_steps=2**63)
    assert "simulated 0 of 8 CTAs" in capsys.readouterr().err

import numpy as np
import pytest

import quartile as qt
import quartile.language as tl
from quartile import _frontend

pytestmark = pytest.mark.usefixtures("own_cache")

BLOCKS = (32, 64, 128)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QUARTILE_CACHE_DIR", str(tmp_path))


def increment(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


def grid(meta):
    return (qt.cdiv(meta["n"], meta["BLOCK"]),)


class Clock:
    """Stands in for timing: a block of 64 is the fastest."""

    def __init__(self):
        self.timed = []

    def tuned(self, **settings):
        configs = [qt.Config({"BLOCK": size}, num_warps=2, pre_hook=self.note) for size in BLOCKS]
        return qt.autotune(configs, ["n"], do_bench=self.bench, **settings)(qt.jit(increment))

    def note(self, arguments):
        self.block = arguments["BLOCK"]

    def bench(self, run, quantiles):
        run()
        self.timed.append(self.block)
        return abs(self.block - 64)


def test_tuning_happens_once_for_each_key_and_is_kept_on_disk(target):
    clock, x = Clock(), np.zeros(100, np.int32)
    for kernel in (clock.tuned(restore_value=["x"]), clock.tuned(restore_value=["x"])):
        for n in (100, 100, 50):
            kernel[grid](x, n)
            assert kernel.best_config.kwargs == {"BLOCK": 64}
    assert clock.timed == [*BLOCKS, *BLOCKS]
    np.testing.assert_array_equal(x, [6] * 50 + [4] * 50)


def test_reset_to_zero(target):
    x = np.zeros(100, np.int32)
    Clock().tuned(reset_to_zero=["x"])[grid](x, 100)
    assert (x == 1).all()


def test_pruning(target):
    pruning = {
        "early_config_prune": lambda configs, named, **kwargs: configs[::2],
        "perf_model": lambda BLOCK, **others: -BLOCK,
        "top_k": 2,
    }
    clock = Clock()
    clock.tuned(prune_configs_by=pruning)[grid](np.zeros(100, np.int32), 100)
    assert clock.timed == [128, 32]


def test_configurations_that_do_not_fit_are_skipped(device, rng):
    @qt.jit
    def matmul(a, b, c, SIZE: tl.constexpr):
        x, y = a.load((0, 0), (SIZE, SIZE)), b.load((0, 0), (SIZE, SIZE))
        c.store((0, 0), tl.dot(x, y.T))

    a = rng.integers(-3, 4, (64, 64)).astype(np.float16)
    c = device.put(np.zeros((64, 64), np.float32))
    arguments = qt.view(device.put(a)), qt.view(device.put(a)), qt.view(c)
    configs = [qt.Config({"SIZE": size}) for size in (512, 128)]
    qt.autotune(configs, [])(matmul)[(1,)](*arguments)
    np.testing.assert_array_equal(device.get(c), a @ a.T)
    with pytest.raises(qt.OutOfResources, match="no configuration of matmul fits"):
        qt.autotune(configs[:1], [])(matmul)[(1,)](*arguments)


def test_with_real_timing(device, monkeypatch):
    def tuned():
        configs = [qt.Config({"BLOCK": size}) for size in BLOCKS]
        return qt.autotune(configs, ["n"], restore_value=["x"], rep=5)(qt.jit(increment))

    x = device.put(np.zeros(100, np.int32))
    tuned()[grid](x, 100)
    monkeypatch.delattr(_frontend, "compile_ir")
    tuned()[grid](x, 100)
    assert (device.get(x) == 2).all()


def test_heuristics_see_earlier_choices(target):
    @qt.autotune([qt.Config({"A": 3})], [])
    @qt.heuristics({"B": lambda named: named["A"] * named["n"], "C": lambda named: named["B"] + 1})
    @qt.jit
    def put(out, n, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
        tl.store(out, C)

    out = np.zeros(1, np.int32)
    put[(1,)](out, 5)
    assert out[0] == 16
    with pytest.raises(qt.LaunchError, match="autotune chooses A"):
        put[(1,)](out, 5, A=4)


def test_do_bench_returns_what_was_asked_for(device):
    x, kernel = device.put(np.zeros(32, np.int32)), qt.jit(increment)

    def bench(**options):
        return qt.testing.do_bench(lambda: kernel[(1,)](x, 32, 32), warmup=1, rep=2, **options)

    assert isinstance(bench(), float)
    assert len(bench(return_mode="all")) >= 1
    median, low, high = bench(quantiles=(0.5, 0.2, 0.8))
    assert 0 < low <= median <= high


def test_the_simulator_ranks_by_its_clock(target):
    configs = [qt.Config({"BLOCK": size}) for size in (32, 2048, 128)]
    tuned = qt.autotune(configs, ["n"])(qt.jit(increment))
    x = np.zeros(2**19, np.float32)
    with qt.sim.profile() as launches:
        tuned[grid](x, x.size)
    assert tuned.best_config is configs[1]
    # The trials leave no trace.
    assert (x == 1).all() and len(launches) == 1

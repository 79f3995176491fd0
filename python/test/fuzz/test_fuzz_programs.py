"""Seeded samples of the random programs, and what the generator reaches."""

from collections import Counter

import pytest

import quartile as qt
from quartile._fuzz import campaign, generator
from quartile._fuzz.check import NO_ROOM, RIGHT
from quartile._fuzz.places import open_place

PLACES = ["sm_100a", "sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)]


def check(seeds, place, jobs=1, assemble=False):
    """In child processes, so that a crash or a hang is reported with its seed."""
    tally, failures = campaign.Tally(), []
    for seed, _, verdict in campaign.run(seeds, [place], jobs, 300, assemble):
        tally.add(seed, verdict)
        if verdict.status not in (RIGHT, NO_ROOM):
            failures.append(f"{seed} {verdict.status}: {verdict.message}")
    assert not failures, "\n".join(failures)
    assert tally.statuses.total() == len(seeds)
    assert tally.statuses[RIGHT] >= 0.9 * len(seeds)
    return tally


@pytest.mark.parametrize("first", [1000, 2000])
@pytest.mark.parametrize("place", PLACES)
def test_a_sample_is_right_and_reaches_every_schedule(place, first):
    taken = check(range(first, first + 100), place).schedules
    wanted = [
        "multicast",
        "split",
        "persistent",
        "TMA",
        "raised",
        "cp.async",
        "chained",
        "TMA store",
    ]
    assert all(taken[each] >= 2 for each in wanted + ["pair"] * (place == "sm_100a")), taken


def test_tall_attention_reaches_tensor_memory():
    seeds = [seed for seed in range(300) if "tl.full((128,), -1000.0" in generator.write(seed).body]
    taken = check(seeds, "sm_100a").schedules
    assert taken["in place"] >= 4 and taken["tensor factor"] >= 4, taken


@pytest.mark.parametrize("target", ["sm_103a", "sm_100f"])
def test_the_other_targets(target):
    check(range(3000, 3020), target)


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
def test_a_long_run(place):
    check(range(10_000, 12_000), place, jobs=4, assemble=True)


def test_the_kinds_of_program():
    found = Counter(each for seed in range(400) for each in generator.write(seed).features)
    wanted = [
        "aliasing slices",
        "chained",
        "codes",
        "computed factor",
        "extreme bound",
        "gathered rows",
        "infinite factor",
        "invariant register factor",
        "loose mask",
        "masked negative remainder",
        "odd strides",
        "packed weights",
        "promoted FP8 sum",
        "spare warps",
        "tile on both sides",
        "unused product",
        "wholly outside",
    ]
    assert sorted(name for name, count in found.items() if count >= 3) == wanted


def test_a_seed_names_one_program():
    assert generator.write(5) == generator.write(5) != generator.write(6)


def test_a_persistent_cluster_runs_several_programs():
    drafts = (generator.generate(seed) for seed in range(1000))
    program, ready = next(
        (program, ready)
        for program, ready in drafts
        if program.launch.options == {"persistent": True}
        and program.launch.grid[2:] > (program.launch.clusters,)
    )
    with qt.sim.profile() as launches:
        assert "persistent" in ready.judge(open_place("sm_100a")).schedules
    assert launches[0].launched_ctas == program.launch.clusters < program.launch.grid[2]

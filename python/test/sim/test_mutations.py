"""Deletes or weakens each wait, fence, commit, arrival and barrier of our own GEMMs in turn.

Either the simulator reports the mutant, or the instruction is needless: then the result is
right under every seed, and the tables below say why. A wrong result with no report fails.
"""

import collections
import re

import pytest
from own_kernels import prepare

import quartile as qt

SYNCHRONISES = re.compile(r"^\s*(@\S+\s+)?(\S*(?:wait|fence|commit|arrive)\S*|bar(?:rier)?\.\S*)")

# These may always be needless: they are emitted by rule, and cost next to nothing.
BY_RULE = {
    "tcgen05.fence": "stands at every synchronisation, but only the one nearest an access counts",
    "fence.mbarrier_init": "only another CTA of the cluster needs it",
    "bar.warp.sync": "the lanes have just met in tcgen05.wait, or meet again before it matters",
}

# Of the others, how many instructions are needless, and why.
EDGES = {
    "bar.sync": (2, "one has nothing to follow, and the last one only what mbarriers cover"),
    "griddepcontrol.wait": (2, "a role that waits for the load warp's tiles has waited with it"),
}
CHAINED = {
    "mbarrier.try_wait": (3, "a wait on another ring implies it"),
    "tcgen05.commit": (1, "the writer also waits for a later commit on another ring"),
    "fence.proxy.async": (
        2,
        "the MMA, and through it the load warp, waits for a later fence of the staging warps",
    ),
}
SINGLE_ROLE = {
    "mbarrier.try_wait": (
        2,
        "the warp itself has released the accumulator, and the slots in front of the loop are new",
    )
}
STORES = {
    "cp.async.bulk.commit_group": (
        2,
        "each release of a slot has committed, so the waits for the writes find nothing more",
    ),
    "cp.async.bulk.wait_group": (
        2,
        "these tiles do not overlap, and the end of the grid waits for the last writes too",
    ),
}
OVERLAPPED = {
    "mbarrier.try_wait": (
        1,
        "the store warp takes only the slot's number from the accumulator, and waits for a piece",
    )
}
CLUSTER = {
    "mbarrier.try_wait": (
        2,
        "the waits for the last releases matter only where no commit or barrier follows them",
    ),
    "fence.acq_rel.cta": (1, "the releases of the split sums have completed the reads already"),
}

SPLIT = {
    "barrier.cluster.wait": (
        1,
        "the warp that frees tensor memory has waited for the sums of all who read it",
    )
}
CONFIGURATIONS = {
    "sm_100a": ({"target": "sm_100a", "depth": 1280, "columns": 128}, EDGES | STORES),
    "sm_100a, ragged K": ({"target": "sm_100a"}, EDGES | CHAINED | STORES),
    "sm_100a, natural scales": (
        {"target": "sm_100a", "layout": "natural"},
        EDGES | CHAINED | STORES,
    ),
    "sm_100a, float16, one role": (
        {"target": "sm_100a", "format": "float16", "warp_specialize": False},
        EDGES | SINGLE_ROLE,
    ),
    "sm_100a, pair": (
        {"target": "sm_100a", "columns": 256, "depth": 1280, "num_ctas": 2},
        EDGES | CLUSTER | STORES,
    ),
    "sm_100a, overlapped accumulators": (
        {"target": "sm_100a", "columns": 256, "depth": 768},
        EDGES | OVERLAPPED | STORES,
    ),
    "sm_100a, split": (
        {"target": "sm_100a", "format": "float16", "split_k": 2},
        EDGES | CLUSTER | SPLIT | STORES,
    ),
    "sm_90a": ({"target": "sm_90a"}, EDGES),
    "sm_90a, multicast and split": (
        {"target": "sm_90a", "format": "float16", "depth": 2560, "num_ctas": 2, "split_k": 2},
        EDGES,
    ),
    "sm_90a, float16": ({"target": "sm_90a", "format": "float16"}, EDGES),
}

WEAKENINGS = [
    (r"mbarrier\.try_wait\S*\s+([%\w]+),.*?;", r"mov.pred \1, 1;"),
    (r"(wait_group\S*\s+)(\d+)", lambda match: f"{match[1]}{int(match[2]) + 1}"),
    (r"fence\.proxy\.async\S*;", "fence.proxy.async.global;"),
    (r"bar\.sync", "bar.arrive"),
    (r"(mbarrier\.arrive)\.expect_tx(.*\]),.*;", r"\1\2;"),
    (r"tcgen05\.commit\S*\s+(\[[^]]*\]);", r"mbarrier.arrive.shared.b64 _, \1;"),
]


def mutants(line):
    """A wait cannot just go, since its loop reads its result."""
    if "try_wait" not in line:
        yield ""
    for pattern, replacement in WEAKENINGS:
        if re.search(pattern, line):
            yield re.sub(pattern, replacement, line)


def is_caught(problem, ptx):
    try:
        for seed in range(3):
            problem.run(ptx, seed)
    except qt.SimulationError:
        return True
    return False


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_every_mutant_is_caught_or_needless(name):
    arguments, allowances = CONFIGURATIONS[name]
    problem = prepare(**arguments)
    assert not is_caught(problem, problem.ptx)

    lines = problem.ptx.splitlines()
    caught, survivors = set(), collections.defaultdict(set)
    for index, line in enumerate(lines):
        if not (match := SYNCHRONISES.match(line)) or match[2].endswith(":"):
            continue
        opcode = match[2].rstrip(";")
        for mutant in mutants(line):
            if is_caught(problem, "\n".join([*lines[:index], mutant, *lines[index + 1 :]])):
                caught.add(opcode)
            elif not opcode.startswith(tuple(BY_RULE)):
                kind = next((key for key in allowances if opcode.startswith(key)), opcode)
                survivors[kind].add(f"line {index + 1}: {' '.join(line.split())}")

    for kind, found in survivors.items():
        allowed, _ = allowances.get(kind, (0, None))
        assert len(found) <= allowed, f"needless, or missed by the simulator: {sorted(found)}"
    for opcode in ("tcgen05.fence::before_thread_sync", "tcgen05.fence::after_thread_sync"):
        assert (opcode in caught) == (opcode in problem.ptx)
    assert any("try_wait" in opcode for opcode in caught)

"""The kernels of a mixture of experts.

A *pair* is a token with one of its experts, and has a row in each intermediate. A *visit* is a run
of one expert's rows that one tile covers. How many visits there are is known only on the device,
so either programs take the tiles in turn, or there is one for every tile that there might be.

`routes` is either a vector, the rows that each expert takes of those sorted by expert, or the
matrix of ids itself. Then nothing is sorted, and each pair is a visit of its own.
"""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from .. import language as tl
from .._runtime.jit import jit
from ._kernels import store


@jit
def silu(gate, up):
    return gate * tl.sigmoid(gate) * up


@jit
def gelu(gate, up):
    return 0.5 * gate * (1.0 + tl.erf(gate * 0.5**0.5)) * up


@jit
def gpt_oss(gate, up):
    gate = tl.minimum(gate, 7.0, tl.PropagateNan.ALL)
    return gate * tl.sigmoid(1.702 * gate) * (tl.clamp(up, -7.0, 7.0, tl.PropagateNan.ALL) + 1.0)


ACTIVATIONS = {"silu": silu, "gelu": gelu, "gpt_oss": gpt_oss}


@jit
def to_expert(ids, experts):
    """-1 for an id that names none."""
    return tl.where((ids >= 0) & (ids < experts), ids, -1).to(tl.int32)


@jit
def load_experts(ids, first, experts, TILE: tl.constexpr):
    """Some tokens from `first` on, which of an expert's choices each column is, and the experts."""
    tokens, choices = first + tl.arange(0, TILE[0])[:, None], tl.arange(0, TILE[1])[None, :]
    exists = (tokens < ids.shape[0]) & (choices < ids.shape[1])
    return tokens, choices, tl.where(exists, to_expert(ids.load((first, 0), TILE), experts), -1)


@jit
def sort_pairs(ids, counts, tokens, rows, TILE: tl.constexpr):
    """Gives each pair a row, and each row its token, which is counted from 1.

    A program places the pairs of one expert, and counts those of the earlier ones itself. Each
    element of the tile gets a run of rows, so that neither loop needs threads to meet.
    """
    expert, experts = tl.program_id(0), tl.num_programs(0)
    own, earlier = tl.zeros(TILE, tl.int32), tl.zeros(TILE, tl.int32)
    for first in range(0, ids.shape[0], TILE[0]):
        _, _, chosen = load_experts(ids, first, experts, TILE)
        own += (chosen == expert).to(tl.int32)
        earlier += ((chosen >= 0) & (chosen < expert)).to(tl.int32)
    tl.store(counts + expert, tl.sum(own))
    row = tl.sum(earlier) + tl.cumsum(own.ravel()).reshape(TILE) - own
    for first in range(0, ids.shape[0], TILE[0]):
        token, choice, chosen = load_experts(ids, first, experts, TILE)
        tl.store(tokens + row, token + 1, chosen == expert)
        tl.store(rows + token * ids.shape[1] + choice, row, chosen == expert)
        row += (chosen == expert).to(tl.int32)


@jit
def first_row(start, SCHEDULE: tl.constexpr):
    """Of the tile that holds row `start`. Scales in atoms cannot be entered at any row."""
    return start // SCHEDULE.heights[-1] * SCHEDULE.heights[-1] if SCHEDULE.is_aligned else start


@jit
def count_visits(start, stop, SCHEDULE: tl.constexpr):
    visits = tl.cdiv(stop - first_row(start, SCHEDULE), SCHEDULE.heights[-1])
    return tl.where(stop > start, visits, 0)


@jit
def list_visits(counts, first, start, visit, rows, SCHEDULE: tl.constexpr):
    """Where the rows and the visits of some experts end, given where those of the first start."""
    count = counts.load((first,), (SCHEDULE.listed_experts,))
    count = tl.minimum(tl.maximum(count, 0), rows).to(tl.int64)
    total = start + tl.cumsum(count)
    starts, stops = [tl.minimum(each, rows).to(tl.int32) for each in (total - count, total)]
    return stops, visit + tl.cumsum(count_visits(starts, stops, SCHEDULE))


@jit
def narrow_down(a, b, c, d, e, f, g, h):
    return tl.maximum(a, e), tl.maximum(b, f), tl.maximum(c, g), tl.minimum(d, h)


@jit
def find_visit(visit, origin, stops, ends, rows):
    """The expert, the number of its first visit, and the range of its rows.

    `origin` has the first three of those for the first expert that `stops` and `ends` list. The
    rows that are left over belong to one more expert, past the last.
    """
    is_past, following = ends <= visit, origin[0] + tl.arange(1, 1 + ends.shape[0])
    past = [tl.where(is_past, (following, ends, stops)[i], origin[i]) for i in range(3)]
    return tl.reduce((*past, tl.where(is_past, rows, stops)), 0, narrow_down)


@jit
def run_lowest(body, arguments, height, HEIGHTS: tl.constexpr):
    """Runs `body` with the first of HEIGHTS that holds `height` rows."""
    if len(HEIGHTS) == 1 or height <= HEIGHTS[0]:
        body(*arguments, HEIGHTS[0])
    else:
        run_lowest(body, arguments, height, HEIGHTS[1:])


@jit
def run_pair(tile, body, arguments, ids, across, WIDTH: tl.constexpr, SCHEDULE: tl.constexpr):
    m = tile // across
    expert = to_expert(ids.load((m // ids.shape[1], m % ids.shape[1]), ()), SCHEDULE.experts)
    if expert >= 0:
        place = (expert, m, m + 1, first_row(m, SCHEDULE), tile % across * WIDTH)
        body(*arguments, place, SCHEDULE, SCHEDULE.heights[0])


@jit
def run_visit(tile, body, arguments, table, across, WIDTH: tl.constexpr, SCHEDULE: tl.constexpr):
    expert, first, start, stop = find_visit(tile // across, *table)
    m = first_row(start, SCHEDULE) + (tile // across - first) * SCHEDULE.heights[-1]
    place = (expert, start, stop, m, tile % across * WIDTH)
    run_lowest(body, (*arguments, place, SCHEDULE), stop - m, SCHEDULE.heights)


@jit
def run_turns(run, first, end, arguments, SCHEDULE: tl.constexpr):
    """Runs this program's tiles from `first` up to `end`, and gives its next one."""
    if SCHEDULE.takes_turns:
        for tile in range(first, end, tl.num_programs(0)):
            run(tile, *arguments, SCHEDULE)
    elif first < end:
        run(first, *arguments, SCHEDULE)
    return first + tl.cdiv(tl.maximum(end - first, 0), tl.num_programs(0)) * tl.num_programs(0)


@jit
def run_tiles(body, arguments, routes, c, WIDTH: tl.constexpr, SCHEDULE: tl.constexpr):
    """Runs `body` on this program's tiles of `c`.

    It gets a tile's place: the expert, the range of its rows, and the first row and column.
    """
    rows, across, tile = c.shape[0], tl.cdiv(c.shape[1], WIDTH), tl.program_id(0)
    if len(routes.shape) == 2:
        run_turns(run_pair, tile, rows * across, (body, arguments, routes, across, WIDTH), SCHEDULE)
    else:
        start, visit = 0, 0
        for first in range(0, max(SCHEDULE.experts, 1), SCHEDULE.listed_experts):
            stops, ends = list_visits(routes, first, start, visit, rows, SCHEDULE)
            table = ((first, visit, start), stops, ends, rows)
            start, visit = tl.max(stops), tl.max(ends)
            if SCHEDULE.zeroes_rest and first + SCHEDULE.listed_experts >= SCHEDULE.experts:
                visit += count_visits(start, rows, SCHEDULE)
            given = (body, arguments, table, across, WIDTH)
            tile = run_turns(run_visit, tile, visit * across, given, SCHEDULE)


@jit
def load_bias(bias, expert, n, WIDTH: tl.constexpr):
    return None if bias is None else bias.load((expert, n), (WIDTH,)).to(tl.float32)[None, :]


@jit
def add_bias(tile, bias):
    return tile if bias is None else tile + bias


@jit
def store_rows(c, place, tile):
    _, start, stop, m, n = place
    store(c.rows(start, stop - start), (m - start, n), tile)


@jit
def product_tile(a, b, bias, c, place, SCHEDULE: tl.constexpr, BM: tl.constexpr):
    expert, _, _, m, n = place
    BN: tl.constexpr = SCHEDULE.columns
    BK: tl.constexpr = SCHEDULE.depth
    added, acc = load_bias(bias, expert, n, BN), tl.zeros((BM, BN), tl.float32)
    for k in range(0, tl.where(expert < b.shape[0], a.shape[1], 0), BK):
        weights = b.load((expert, n, k), (BN, BK), SCHEDULE.eviction)
        acc = tl.dot(a.load((m, k), (BM, BK)), weights.T, acc)
    store_rows(c, place, add_bias(acc, added))


@jit
def moe_gemm(a, b, bias, routes, c, SCHEDULE: tl.constexpr):
    run_tiles(product_tile, (a, b, bias, c), routes, c, SCHEDULE.columns, SCHEDULE)


@jit
def gated_tile(x, w, bias, tokens, hidden, GATE, place, SCHEDULE: tl.constexpr, BM: tl.constexpr):
    """`tokens` has the token of each row. For unsorted pairs it is how many a token has."""
    expert, _, stop, m, n = place
    BN: tl.constexpr = SCHEDULE.columns if GATE.is_interleaved else SCHEDULE.columns // 2
    BK: tl.constexpr = SCHEDULE.depth
    firsts = (2 * n,) if GATE.is_interleaved else (n, GATE.size + n)
    if len(tokens.shape) == 1:
        rows = tokens.rows(m, stop - m).load((0,), (BM,)) - 1
    added = [load_bias(bias, expert, first, BN) for first in firsts]
    sums = [tl.zeros((BM, BN), tl.float32) for _ in firsts]
    for k in range(0, x.shape[1], BK):
        weights = [w.load((expert, first, k), (BN, BK), SCHEDULE.eviction) for first in firsts]
        if len(tokens.shape) == 1:
            inputs = x.gather((rows, k), BK)
        else:
            inputs = x.load((m // tokens, k), (BM, BK))
        sums = [tl.dot(inputs, weights[i].T, sums[i]) for i in range(len(firsts))]
    sums = [add_bias(sums[i], added[i]) for i in range(len(firsts))]
    gate, up = sums[0].reshape(BM, BN // 2, 2).split() if GATE.is_interleaved else sums
    store_rows(hidden, place, GATE.activation(gate, up))


@jit
def gate_up(x, w, bias, routes, tokens, hidden, GATE: tl.constexpr, SCHEDULE: tl.constexpr):
    arguments = (x, w, bias, tokens, hidden, GATE)
    run_tiles(gated_tile, arguments, routes, hidden, SCHEDULE.columns // 2, SCHEDULE)


@jit
def sum_pairs(parts, rows, ids, weights, y, experts, CHOICES: tl.constexpr, WIDTH: tl.constexpr):
    """Adds a token's pairs in the order of its ids. Without `rows` they are not sorted."""
    across = tl.cdiv(y.shape[1], WIDTH)
    token, n = tl.program_id(0) // across, tl.program_id(0) % across * WIDTH
    total = tl.zeros((WIDTH,), tl.float32)
    for choice in tl.static_range(CHOICES):
        pair = token * CHOICES + choice
        is_routed = to_expert(ids.load((token, choice), ()), experts) >= 0
        row = tl.where(is_routed, pair if rows is None else tl.load(rows + pair), -1)
        weight = tl.where(is_routed, weights.load((token, choice), ()).to(tl.float32), 0.0)
        total += weight * parts.load((row, n), (WIDTH,)).to(tl.float32)
    store(y, (token, n), total[None, :])

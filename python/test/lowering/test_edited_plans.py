"""A plan that was edited by hand gives the kernel's result, or is refused."""

import re

import numpy as np
import pytest
from ir_programs import run_tool
from launching import AsView, launch, poisoned, product, small_integers

import quartile as qt
import quartile.language as tl
from quartile._runtime.compiled import CompiledKernel


def attention(q, k, v, bias, c, start, end, M: tl.constexpr):
    acc, x = tl.zeros((M, 64), tl.float32), q.load((0, 0), (M, 64))
    peak, total = tl.full((M,), -1e30, tl.float32), tl.full((M,), 1.0, tl.float32)
    for n in range(start, end, 64):
        scores = tl.dot(x, k.load((n, 0), (64, 64)).T) * 0.125 + tl.load(bias + n // 64)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        acc = tl.dot(weights.to(tl.float16), v.load((n, 0), (64, 64)), acc * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    c.store((0, 0), acc / total[:, None])


def check_attention(device, rng, trips, rows=128, **options):
    q, k, v = (small_integers(rng, (count, 64)) for count in (rows, 768, 768))
    # The simulator reports a read past the end of this.
    bias, c = rng.standard_normal(trips + 1).astype(np.float32), poisoned((rows, 64))
    arguments = AsView(q), AsView(k), AsView(v), bias, AsView(c), 64, 64 + max(64 * trips - 7, 0)
    compiled = launch(device, qt.jit(attention), (1,), *arguments, rows, **options)
    keys = slice(64, 64 + 64 * trips)
    weights = np.exp2(product(q, k[keys].T) / 8 + bias[1:].repeat(64))
    expected = product(weights, v[keys]) / weights.sum(1)[:, None] if trips else 0
    np.testing.assert_allclose(c, expected, atol=1e-2)
    return compiled


@pytest.fixture
def edit(monkeypatch):
    """Has kernels compiled by the tools, with an edit of the lines after either pipeline."""

    def install(plan=list, scheduled=list):
        def compile_edited(kernel, keep_stages):
            text = kernel.asm["tile"]
            steps = (
                (f"--tile-to-plan=target={kernel.target}", plan),
                ("--plan-to-tilegpu", scheduled),
            )
            for pipeline, change in steps:
                text = run_tool("quartile-opt", pipeline, "--mlir-print-debuginfo=0", text=text)
                text = "\n".join(change(text.splitlines()))
            lowered = run_tool("quartile-opt", "--tilegpu-to-nvvm", text=text)
            return {
                "tilegpu": text,
                "ptx": run_tool("quartile-translate", "--to-ptx", text=lowered),
                "manifest": run_tool("quartile-translate", "--to-manifest", text=lowered),
                "remarks": [],
            }

        monkeypatch.setattr(CompiledKernel, "_compile", compile_edited)

    return install


def find_body(lines, holding):
    """The numbers of the lines that start an op of the first loop whose body has `holding`."""
    for start, line in enumerate(lines):
        if "scf.for" in line:
            indent = re.match(" *", line)[0]
            end = next(i for i in range(start + 1, len(lines)) if lines[i].startswith(indent + "}"))
            body = [i for i in range(start + 1, end) if re.match(indent + r"  [%a-z]", lines[i])]
            if any(re.search(holding, lines[i]) for i in body):
                return [i for i in body if "scf.yield" not in lines[i]]
    raise AssertionError(f"no loop has {holding}")


def mark(lines, numbers, attribute, name):
    for number in numbers:
        line = re.sub(r" \{tilegpu\.(role|stage) = [^}]*\}", "", lines[number])
        lines[number] = line.replace(" : ", f' {{tilegpu.{attribute} = "{name}"}} : ', 1)


def select(lines, numbers, pattern):
    return [number for number in numbers if re.search(pattern, lines[number])]


def waits_on_first_ring(lines, body):
    """Keys and values share a ring, whose slots must be opened in turn."""
    waits = select(lines, body, "ring.wait")
    return select(lines, waits, re.search(r"ring.wait %\w+ ", lines[waits[0]])[0])


def add_role(lines, warps):
    entry = f'#tilegpu.role<"scores" warps {warps}>'
    return [re.sub(r'(#tilegpu.role<"compute" warps \d+>)', rf"\1, {entry}", x) for x in lines]


@pytest.mark.parametrize("trips", [0, 1, 7])
def test_the_softmax_in_a_second_compute_role(device, rng, edit, trips):
    def plan(lines):
        body = find_body(lines, "math.exp2")
        products = select(lines, body, r"tilegpu\.(wgmma|load_tensor)")
        scores = products[: 2 if "wgmma" in lines[products[0]] else 1]
        mark(lines, scores + select(lines, body, "math.exp2"), "role", "scores")
        return add_role(lines, 4)

    edit(plan=plan)
    text = check_attention(device, rng, trips, num_warps=4).asm["tilegpu"]
    compute, scores = re.split(r'tilegpu.role "\w+"', text)[1:3]
    assert "math.exp2" in scores and "math.exp2" not in compute


@pytest.mark.parametrize("roles", [True, False], ids=["roles", "no roles"])
@pytest.mark.parametrize("trips", [0, 1, 2, 9])
@pytest.mark.parametrize(
    "device", ["sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
def test_the_next_softmax_beside_this_product(device, rng, edit, trips, roles):
    def scheduled(lines):
        if any("tilegpu.mma" in line for line in lines):
            pytest.skip("needs wgmma")
        body = find_body(lines, "math.exp2")
        first, first_wait, _, second_wait = select(lines, body, "tilegpu.wgmma")
        keys, values = select(lines, body, "ring.wait")
        release = select(lines, body, "ring.release")[0]
        softmax = select(lines, body, r"tile\.load|math\.exp2|arith\.truncf")
        mark(lines, [keys, first], "stage", "scores")
        mark(lines, [first_wait, release, values, *softmax], "stage", "weights")
        lines.insert(second_wait, 'tilegpu.stage "weights" ahead 1')
        lines.insert(body[0], 'tilegpu.stage "scores" ahead 1')
        # The slots of two trips are now in use at once.
        return [re.sub(r'"fill" ahead \d+', '"fill" ahead 2', line) for line in lines]

    edit(scheduled=scheduled)
    compiled = check_attention(device, rng, trips, warp_specialize=roles, num_stages=4)
    assert re.search(r"wgmma.wait_group.sync.aligned\s+1", compiled.asm["ptx"])


@pytest.mark.parametrize("trips", [0, 1, 2, 9])
@pytest.mark.parametrize("device", ["sm_100a"], indirect=True)
def test_the_next_scores_during_this_softmax(device, rng, edit, trips):
    def scheduled(lines):
        body = find_body(lines, "tilegpu.mma")
        commit = select(lines, body, "ring.commit")[0]
        early = [number for number in body if number <= commit]
        mark(lines, early + waits_on_first_ring(lines, body), "stage", "scores")
        lines.insert(body[0], 'tilegpu.stage "scores" ahead 1')
        return lines

    edit(scheduled=scheduled)
    assert 'stage "scores" ahead 1' in check_attention(device, rng, trips).asm["tilegpu"]


@pytest.mark.parametrize("device", ["sm_90a"], indirect=True)
def test_too_few_slots_for_products_in_flight(device, rng, edit):
    @qt.jit
    def gemm(a, c):
        acc = tl.zeros((64, 64), tl.float32)
        for k in range(0, a.shape[1], 64):
            acc = tl.dot(a.load((0, k), (64, 64)), a.load((64, k), (64, 64)).T, acc)
        c.store((0, 0), acc)

    edit(scheduled=lambda lines: [re.sub(r" depth \d+", " depth 1", line) for line in lines])
    with pytest.raises(AssertionError, match="needs a depth of 2"):
        launch(
            device, gemm, (1,), AsView(small_integers(rng, (128, 256))), AsView(poisoned((64, 64)))
        )


def is_right_unless_refused(device, rng, reasons, **options):
    try:
        check_attention(device, rng, int(rng.integers(0, 8)), **options)
    except AssertionError as error:
        if not re.search(f"error: .*({reasons})", str(error)):
            raise
        return False
    return True


def test_random_roles(device, rng, edit):
    def plan(lines):
        body = find_body(lines, "math.exp2")
        tiles = select(lines, body, r"= (arith|math|tile\.reduce|tilegpu\.load_).* : .*tensor<")
        chosen = [number for number in tiles if rng.random() < 0.12]
        for number in select(lines, body, r"tilegpu\.wgmma "):
            chosen += [number, number + 1] * int(rng.integers(2))
        mark(lines, chosen, "role", "scores")
        return add_role(lines, 4)

    edit(plan=plan)
    runs = [is_right_unless_refused(device, rng, "out of resources|pass between") for _ in range(6)]
    assert any(runs)


def test_random_stages(device, rng, edit):
    def scheduled(lines):
        body = find_body(lines, r"tilegpu\.(wgmma|mma) ")
        steps = select(lines, body, r"(?<!stage) .*: ")
        early = {*steps[: rng.integers(1, len(steps) + 1)], *waits_on_first_ring(lines, body)}
        cut = rng.choice([*body[:3], body[-1] + 1])
        mark(lines, [number for number in early if number < cut], "stage", "a")
        mark(lines, [number for number in early if number >= cut], "stage", "b")
        for name, place in zip("ba", np.sort(rng.choice(body, 2))[::-1], strict=True):
            lines.insert(place, f'tilegpu.stage "{name}" ahead 1')
        return lines

    edit(scheduled=scheduled)
    runs = [is_right_unless_refused(device, rng, "stage") for _ in range(16)]
    assert any(runs)

"""Where `triton.jit` follows Triton 3.9, and `qt.jit` does not."""

import numpy as np
import pytest
from launching import launch, poisoned

import quartile as qt
import quartile.language as tl
from quartile.triton import _modules

triton = _modules.build()["triton"]


def compare(x, out):
    half = tl.load(x)
    tl.store(out, half == 0.1)
    tl.store(out + 1, tl.maximum(half, 0.0).dtype.primitive_bitwidth)
    tl.store(out + 2, tl.clamp(half.to(tl.bfloat16), 0, 1).dtype.primitive_bitwidth)
    tl.store(out + 3, half.to(tl.int8) < 300)
    tl.store(out + 4, tl.maximum(half.to(tl.int8), 0.5) * 2)


@pytest.mark.parametrize(
    ("jit", "expected"), [(triton.jit, [1, 16, 16, 1, 1]), (qt.jit, [0, 32, 32, 1, 1])]
)
def test_the_type_of_a_number_beside_a_tensor(device, jit, expected):
    out = poisoned(5, np.int32)
    launch(device, jit(compare), (1,), np.array([0.1], np.float16), out)
    assert out.tolist() == expected


def test_spare_colons_and_the_types_of_constants(device):
    @triton.jit
    def kernel(p, N: tl.constexpr):
        tl.static_assert(p[None, None, :].shape == [1, 1])
        tl.static_assert(tl.arange(0, N)[None, :, :].shape == [1, N])
        tl.static_assert(N.type == tl.constexpr_type(4))
        assert N == 5  # Only debug mode checks it.

    launch(device, kernel, (1,), poisoned(1), 4)


@pytest.mark.parametrize(
    ("expression", "wording"),
    [
        ("n & 1.5", "invalid operands of type int32 and float32"),
        ("n % n.to(tl.uint32)", "Cannot use .* because they have different signedness"),
        ("tl.expand_dims(n, 2)", "invalid axis 2"),
        ("n[1:]", "unsupported tensor index"),
        ("n.to(tl.float8e4b8)", "not supported in this architecture"),
    ],
)
def test_errors_have_the_wording_of_triton(device, expression, wording):
    @triton.jit
    def kernel(n):
        pass

    kernel._unsafe_update_src(f"def kernel(n):\n    {expression}")
    with pytest.raises(triton.CompilationError, match=wording) as caught:
        launch(device, kernel, (1,), 5)
    assert caught.value.error_message == str(caught.value.__cause__)


def test_hooks_see_compilations_and_launches(device):
    @triton.jit(
        repr=lambda each: f"named_{each.signature['n']}_{each.constants['N']}",
        launch_metadata=lambda grid, _, named: {"work": grid[0] * named["n"]},
    )
    def kernel(n, N: tl.constexpr):
        pass

    knobs, seen = triton.knobs.runtime, []
    with knobs.scope():
        knobs.reset()
        knobs.jit_post_compile_hook = lambda compile, **_: seen.append(compile["num_warps"])
        knobs.launch_enter_hook.add(lambda metadata: seen.append(metadata.get()["work"]))
        knobs.launch_exit_hook = lambda metadata: seen.append(metadata.get()["name"])
        for _ in range(2):
            launch(device, kernel, (3,), 5, 7, num_warps=2)
    launch(device, kernel, (3,), 5, 8)
    assert seen == [2, 15, "named_i32_7", 15, "named_i32_7"]


def test_an_aggregate_wraps_its_defaults():
    @triton.aggregate
    class Tile:
        rows: tl.constexpr
        columns: tl.constexpr = 32

    assert Tile(8).columns.value == 32


def test_fp4_codes_round_and_pack():
    torch = pytest.importorskip("torch")
    mxfp = triton.tools.mxfp
    codes = mxfp.MXFP4Tensor(torch.tensor([[0.25, -0.75, 2.5], [5.0, 5.1, -99.0]]))
    assert codes.to(torch.float32).tolist() == [[0, -1, 2], [4, 6, -6]]
    for dim in (0, 1):
        assert codes.unpack_packed_tensor(codes.to_packed_tensor(dim), dim, (2, 3)).equal(
            codes.data
        )
    assert mxfp.MXScaleTensor(torch.tensor([0.3, 5.0])).to(torch.float32).tolist() == [0.25, 4]


def test_integers_may_be_padded_with_an_infinity(device):
    @triton.jit
    def kernel(x, n):
        for at in range(2, warp_specialize=True):
            tl.store(x + at, tl.load(x + at, at < n, float("-inf")))

    x = np.array([3, 4], np.int16)
    launch(device, kernel, (1,), x, 1)
    assert x.tolist() == [3, -(2**15)]


def test_a_ragged_descriptor_stays_in_its_slice():
    ragged = triton.tools.ragged_tma

    @triton.jit
    def kernel(x, out, start, count):
        tile = ragged.load_ragged(x, start, count, [0, 0])
        ragged.store_ragged(out, start, count + 1, [0, 0], tile + 1)
        ragged.atomic_add_ragged(out, 0, 1, [0, 0], tile)

    x, out = np.full((16, 16), 5, np.float32), np.zeros((16, 16), np.float32)
    with qt.simulate("sm_90a"):
        kernel[(1,)](*(ragged.create_ragged_descriptor(each, [8, 16]) for each in (x, out)), 2, 3)
    assert out[:8, 0].tolist() == [5, 0, 6, 6, 6, 1, 0, 0]


def test_the_binder_tells_variants_apart():
    kernel, jit = triton.jit(compare), triton.runtime.jit
    with qt.simulate("sm_90a"):
        _, cache, _, _, bind = kernel.device_caches[0]
        keys = [
            jit.compute_cache_key(cache, *bind(x=np.ones(1, each), out=poisoned(5))[1:])
            for each in (np.float16, np.float16, np.float32)
        ]
    assert keys[0] == keys[1] != keys[2]

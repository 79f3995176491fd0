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
        ("tl.expand_dims(n, (0, -2))", r"normalized axes = \[0, 0\]"),
        ("tl.program_id(3)", "axis must be 0, 1, or 2 but got 3"),
        ("tl.arange(0, 5)", "range must be a power of 2"),
        ("tl.cat(n[None], tl.arange(0, 2))", "requires tensors of the same shape"),
        ("n if n > 0 else n[None]", "dynamic condition has inconsistent type"),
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


def scan(x, out):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.cumprod(tl.load(x + i)))
    tl.store(out + 4, tl.cumsum(i.to(tl.bfloat16)).dtype.primitive_bitwidth)


@pytest.mark.parametrize(("jit", "dtype", "bits"), [(triton.jit, "i4", 16), (qt.jit, "i1", 32)])
def test_the_types_of_scans(device, jit, dtype, bits):
    x, out = np.array([7, -9, 11, 13], np.int8), poisoned(5, np.int32)
    launch(device, jit(scan), (1,), x, out)
    assert out.tolist() == [*np.cumprod(x, dtype=dtype), bits]


@pytest.mark.parametrize(
    ("expression", "fits", "overflows"),
    [
        ("n + 2147483640", 7, 8),
        ("-2147483640 - n", 8, 9),
        ("tl.mul(n.to(tl.int8), -16)", 8, 9),
        ("n.to(tl.uint32) - 3", 3, 2),
        ("tl.expect_zero(n, True)", 0, 2),
    ],
)
def test_debug_mode_checks_integers(expression, fits, overflows):
    @triton.jit(debug=True, do_not_specialize=["n"])
    def kernel(n):
        pass

    kernel._unsafe_update_src(f"def kernel(n):\n    {expression}")
    with qt.simulate("sm_90a"):
        kernel[(1,)](fits)
        kernel[(1,)](overflows, debug=False)
        with pytest.raises(qt.SimulationError, match=r"overflow detected|not zero"):
            kernel[(1,)](overflows)


def test_wrapping_can_be_asked_for(device):
    def square(out, n, CHECKED: tl.constexpr):
        tl.store(out, tl.mul(n, n, sanitize_overflow=CHECKED) + tl.randint(n, 0) // 2**31 * 0)

    for jit, checked, options in (
        (triton.jit, False, {}),
        (triton.jit, True, {"sanitize_overflow": False}),
        (qt.jit, True, {}),
    ):
        out = poisoned(1, np.int32)
        launch(device, jit(square), (1,), out, 65537, checked, debug=True, **options)
        assert out[0] == 65537**2 % 2**32


def test_a_prefix_ends_in_one_colon(capfd):
    @triton.jit
    def kernel(n):
        tl.device_print("a: ", n)
        print("b", n)

    with qt.simulate("sm_90a"):
        kernel[(1,)](5)
    assert capfd.readouterr().out.splitlines() == [f"pid (0, 0, 0) idx () {x}: 5" for x in "ab"]


def test_descriptors_have_no_extrema_of_float32():
    @triton.jit
    def kernel(x):
        tl.make_tensor_descriptor(x, [4], [1], [4]).atomic_max([0], 1.0)

    with qt.simulate("sm_90a"), pytest.raises(qt.CompileError, match="has no atomic_max"):
        kernel[(1,)](poisoned(4))

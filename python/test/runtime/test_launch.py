import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import reference
import torch

import quartile as qt
import quartile.language as tl
from quartile.tools.tensor_descriptor import TensorDescriptor


@qt.jit
def add(x, out, amount, n, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + amount, i < n)


@qt.jit
def put(out, value):
    tl.store(out, value)


@qt.jit
def copy_tile(source, out, ROWS: tl.constexpr = 8, COLUMNS: tl.constexpr = 32):
    out.store((0, 0), source.load((0, 0), (ROWS, COLUMNS)))


@qt.jit
def decode_tile(source, out):
    out.store((0, 0), source.load((0, 0), (8, 64)).dequantize(tl.float32))


@pytest.fixture
def simulated():
    with qt.simulate("sm_90a"):
        yield


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8, ml_dtypes.bfloat16])
def test_arrays_and_a_callable_grid(device, dtype):
    x = np.arange(100).astype(dtype)
    out = device.put(np.full(101, 7, dtype))
    add[lambda meta: (qt.cdiv(meta["n"], meta["BLOCK"]),)](device.put(x), out, 3, n=100)
    np.testing.assert_array_equal(device.get(out), np.append(np.arange(3, 103), 7).astype(dtype))


@pytest.mark.parametrize(
    "wrap",
    [torch.from_numpy, reference.Foreign, lambda x: torch.from_numpy(x).requires_grad_()],
    ids=["torch", "dlpack", "requires_grad"],
)
def test_kinds_of_array(simulated, wrap):
    x, out = np.arange(70, dtype=np.float32), np.zeros(70, np.float32)
    add[(2,)](wrap(x[3:]), wrap(out), 0.5, 67)
    np.testing.assert_array_equal(out[:67], x[3:] + 0.5)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, np.int32),
        (-(2**31), np.int32),
        (2**31, np.int64),
        (-(2**63), np.int64),
        (2**64 - 1, np.uint64),
        (True, np.bool_),
        (-0.1, np.float32),
        (np.int64(5), np.int32),
        (np.float32(2.5), np.float32),
    ],
)
def test_numbers(device, value, dtype):
    out = device.put(np.zeros(1, dtype))
    put[(1,)](out, value)
    assert device.get(out)[0] == dtype(value)


def test_annotations_choose_the_type_of_a_number(simulated):
    @qt.jit
    def square(out, n: tl.int64, x: tl.float64):
        tl.store(out, n * n + x)

    out = np.zeros(1)
    square[(1,)](out, 2**20, 0.1)
    assert out[0] == 2**40 + 0.1
    with pytest.raises(qt.LaunchError, match=r"'n'.*does not fit in int64"):
        square[(1,)](out, 2**63, 0.1)


def test_what_is_specialised_on(simulated):
    x = np.zeros(64, np.float32)
    aligned, misaligned = (x[(offset - x.ctypes.data % 16) % 16 // 4 :] for offset in (0, 4))
    out = np.zeros(64, np.float32)

    def variant(x=aligned, amount=0.0, n=32, **options):
        return add.warmup(x, out, amount, n, grid=(1,), **options)

    assert variant() is variant(amount=9.0, n=48)
    assert variant(n=3) is variant(n=5)
    others = [
        variant(),
        variant(n=1),
        variant(n=3),
        variant(n=2**40),
        variant(x=misaligned),
        variant(x=x.view(np.int32)),
        variant(BLOCK=32),
        variant(num_warps=2),
    ]
    assert len({other.hash for other in others}) == len(others)

    general = qt.jit(do_not_specialize=["n", 0])(add.fn)
    assert general.warmup(aligned, out, 0.0, 1) is general.warmup(misaligned, out, 0.0, 32)


def test_equal_constants_of_different_types_differ(simulated):
    @qt.jit
    def describe(out, VALUE: tl.constexpr):
        tl.store(out, len(str(VALUE)))

    out = np.zeros(1, np.int32)
    for value in (1, True, 1.0, 0.0, -0.0, (1, 2), (True, 2), "text", tl.float16):
        describe[(1,)](out, value)
        assert out[0] == len(str(value))


def test_changed_globals_and_helpers_recompile(simulated):
    amount = 1

    @qt.jit
    def helper():
        return amount

    @qt.jit
    def kernel(out):
        tl.store(out, helper())

    def result():
        out = np.zeros(1, np.int32)
        kernel[(1,)](out)
        return out[0]

    assert result() == 1
    amount = 2
    assert result() == 2

    @qt.jit
    def helper():  # noqa: F811
        return 10 * amount

    assert result() == 20


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x[1:6, 3:30],
        lambda x: x[::-1, ::-2],
        lambda x: x[:1, :1],
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: x[:0],
    ],
    ids=["whole", "transposed", "sliced", "reversed", "single", "broadcast", "empty"],
)
def test_strided_views(target, rng, arrange):
    source = arrange(rng.standard_normal((32, 32), np.float32))
    out, expected = np.full((8, 32), np.nan, np.float32), np.zeros((32, 32), np.float32)
    expected[: source.shape[0], : source.shape[1]] = source
    copy_tile[(1,)](qt.view(source), qt.view(out))
    np.testing.assert_array_equal(out, expected[:8])


def test_a_view_as_another_dtype(simulated, rng):
    source = rng.integers(0, 256, (8, 140), np.uint8)[:, 4:132]
    out = np.zeros((8, 32), np.uint32)
    copy_tile[(1,)](qt.view(source, tl.uint32), qt.view(out))
    np.testing.assert_array_equal(out, source.view(np.uint32))
    with pytest.raises(qt.LaunchError, match=r"'source'.*not whole uint32"):
        copy_tile[(1,)](qt.view(source[:, :6], "uint32"), qt.view(out))


@pytest.mark.parametrize(("padding", "fill"), [("zero", 0), ("nan", np.nan)])
def test_descriptors(device, rng, padding, fill):
    @qt.jit
    def copy_block(source, out):
        out.store([0, 0], source.load([4, 0]))

    x = rng.standard_normal((10, 32), np.float32)
    out = device.put(np.ones((8, 32), np.float32))
    source = TensorDescriptor.from_tensor(device.put(x), [8, 32], padding)
    copy_block[(1,)](source, TensorDescriptor(out, [8, 32], [32, 1], [8, 32]))
    np.testing.assert_array_equal(device.get(out), np.vstack([x[4:], np.full((2, 32), fill)]))


@pytest.mark.parametrize("layout", ["natural", "blocked"])
@pytest.mark.parametrize("format", reference.FORMATS)
def test_scaled_tensors(device, rng, format, layout):
    for global_scale in (None, 0.5, np.arange(1, 6, dtype=np.float32)[:, None]):
        tensor, values = reference.random_scaled(
            rng, (5, 32), format, layout, global_scale=global_scale
        )
        out = device.put(np.full((8, 64), np.nan, np.float32))
        decode_tile[(1,)](device.put(tensor), qt.view(out))
        np.testing.assert_array_equal(device.get(out), np.pad(values, ((0, 3), (0, 32))))


def test_a_global_scale_is_read_at_each_launch(simulated, rng):
    scale, out = np.ones((), np.float32), np.zeros((8, 64), np.float32)
    tensor, values = reference.random_scaled(rng, out.shape, global_scale=scale)
    first = decode_tile[(1,)](tensor, qt.view(out))
    scale[...] = 4
    assert decode_tile[(1,)](tensor, qt.view(out)) is first
    np.testing.assert_array_equal(out, 4 * values)


def test_an_array_that_shrank_under_its_scaled_tensor_is_refused(simulated):
    x = torch.ones(256, 64)
    tensor = qt.quantize(x, "nvfp4")
    tensor.scales.resize_(512)
    with pytest.raises(qt.LaunchError, match=r"'source'.*changed its shape"):
        decode_tile[(1,)](tensor, qt.view(x))


def test_overlapping_arrays_keep_their_order(device):
    @qt.jit
    def write_then_read(first, second, out):
        i = tl.arange(0, 256)
        tl.store(first + i, i)
        tl.store(out + i, tl.load(second + 255 - i))

    a, b, out = (device.put(np.zeros(256, np.int32)) for _ in range(3))
    for second, expected in ((b, np.zeros(256)), (a, np.arange(256)[::-1])):
        write_then_read[(1,)](a, second, out)
        np.testing.assert_array_equal(device.get(out), expected)


def test_an_empty_grid_runs_nothing(device):
    out = device.put(np.zeros(1, np.int32))
    put[4, 0](out, 5)
    assert device.get(out)[0] == 0


def test_warmup_takes_dtypes_and_gives_every_stage(target):
    compiled = add.warmup(torch.float16, np.float16, 1.0, 64, grid=(1,))
    assert "tile.load" in compiled.asm["tile"]
    assert "tilegpu" in compiled.asm["tilegpu"]
    assert "llvm.func" in compiled.asm["nvvm"]
    assert f".target {target}" in compiled.asm["ptx"]
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
    assert 0 < compiled.n_regs < 64
    assert compiled.n_spills == 0


OUT = np.zeros(4, np.int32)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda: put[(1,)](OUT), "put: argument 'value' is missing"),
        (lambda: put[(1,)](OUT, 1, 2), "at most 2 positional arguments, got 3"),
        (lambda: put[(1,)](OUT, 1, out=OUT), "'out' is given twice"),
        (lambda: put[(1,)](OUT, 1, kpack=2), "'kpack' is neither"),
        (lambda: put[(1,)](OUT, 1, num_warps="4"), "num_warps must be"),
        (lambda: put[(1,)](OUT, {}), "'value': expected an array.*got a dict"),
        (lambda: put[(1,)](OUT, 2**64), "'value': the integer does not fit"),
        (lambda: put[(1,)](OUT.astype(np.complex64), 1), "'out': arrays of dtype complex64"),
        (lambda: put[(1,)](OUT.astype(">i4"), 1), "'out': arrays of dtype >i4"),
        (lambda: put[(1,)](OUT.view(np.uint8)[1:5].view(np.int32), 1), "'out'.*not a multiple"),
        (lambda: put[(1,)](torch.empty(4, device="meta"), 1), "'out'"),
        (lambda: put[(1,)](torch.zeros(4, 4).to_sparse(), 1), "'out'"),
        (lambda: add[(1,)](OUT, OUT, 1, 4, BLOCK={}), "'BLOCK'.*hashable"),
        (lambda: put[1](OUT, 1), "the grid must be a tuple"),
        (lambda: put[None](OUT, 1), "the grid must be a tuple.*None"),
        (lambda: put[(1.0,)](OUT, 1), "the grid must be a tuple"),
        (lambda: put[(-1,)](OUT, 1), "none negative"),
        (lambda: put[1, 1, 1, 1](OUT, 1), "one to three"),
        (lambda: put[1, 65536](OUT, 1), "65536 programs along axis 1"),
        (lambda: put(OUT, 1), r"launch it as put\[grid\]"),
        (lambda: qt.simulate("sm_75").__enter__(), "cannot simulate 'sm_75'"),
    ],
)
def test_refusals(simulated, launch, message):
    with pytest.raises(qt.LaunchError, match=message):
        launch()
    assert not OUT.any()


def test_a_list_that_holds_itself_is_refused(simulated):
    items = []
    items.append(items)
    with pytest.raises(qt.LaunchError, match="nest too deeply"):
        put[(1,)](OUT, items)


def test_the_simulator_guards_the_ends_of_arrays_and_read_only_ones(simulated):
    x = np.zeros(64, np.float32)
    with pytest.raises(qt.SimulationError, match=r"test_launch\.py"):
        add[(1,)](x[:32], x.copy(), 1.0, 64)
    x.flags.writeable = False
    with pytest.raises(qt.SimulationError, match="read-only"):
        put[(1,)](x, 1.0)


def test_the_environment_chooses_the_simulated_target(monkeypatch):
    for target in ("sm_90a", "sm_100a"):
        monkeypatch.setenv("QUARTILE_SIMULATE", target)
        assert put[(1,)](np.zeros(1, np.int32), 2).target == target


def test_threads_compile_and_launch_at_once():
    kernel = qt.jit(add.fn)

    def work(index):
        x, out = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
        with qt.simulate(("sm_90a", "sm_100a")[index % 2], seed=index):
            kernel[(1,)](x, out, float(index), 64)
        return np.array_equal(out, x + index)

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(work, range(16)))


def test_a_launch_keeps_nothing_alive(simulated):
    kernel, out = qt.jit(put.fn), np.zeros(1, np.int32)
    references = [weakref.ref(each) for each in (kernel, out, kernel[(1,)](out, 2))]
    del kernel, out
    gc.collect()
    assert [each() for each in references] == [None] * 3


def test_names_of_triton_that_are_missing():
    for module, name in ((qt, "compile"), (qt.testing, "nvsmi"), (qt.tools, "mxfp")):
        with pytest.raises(AttributeError, match=rf"triton\S*\.{name}, Quartile does not support"):
            getattr(module, name)
    with pytest.raises(qt.CompileError, match="interpret"):
        qt.jit(interpret=True)


def test_integer_helpers():
    assert [qt.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]
    assert [qt.next_power_of_2(n) for n in (0, 1, 2, 3, 1025)] == [0, 1, 2, 4, 2048]

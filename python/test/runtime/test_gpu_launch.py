"""What only the CUDA driver can show: streams, graphs, contexts and devices."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import torch

import quartile as qt
import quartile.language as tl

pytestmark = pytest.mark.gpu


def double(x, out):
    i = tl.arange(0, 128)
    tl.store(out + i, 2 * tl.load(x + i))


@pytest.fixture
def arrays():
    return torch.ones(128, device="cuda"), torch.zeros(128, device="cuda")


def test_a_first_launch_can_be_captured_and_replayed(arrays):
    @qt.jit
    def triple(x, out):
        i = tl.arange(0, 128)
        tl.store(out + i, 3 * tl.load(x + i))

    x, out = arrays
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        triple[(1,)](x, out)
    assert not out.any()
    del triple
    x.fill_(5)
    graph.replay()
    assert (out == 15).all()


def test_the_current_stream_orders_the_launch(arrays):
    (x, out), kernel = arrays, qt.jit(double)
    kernel[(1,)](x, out)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        x.fill_(4)
        kernel[(1,)](x, out)
        assert (out == 8).all()


def test_a_thread_without_a_context(arrays):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(qt.jit(double)[(1,)], *arrays).result()
    assert (arrays[1] == 2).all()


def test_other_dlpack_arrays(arrays):
    qt.jit(double)[(1,)](*map(reference.Foreign, arrays))
    assert (arrays[1] == 2).all()


@pytest.mark.parametrize("foreign", [0, 1])
def test_an_array_on_another_stream_is_waited_for(arrays, foreign):
    class OnItsOwnStream(reference.Foreign):
        def __dlpack__(self, **options):
            with torch.cuda.stream(streams[foreign]):
                return super().__dlpack__(**options)

    # The launch takes the stream of `out`, and `x` is written late on the other one.
    @qt.jit
    def double_into(out, x):
        i = tl.arange(0, 128)
        tl.store(out + i, 2 * tl.load(x + i))

    (x, out), streams = arrays, [torch.cuda.default_stream(), torch.cuda.Stream()]
    passed = [out, x]
    passed[foreign] = OnItsOwnStream(passed[foreign])
    double_into[(1,)](*passed)
    torch.cuda.synchronize()
    with torch.cuda.stream(streams[1]):
        torch.cuda._sleep(10**8)
        x.fill_(4)
    with torch.cuda.stream(streams[1 - foreign]):
        double_into[(1,)](*passed)
    torch.cuda.synchronize()
    assert (out == 8).all()


def test_the_driver_bounds_a_foreign_pointer():
    # PyTorch gives arrays this large an allocation each, unless its segments are expandable.
    torch.cuda.empty_cache()
    x, out = (torch.ones(2**24, device="cuda") for _ in range(2))
    for pair, overlaps in (((x, out), False), ((x[:128], x[128:]), True)):
        compiled = qt.jit(double)[(1,)](*map(reference.Foreign, pair))
        assert ("tile.may_alias" in compiled.asm["tile"]) == overlaps
        assert (pair[1][:128] == 2).all()


def test_cupy_arrays_and_their_stream():
    cupy = pytest.importorskip("cupy")
    x, out = cupy.ones(128, "float32"), cupy.zeros(128, "float32")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        stream.begin_capture()
        qt.jit(double)[(1,)](x, out)
        graph = stream.end_capture()
        assert not out.any()
        graph.launch()
        assert (out == 2).all()


def test_arrays_in_the_wrong_place(arrays):
    kernel, host = qt.jit(double), np.zeros(128, np.float32)
    with pytest.raises(qt.LaunchError, match="the arrays are on the host"):
        kernel[(1,)](host, host)
    with pytest.raises(qt.LaunchError, match="'out': the array is on the host, but 'x' is on GPU"):
        kernel[(1,)](arrays[0], host)
    with qt.simulate("sm_90a"), pytest.raises(qt.LaunchError, match="runs on host arrays"):
        kernel[(1,)](*arrays)


@pytest.mark.parametrize("format", reference.FORMATS)
def test_quantize_stays_on_the_gpu(format):
    x = torch.randn(2, 200, 160, generator=torch.Generator().manual_seed(0)).bfloat16()
    on_host, on_gpu = qt.quantize(x, format), qt.quantize(x.cuda(), format)
    assert torch.equal(on_gpu.data.cpu(), on_host.data)
    assert torch.equal(on_gpu.scales.cpu(), on_host.scales)
    assert torch.equal(on_gpu.with_scale_layout("natural").dequantize().cpu(), on_host.dequantize())

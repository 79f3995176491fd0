"""`load_cuda`: a file's kernels, and the host code that launches them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import quartile as qt
from quartile.sim._gpus import GPUS

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

SOURCE = r"""
#include <cooperative_groups.h>

struct Scaling { const float *from; float *to; float factor; };

template <int Step> __global__ void scale(Scaling s) {
  int i = (blockIdx.x * blockDim.x + threadIdx.x) * Step;
  s.to[i] = s.from[i] * s.factor;
}

__global__ void racy(int *out) {
  __shared__ int cell;
  if (threadIdx.x == 0) cell = 1;
  out[threadIdx.x] = *(volatile int *)&cell + *(&cell + blockIdx.x);
}

__global__ void ranks(int *out) {
  out[blockIdx.x] = cooperative_groups::this_cluster().block_rank();
}

int scale_twice(float *x, int count, float factor) {
  float *middle;
  cudaMalloc(&middle, count * sizeof(float));
  scale<1><<<count / 64, 64>>>({x, middle, factor});
  scale<2><<<count / 128, 64>>>({middle, x, factor});
  cudaFree(middle);
  int sms;
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  return sms;
}

namespace app {
int combine(double x, float y, std::pair<int, int> *, int z) { return x * y + z; }
}

int main(int count, char **words) {
  int residents;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&residents, ranks, 256, atoi(words[count - 1]));
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaEventRecord(event);
  float milliseconds = 0;
  cudaEventElapsedTime(&milliseconds, event, event);
  return isnan(milliseconds) ? residents : -1;
}

extern "C" void in_pairs(int *out, int count) {
  cudaLaunchAttribute pairs{cudaLaunchAttributeClusterDimension};
  pairs.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config{dim3(count), dim3(1), 0, nullptr, &pairs, 1};
  cudaLaunchKernelEx(&config, ranks, out);
}
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "kernels.cu"
    path.write_text(SOURCE)
    return qt.sim.load_cuda(path, "sm_90a")


def test_host_code_launches_in_the_simulator(file, rng):
    x = rng.standard_normal(256).astype(np.float32)
    expected = np.where(np.arange(256) % 2, x, x * 4)
    with qt.sim.profile(clock=True) as launches:
        assert file.call("scale_twice", x, 256, 2.0) == 132
    np.testing.assert_array_equal(x, expected)
    assert [each.launched_ctas for each in launches] == [4, 2]
    assert "kernels.cu:8" in launches[0].prediction.stalls[0].line


def test_clusters_and_errors_in_host_code(file):
    out = np.full(4, -1, np.int32)
    with pytest.raises(qt.SimulationError, match="out-of-bounds"):
        file.call("in_pairs", out, 6)
    file.call("in_pairs", out, 4)
    assert list(out) == [0, 1, 0, 1]


def test_arguments_take_the_types_of_their_parameters(file):
    assert file.call("combine", 2.5, 4, None, 1) == 11
    with pytest.raises(qt.LaunchError, match="app::combine takes 4 arguments, not 1"):
        file.call("combine", 2.5)
    with pytest.raises(qt.LaunchError, match="argument 3 has the type int, but is given float"):
        file.call("combine", 2.5, 4, None, 1.0)


def test_main_gets_a_command_line_and_can_ask_for_its_occupancy(file):
    assert [file.call("main", shared_bytes) for shared_bytes in (0, 70_000)] == [8, 3]


def test_a_kernel_by_its_name(file):
    assert sorted(file.kernels) == ["racy", "ranks", "scale<1>", "scale<2>"]
    with pytest.raises(qt.SimulationError, match=r"(?s)kernels.cu:1[34].*shared-race"):
        file.launch("racy", 1, 64, [np.zeros(64, np.int32)])
    with pytest.raises(qt.LaunchError, match="several kernels are called 'scale'"):
        file.launch("scale", 1, 1, [])
    with pytest.raises(qt.LaunchError, match="no host function called 'absent'"):
        file.call("absent")


def test_files_that_cannot_be_built(tmp_path):
    with pytest.raises(qt.LaunchError, match="there is no file"):
        qt.sim.load_cuda(tmp_path / "absent.cu")
    (path := tmp_path / "wrong.cu").write_text("__global__ void f() { undeclared(); }")
    with pytest.raises(qt.CompileError, match="undeclared"):
        qt.sim.load_cuda(path).launch("f", 1, 1, [])
    path.write_text(
        "namespace c10 { void fail(); } void f() { cudaGraphLaunch(0, 0); c10::fail(); }"
    )
    with pytest.raises(qt.CompileError, match=r"calls c10::fail, cudaGraphLaunch, which .*`flags`"):
        qt.sim.load_cuda(path).call("f")


def test_a_ring_by_tma_hides_latency_with_its_depth():
    loop = qt.sim.load_cuda(Path(__file__).parents[3] / "benchmarks" / "clock" / "main_loop.cu")
    a = np.zeros((128, 128 * 96), np.uint8)
    with qt.sim.profile(clock=True) as launches:
        for stages in (2, 4, 7):
            loop.call("run", a, a.copy(), 128, a.shape[1], 128, False, stages)
    two, four, seven = (each.prediction for each in launches)
    assert two.cycles == pytest.approx(2 * four.cycles, rel=0.05)
    assert "the MMA role waits" in two.limit and "the ring of 2" in two.limit
    assert seven.cycles == pytest.approx(GPUS["B200"].map_fetch_latency + 96 * 4 * 64, rel=0.1)

"""`qt.load_kernel` launches IR and exported kernels."""

import numpy as np
import pytest
from launching import launch, poisoned

import quartile as qt
import quartile.language as tl
from quartile._cli import main

SCALE = """
// out[i] = x[i] * factor, for i < n
func.func @scale(%x: !tile.ptr<f32> {tile.divisibility = 16 : i32}, %out: !tile.ptr<f32>,
                 %n: i32 {tile.divisibility = 4 : i32}, %factor: f32) {
  %i = tile.arange 0 : tensor<64xi32>
  %ends = tile.splat %n : tensor<64xi32>
  %mask = arith.cmpi slt, %i, %ends : tensor<64xi32>
  %xs = tile.splat %x : tensor<64x!tile.ptr<f32>>
  %outs = tile.splat %out : tensor<64x!tile.ptr<f32>>
  %from = tile.addptr %xs, %i : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %to = tile.addptr %outs, %i : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %values = tile.load %from if %mask : tensor<64x!tile.ptr<f32>>
  %factors = tile.splat %factor : tensor<64xf32>
  %scaled = arith.mulf %values, %factors : tensor<64xf32>
  tile.store %to, %scaled if %mask : tensor<64x!tile.ptr<f32>>
  return
}
"""


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "scale.mlir"
    path.write_text(SCALE, encoding="utf-8-sig", newline="\r\n")
    return path


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_kernel_from_a_file(device, rng, source, is_exported):
    if is_exported:
        folder = str(source.parent)
        assert not main(["compile", str(source), "-t", device.target, "-o", folder, "--no-cubin"])
        source = source.with_suffix(".manifest.json")
    x, out = rng.standard_normal(64, np.float32), poisoned((64,))
    launch(device, qt.load_kernel(source), (1,), x, out, 40, 3)
    np.testing.assert_array_equal(out[:40], x[:40] * 3)
    assert np.isnan(out[40:]).all()


@qt.jit
def product(a, b, c):
    acc = tl.zeros((128, 64), tl.float32)
    for k in range(0, a.shape[1], 64):
        acc = tl.dot(a.load((0, k), (128, 64)), b.load((0, k), (64, 64)).T, acc)
    c.store((0, 0), acc)


def test_dumped_ir_takes_its_views_apart(target, rng, tmp_path):
    a, b = (rng.integers(-4, 4, (n, 256)).astype(np.float16) for n in (128, 64))
    c = poisoned((128, 64))
    compiled = product.warmup(*map(qt.view, (a, b, c)), grid=(1,))
    (tmp_path / "product.mlir").write_text(compiled.asm["tile"], encoding="utf-8")
    flat = [part for each in (a, b, c) for part in (each, *each.shape, each.shape[1])]
    qt.load_kernel(tmp_path / "product.mlir")[(1,)](*flat)
    np.testing.assert_array_equal(c, a.astype(float) @ b.T)


X, OUT = np.zeros(128, np.float32), np.zeros(64, np.float32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, OUT, 4), "takes 4 arguments"),
        ((X, OUT, 5, 1.0), "a multiple of 4, not 5"),
        ((X, OUT, 4.0, 1.0), "argument 2 of scale is i32"),
        ((X.astype(np.float16), OUT, 4, 1.0), "not an array of float16"),
        ((X[1:], OUT, 4, 1.0), "aligned to 16 bytes"),
        ((X, X[4:], 64, 1.0), "arrays overlap"),
    ],
)
def test_arguments_that_break_an_assumption(source, arguments, message):
    with qt.simulate("sm_90a"), pytest.raises(qt.LaunchError, match=message):
        qt.load_kernel(source)[(1,)](*arguments)


def test_files_that_cannot_serve(source):
    main(["compile", str(source), "-t", "sm_90a", "-o", str(source.parent), "--no-cubin"])
    manifest = source.with_suffix(".manifest.json")
    source.write_text(SCALE.replace("mulf", "mull"), encoding="utf-8")
    for path, message in ((manifest, "is for sm_90a"), (source, r"scale\.mlir:\d+")):
        with qt.simulate("sm_100a"), pytest.raises(qt.Error, match=message):
            qt.load_kernel(path)[(1,)](X, OUT, 4, 1.0)
    source.with_suffix(".ptx").unlink()
    with pytest.raises(qt.Error, match=r"scale\.ptx"):
        qt.load_kernel(manifest)
    manifest.write_text("{", encoding="utf-8")
    with pytest.raises(qt.Error):
        qt.load_kernel(manifest)

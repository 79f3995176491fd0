"""The FP4 MMA of sm_103a with K = 96. `test_cutlass_peers.py` holds the same reading to CUTLASS."""

import numpy as np
import pytest
from sim_support import (
    SCALED_FORMATS,
    aligned,
    block_scales,
    module,
    registers,
    scaled_matrix,
    wait,
)

import quartile as qt

DEPTH, SLAB = 768, 128
"""Three slabs of 128 bytes hold eight MMAs."""
FULL, DONE, SLOT = (f"%s + {192 * 1024 + offset}" for offset in (0, 8, 16))
A_SCALES, B_SCALES = 256, 320
ABSOLUTE, SWIZZLED, LONG = 1 << 52, 2 << 61, 1 << 31


def slabs(data):
    """As TMA lays them out with the 128-byte swizzle, but in reverse, so that none runs on."""
    chunks = data.reshape(len(data), -1, 8, 16).transpose(1, 0, 2, 3)[::-1]
    rows = np.arange(len(data))[:, None]
    return chunks[:, rows, np.arange(8) ^ rows % 8].ravel()


def descriptor(start, leading, stride, mode):
    """For shared memory that starts at 1024."""
    return (start + 1024) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | 1 << 46 | mode


def multiply(rng, name, n, *, target="sm_103a", size=None, mode=ABSOLUTE | SWIZZLED, bits=LONG):
    block = SCALED_FORMATS[name][1]
    a, b = scaled_matrix(rng, name, 128, DEPTH), scaled_matrix(rng, name, -(-n // 128) * 128, DEPTH)
    image = aligned(np.concatenate([slabs(a.data), slabs(b.data)]))
    atoms = [block_scales(each.scales.view(np.uint8)).swapaxes(0, 1) for each in (a, b)]
    scales = aligned(np.concatenate([each.ravel() for each in atoms]))
    b_blocks, a_atoms = len(b.data) // 128, atoms[0].size // 512

    def operand(base, rows, byte):
        here, after = (base + (2 - min(byte // SLAB + i, 2)) * rows * SLAB for i in (0, 1))
        return descriptor(here + byte % SLAB, after + 1024, 1024, mode)

    issue = ""
    for atom in range(scales.size // 512):
        column = A_SCALES + 4 * atom if atom < a_atoms else B_SCALES + 4 * (atom - a_atoms)
        source = descriptor(image.size + 512 * atom, 16, 128, 0)
        issue += f"tcgen05.cp.cta_group::1.32x128b.warpx4 [%r1 + {column}], {source};"
    for step in range(8):
        group, byte = divmod(step * 96 // block, 4)
        shape = 0x08000480 | n >> 3 << 17 | (name == "mxfp4") << 23 | byte << 29 | byte << 4
        issue += f"""tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.{size or f"block{block}"}
            [%r1], {operand(0, 128, 48 * step)}, {operand(a.data.size, len(b.data), 48 * step)},
            {shape | bits}, [%r1 + {A_SCALES + 4 * group}],
            [%r1 + {B_SCALES + 4 * b_blocks * group}], {min(step, 1)};"""
    copy = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes"
    store = "".join(
        f"""tcgen05.ld.sync.aligned.32x32b.x4.b32 {registers(10, 4)}, [%r2 + {column}];
        tcgen05.wait::ld.sync.aligned; st.global.v4.b32 [%d1 + {4 * column}], {registers(10, 4)};"""
        for column in range(0, n, 4)
    )
    body = f"""setp.eq.u32 %p1, %warp, 0;
        @%first mbarrier.init.shared.b64 [{FULL}], 1; @%first mbarrier.init.shared.b64 [{DONE}], 1;
        @%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{SLOT}], 512;
        bar.sync 0; ld.shared.b32 %r1, [{SLOT}]; @!%first bra issued;
        mbarrier.arrive.expect_tx.shared.b64 _, [{FULL}], {image.size + scales.size};
        {copy} [%s], [%image], {image.size}, [{FULL}];
        {copy} [%s + {image.size}], [%scales], {scales.size}, [{FULL}];
        {wait(FULL)} {issue} tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [{DONE}];
        issued: {wait(DONE)} mad.lo.u32 %r2, %warp, {32 << 16}, %r1;
        mad.wide.u32 %d1, %t, {4 * n}, %out; {store}
        bar.sync 0; @%p1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r1, 512;"""
    out = aligned(np.full((128, n), np.nan, np.float32))
    ptx = module(body, target=target, pointers=("out", "image", "scales"))
    with qt.sim.profile() as launches:
        qt.sim.launch(ptx, 1, 128, [out, image, scales], shared_bytes=200 * 1024)
    np.testing.assert_array_equal(out, a.values @ b.values[:n].T)
    return launches[0].total


@pytest.mark.parametrize("name", ["nvfp4", "mxfp4"])
@pytest.mark.parametrize(("n", "cycles"), [(64, 72), (128, 96), (192, 120), (256, 144)])
def test_rows_and_scales_run_on(rng, name, n, cycles):
    counted = multiply(rng, name, n)
    assert counted.flops == {"f4": 2 * 128 * n * DEPTH}
    assert counted.mma_cycles == 8 * cycles


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "sm_100a"}, "K = 96 needs sm_103a"),
        ({"target": "sm_103f"}, "K = 96 needs sm_103a"),
        ({"size": "scale_vec::4X"}, "K = 96 needs sm_103a"),
        ({"mode": SWIZZLED}, "needs an absolute leading address"),
        ({"mode": ABSOLUTE | 4 << 61}, "needs the 128-byte swizzle"),
        ({"bits": LONG | 1 << 4}, "must be 0 or 2"),
        ({"bits": 0}, "only for K = 96|multiple of the number of scales"),
    ],
)
def test_illegal_forms(rng, changes, message):
    with pytest.raises(qt.SimulationError, match=message):
        multiply(rng, "nvfp4", 128, **changes)

"""Runs a few lines of tilegpu IR, with layouts of the test's choice, in the simulator."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

import quartile as qt
from quartile._native import compiler

SCRATCH_BYTES = 16384


def run_tool(name, *arguments, text):
    tool = shutil.which(name, path=Path(compiler.__file__).parent) or name
    done = subprocess.run([tool, *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Layout:
    """A layout of one axis: a basis for each register, lane and warp bit."""

    def __init__(self, size, registers, lanes, warps):
        self.size, self.registers, self.lanes, self.warps = size, registers, lanes, warps

    @classmethod
    def random(cls, rng, size, num_warps, warps=None):
        """Some lanes and warps hold copies. `warps` fixes the bases of those."""
        left = [1 << int(bit) for bit in rng.permutation(size.bit_length() - 1)]
        left = [bit for bit in left if bit not in (warps or [])]

        def deal(count):
            return [left.pop() if left and rng.random() > 0.1 else 0 for _ in range(count)]

        lanes = deal(5)
        warps = deal(num_warps.bit_length() - 1) if warps is None else warps
        return cls(size, left, lanes, warps)

    def tensor(self, element, columns=None):
        """The tensor type, with the axis cut into rows of `columns` if given."""
        shape = f"{self.size // columns}x{columns}" if columns else self.size
        registers, lanes, warps = (
            [list(divmod(basis, columns)) if columns else [basis] for basis in bases]
            for bases in (self.registers, self.lanes, self.warps)
        )
        layout = f"{shape}, register = {registers}, lane = {lanes}, warp = {warps}"
        return f"tensor<{shape}x{element}, #tilegpu.layout<{layout}>>"

    def rows(self, columns):
        """What is left when each row is reduced to one element."""
        registers, lanes, warps = (
            [basis // columns for basis in bases]
            for bases in (self.registers, self.lanes, self.warps)
        )
        return Layout(self.size // columns, list(filter(None, registers)), lanes, warps)


def run(body, element, source, result, values, target="sm_90a"):
    """Loads `%x` in the layout `source`, and stores the `%y` that `body` makes of it."""
    pointer = f"!tile.ptr<{element}>"
    num_warps = 1 << len(source.warps)

    def pointers(name, layout):
        indices, tile = layout.tensor("i32"), layout.tensor(pointer)
        return f"""
            %{name}_indices = tile.arange 0 : {indices}
            %{name}_base = tile.splat %{name} : {tile}
            %{name}_all = tile.addptr %{name}_base, %{name}_indices : {tile}, {indices}"""

    aligned = f"{pointer} {{tile.divisibility = 16 : i32}}"
    module = f"""
        module attributes {{tilegpu.target = "{target}"}} {{
          func.func @kernel(%in: {aligned}, %out: {aligned}) {{
            tilegpu.roles {{
              tilegpu.role "compute" warps {num_warps} scratch 0 {{
                {pointers("in", source)}
                %x = tile.load %in_all : {source.tensor(pointer)}
                {body}
                {pointers("out", result)}
                tile.store %out_all, %y : {result.tensor(pointer)}
              }}
            }}
            return
          }}
        }}"""
    lowered = run_tool("quartile-opt", "--convert-tilegpu-to-nvvm", text=module)
    ptx = run_tool("quartile-translate", "--to-ptx", text=lowered)
    out = np.full(result.size, 0x55, values.dtype)
    qt.sim.launch(ptx, 1, 32 * num_warps, [values, out], shared_bytes=SCRATCH_BYTES, strict=True)
    return out, ptx

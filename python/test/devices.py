"""The places where the tests run kernels."""

import os

import quartile as qt
from quartile import _arrays
from quartile._runtime import backend

TARGETS = tuple(os.environ.get("QUARTILE_TEST_TARGETS", "sm_100a sm_90a").split())
"""Those of the tests that suit any target. `make test-slow` runs the library's on all."""


class Device:
    """Moves NumPy arrays, and scaled tensors of them, to where kernels run and back."""

    def __init__(self, name):
        self.name = name
        self.target = backend.Gpu(0).target if name == "gpu" else name

    def put(self, value):
        if self.name != "gpu" or value is None or isinstance(value, float):
            return value
        if isinstance(value, qt.ScaledTensor):
            return qt.ScaledTensor(
                self.put(value.data),
                self.put(value.scales),
                value.format,
                scale_layout=value.scale_layout,
                global_scale=self.put(value.global_scale),
            )
        import torch

        bits = torch.from_numpy(value.view(f"u{value.itemsize}"))
        moved = torch.empty_strided(bits.shape, bits.stride(), dtype=bits.dtype, device="cuda")
        return moved.copy_(bits).view(getattr(torch, value.dtype.name))

    def get(self, array):
        return _arrays.to_host(array)

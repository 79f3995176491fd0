"""What a prediction assumes beyond the launch itself."""

from __future__ import annotations

import numbers
import re
from dataclasses import dataclass

from ..errors import ArgumentError, LaunchError
from ._gpus import GPUS, Gpu


@dataclass(frozen=True)
class Conditions:
    gpu: str | None = None
    clock_rate: float | None = None
    warm: bool = False

    def __post_init__(self) -> None:
        if self.gpu is not None and not (isinstance(self.gpu, str) and self.gpu in GPUS):
            raise ArgumentError(f"gpu must be one of {', '.join(GPUS)}, not {self.gpu!r}")
        rate = self.clock_rate
        if rate is not None and not (isinstance(rate, numbers.Real) and 1e8 <= float(rate) <= 1e10):
            raise ArgumentError(f"clock_rate is in hertz, from 1e8 to 1e10, not {rate!r}")

    def choose_gpu(self, target: str, has_mmas: bool = False) -> Gpu | None:
        """With the clock rate that was asked for. None if no table suits the target."""
        architecture = int(re.findall(r"\d+", target)[0])
        suited = {name: gpu for name, gpu in GPUS.items() if architecture in gpu.architectures}
        if self.gpu is not None and self.gpu not in suited:
            raise LaunchError(f"the clock cannot time PTX for {target} on the {self.gpu}")
        if not suited:
            return None
        gpu = suited[self.gpu or next(iter(suited))]
        usual = gpu.mma_hertz if has_mmas else gpu.hertz
        return gpu.at(float(self.clock_rate or usual))

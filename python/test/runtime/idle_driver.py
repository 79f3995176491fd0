"""Watching launches on the driver of idle_driver.c, which runs nothing."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from quartile._checking.memory import _GpuArray

SOURCE = Path(__file__).with_suffix(".c")
MAP_BYTES = 128
_STREAM_OFFSET = 32


def build(folder):
    """The environment in which a process finds this driver."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    subprocess.run(["cc", "-shared", "-fPIC", SOURCE, "-o", folder / "libcuda.so.1"], check=True)
    folders = f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    return {"LD_LIBRARY_PATH": folders, "QUARTILE_TARGET": ""}


def call(environment, function, *arguments):
    """The result of `function` in a new process, since a process loads only one driver."""
    module = function.__module__
    script = (
        f"import json, sys; sys.path[:0] = {[str(SOURCE.parent), str(SOURCE.parents[1])]!r}; "
        f"import {module}; print(json.dumps({module}.{function.__name__}(*{arguments!r})))"
    )
    command, environment = [sys.executable, "-c", script], os.environ | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


class Driver:
    """Notes the start of each image that is loaded, and what `read` makes of each launch."""

    def __init__(self, library="libcuda.so.1", read=lambda parameters: None, **settings):
        self.library = ctypes.CDLL(str(library))
        self.images, self.streams, self.launches = [], [], []
        for name, value in settings.items():
            ctypes.c_int.in_dll(self.library, name).value = value

        @ctypes.CFUNCTYPE(None, ctypes.c_char_p)
        def on_load(image):
            self.images.append(image.decode("latin-1"))

        @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p))
        def on_launch(config, parameters):
            self.streams.append(ctypes.c_uint64.from_address(config + _STREAM_OFFSET).value)
            self.launches.append(read(parameters))

        self._hooks = {"onLoad": on_load, "onLaunch": on_launch}
        for name, hook in self._hooks.items():
            ctypes.c_void_p.in_dll(self.library, name).value = ctypes.cast(
                hook, ctypes.c_void_p
            ).value


def cleared_bits(tensor_map):
    """The driver encodes every map as all ones."""
    bits = int.from_bytes(ctypes.string_at(tensor_map, MAP_BYTES), "little")
    return [bit for bit in range(8 * MAP_BYTES) if not bits >> bit & 1]


class GpuArray(_GpuArray):
    """An array that claims to be on the GPU, and notes the streams that it is asked for."""

    def __init__(self, address, host, stream=None):
        super().__init__(address, host)
        self.__cuda_array_interface__ = {"stream": stream}
        self.asked = []

    def __dlpack__(self, stream=None, **options):
        self.asked.append(stream)
        return super().__dlpack__(**options)

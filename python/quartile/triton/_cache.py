"""A folder of files for each key, in which libraries keep things of their own beside Triton's."""

from __future__ import annotations

import os
import tempfile

from ..errors import Error
from . import _knobs


class FileCacheManager:
    """Quartile's kernels are not kept here, so a derived class changes nothing about them."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key, self.cache_dir = key, os.path.join(_knobs.cache.dir, key)
        self.lock_path = self._make_path("lock")
        os.makedirs(self.cache_dir, exist_ok=True)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        with tempfile.NamedTemporaryFile(dir=self.cache_dir, delete=False) as file:
            file.write(data if isinstance(data, bytes) else str(data).encode())
        os.replace(file.name, self._make_path(filename))
        return self._make_path(filename)


class RemoteCacheManager:
    def __init__(self, *_: object, **__: object) -> None:
        raise Error("RemoteCacheManager is not supported")

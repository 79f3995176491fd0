"""The disk cache: a folder of small files, each named by a hash of its inputs.

The cache only ever saves time. An entry appears atomically and carries a
checksum over its key and contents; one that is damaged, misnamed or somebody
else's is a miss, and a write that fails is dropped. No lock is needed, since
all writers of a key write an equally good value.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import stat
import tempfile
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path

from ..errors import ArgumentError

Sections = Mapping[str, bytes]

_DEFAULT_LIMIT = 2**30
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.(entry|\w+\.partial)")

_room: dict[tuple[Path, int], int] = {}
"""For a folder and its limit, how much this process may write before it measures again."""
_claims: weakref.WeakValueDictionary[str, threading.Lock] = weakref.WeakValueDictionary()
_claiming = threading.Lock()


def make_key(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def claim(key: str) -> threading.Lock:
    """Held while an entry is looked up and made, so that threads do not all make the same one."""
    with _claiming:
        return _claims.setdefault(key, threading.Lock())


def folder() -> Path:
    if chosen := os.environ.get("QUARTILE_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "quartile")


def limit() -> int:
    """In bytes."""
    text = os.environ.get("QUARTILE_CACHE_BYTES") or str(_DEFAULT_LIMIT)
    if not text.isdecimal():
        raise ArgumentError(f"QUARTILE_CACHE_BYTES must be a number of bytes, not {text!r}")
    return int(text)


def load(key: str) -> Sections | None:
    path = _entry_path(folder(), key)
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not _is_trusted(status) or status.st_size > limit():
                return None
            checksum, body = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, body):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Eviction goes by the time of last use.

    header, _, rest = body.partition(b"\n")
    sections, start = {}, 0
    for name, size in json.loads(header).items():
        sections[name] = rest[start : start + size]
        start += size
    return sections


def store(key: str, sections: Sections) -> None:
    header = json.dumps({name: len(data) for name, data in sections.items()})
    body = b"".join([header.encode(), b"\n", *sections.values()])
    with contextlib.suppress(OSError):
        directory = folder()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(prefix=f"{key}.", suffix=".partial", dir=directory)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, body) + body)
            os.replace(partial, _entry_path(directory, key))
        except BaseException:
            os.unlink(partial)
            raise
        _account(directory, _CHECKSUM_BYTES + len(body))


def files() -> list[tuple[str, os.stat_result]]:
    """The entries, and what killed writers left, least recently used first."""
    found = []
    with contextlib.suppress(OSError), os.scandir(folder()) as listing:
        for file in listing:
            if _OWN_FILE.fullmatch(file.name):
                with contextlib.suppress(OSError):
                    found.append((file.path, file.stat(follow_symlinks=False)))
    return sorted(found, key=lambda item: item[1].st_mtime_ns)


def shrink(to_bytes: int) -> int:
    """Deletes the least recently used files, and returns the size of what is left."""
    found = files()
    size = sum(status.st_size for _, status in found)
    for path, status in found:
        if size <= to_bytes and to_bytes > 0:
            break
        with contextlib.suppress(OSError):
            with contextlib.suppress(FileNotFoundError):  # Another process was quicker.
                os.unlink(path)
            size -= status.st_size
    return size


def _entry_path(directory: Path, key: str) -> str:
    """Not a `Path`: that interns its name, which Python 3.12 then never frees."""
    return os.path.join(directory, f"{key}.entry")


def _account(directory: Path, written: int) -> None:
    """Keeps the folder within its limit without listing it at every write."""
    most = limit()
    room = _room.get((directory, most), 0) - written
    if room < 0:
        # Taking only a share of what is free leaves room for other processes.
        room = (most - shrink(most - most // 8)) // 16
    _room[directory, most] = room


def _is_trusted(status: os.stat_result) -> bool:
    """An entry holds code, so nobody else may have written it."""
    return (
        stat.S_ISREG(status.st_mode)
        and status.st_uid == os.geteuid()
        and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    )


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()

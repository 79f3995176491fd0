"""`run_in_process`, for tests whose kernels fail in ways that spoil CUDA for their process."""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

_STDERR = 2


class ProcessResult(NamedTuple):
    exc: BaseException | None
    driver_stderr_output: str


def _call(
    function: Callable[..., object],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    variables: Mapping[str, str],
    log: str,
) -> Exception | None:
    os.environ.update(variables)
    os.dup2(os.open(log, os.O_WRONLY), _STDERR)  # The driver writes past `sys.stderr`.
    try:
        function(*args, **kwargs)
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except Exception as error:
        return error
    return None


def run_in_process(
    client_fn: Callable[..., object],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
) -> ProcessResult:
    """Calls a function in a new process, and gives what it raised and wrote to standard error."""
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            call = pool.submit(_call, client_fn, args, kwargs or {}, env or {}, log.name)
        return ProcessResult(call.result(), log.read())

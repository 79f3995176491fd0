"""`qt.ops.gemm` for sm_80 to sm_89, beside Triton's code for the same target.

It has rows only on such a card, or where `QUARTILE_TARGET` names such a target.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

import torch
import triton

import quartile as qt
from peers import triton_portable
from problems import models, operands
from problems.candidates import DTYPES, Candidate, Role, Row, Setting, close_to, label

HALF_SHAPES = [(16, 8192, 8192), (256, 4096, 4096), *((n, n, n) for n in (1024, 2048, 4096))]
LAYERS = [models.LLAMA_QKV, models.LLAMA_DOWN, models.SQUARE_MX]
TOKENS = (1, 16, 64, 512, 4096)
WORKERS_PER_ROW = 6

Shape = tuple[int, int, int]


def candidates(setting: Setting, shape: Shape, format: str | None) -> list[Candidate]:
    """Without a `format`, the weights have 16 bits."""
    M, N, K = shape
    source = operands.activations(setting, M, K)
    if format:
        theirs, ours, values = models.weights(setting, models.Layer("", format, N, K))
    else:
        theirs = ours = values = operands.normal(setting, N, K)
    expected = functools.cache(lambda: models.product(source, values, None))

    found = []
    for name in DTYPES if format else ["float16"]:
        x = operands.convert(setting, source, DTYPES[name])
        out = operands.empty(setting, M, N, dtype=x.dtype)
        make = functools.partial(
            Candidate, check=close_to(out, expected), compiles_ahead=False, dtype=name
        )
        run = functools.partial(qt.ops.gemm, x, out=out)
        found.append(make("Quartile", Role.OURS, run, [ours]))
        if configs := triton_portable.configs(M, format, x.dtype, setting.target):
            separated = triton_portable.separate_parities(x)
            run = functools.partial(
                triton_portable.gemm, x, separated, out=out, target=setting.target
            )
            found.append(make("Triton", Role.PEER, run, [theirs], configs=configs))
    return found


def warm_up(setting: Setting, shape: Shape, format: str | None, share: int) -> None:
    """The cubin is for the card and not for the target, so compiling needs the GPU."""
    found = candidates(dataclasses.replace(setting, device="cuda"), shape, format)
    jobs = [(each, config) for each in found for config in each.configs]
    for candidate, config in jobs[share::WORKERS_PER_ROW]:
        with contextlib.suppress(triton.OutOfResources):
            candidate.run(*candidate.inputs, **config)
    torch.cuda.synchronize()


def row(setting: Setting, name: str, shape: Shape, format: str | None) -> Row:
    return Row(
        name,
        "portable fp4" if format else "portable float16",
        functools.partial(candidates, setting, shape, format),
        2 * shape[0] * shape[1] * shape[2],
        warm_ups=[
            functools.partial(warm_up, setting, shape, format, share)
            for share in range(WORKERS_PER_ROW)
        ],
    )


def rows(setting: Setting) -> Iterator[Row]:
    if not setting.target.startswith("sm_8"):
        return
    for shape in HALF_SHAPES:
        yield row(setting, f"float16 GEMM {label(*shape)} for {setting.target}", shape, None)
    for layer in LAYERS:
        for tokens in TOKENS:
            name = f"{layer.title(tokens)} for {setting.target}"
            yield row(setting, name, (tokens, layer.columns, layer.depth), layer.format)

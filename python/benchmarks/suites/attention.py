"""The library's attention beside cuDNN's, and its paged decoding beside Triton's and PyTorch's."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import quartile as qt
from peers import same_source, triton_decode
from problems import operands
from problems.candidates import (
    BFLOAT16_TOLERANCE,
    Candidate,
    Check,
    Role,
    Row,
    Setting,
    close_to,
    label,
    relative_error,
)

EXAMPLE = Path(__file__).parents[2] / "examples" / "attention.py"
ALL_TOKENS, WIDTH = 32768, 2048
"""The tokens of a batch and the elements of their heads, as FlashAttention measures them."""
CHECKED_ROWS = 512
HEADS, SOURCES, SIZE, PAGE = 32, 8, 128, 16
DECODED = [(1, 8192), (8, 4096), (8, 8192), (32, 8192), (128, 4096)]
BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "FlashAttention-2": SDPBackend.FLASH_ATTENTION}

bfloat16 = functools.partial(operands.normal, dtype=torch.bfloat16)
candidate = functools.partial(Candidate, dtype="bfloat16")


def by_pytorch(
    name: str,
    inputs: list[torch.Tensor],
    checked: Callable[[torch.Tensor], torch.Tensor],
    reference: Callable[[], torch.Tensor],
    **options: bool,
) -> Candidate:
    """It makes its own result, so nothing can be poisoned."""
    latest: list[torch.Tensor] = []

    def run(*arrays: torch.Tensor) -> None:
        with sdpa_kernel(BACKENDS[name]):
            latest[:] = [scaled_dot_product_attention(*arrays, **options)]

    def error() -> float:
        return relative_error(checked(latest[0]), reference())

    check = Check([], error, tolerance=BFLOAT16_TOLERANCE)
    return candidate(name, Role.PEER, run, inputs, check, compiles_ahead=False)


def forward(
    setting: Setting, size: int, tokens: int, causal: bool, is_example: bool
) -> list[Candidate]:
    shape = ALL_TOKENS // tokens, WIDTH // size, tokens, size
    inputs = [bfloat16(setting, *shape) for _ in range(3)]
    out = operands.empty(setting, *shape, dtype=torch.bfloat16)

    def checked(result: torch.Tensor) -> torch.Tensor:
        return result[-1, -1, -CHECKED_ROWS:]

    @functools.cache
    def reference() -> torch.Tensor:
        q, k, v = (each[-1, -1].double() for each in inputs)
        scores = q[-CHECKED_ROWS:] @ k.T * size**-0.5
        if causal:
            scores += torch.full_like(scores, -torch.inf).triu(tokens - CHECKED_ROWS + 1)
        return scores.softmax(1) @ v

    def example(*arrays: torch.Tensor) -> None:
        views = (qt.view(each.flatten(0, 1)) for each in (*arrays, out))
        kernel = same_source.load(EXAMPLE, "Quartile").attention
        kernel[tokens // 128, shape[0] * shape[1]](*views, size**-0.5, causal, size)

    library = functools.partial(qt.ops.attention, causal=causal, out=out)
    check = close_to(checked(out), reference)
    if is_example:
        ours = candidate("The example", Role.OURS, example, inputs, check)
        return [ours, candidate("The library", Role.PEER, library, inputs, check)]
    ours = candidate("Quartile", Role.OURS, library, inputs, check)
    return [ours, by_pytorch("cuDNN", inputs, checked, reference, is_causal=causal)]


def decode(setting: Setting, batch: int, tokens: int, is_nvfp4: bool) -> list[Candidate]:
    """A sequence's pages lie anywhere in the pool. PyTorch gets its keys in one piece."""
    count = batch * tokens // PAGE
    q, out = (bfloat16(setting, batch, HEADS, SIZE) for _ in range(2))
    table = torch.randperm(count, dtype=torch.int32, device=setting.device).view(batch, -1)
    lengths = torch.full((batch,), tokens, dtype=torch.int32, device=setting.device)
    plain = [bfloat16(setting, count, SOURCES, PAGE, SIZE) for _ in range(2)]

    def gather(pages: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return pages[rows].transpose(1, 2).flatten(2, 3)

    def reference_for(caches: list) -> Callable[[], torch.Tensor]:
        def reference() -> torch.Tensor:
            real = (each.dequantize() if caches is not plain else each for each in caches)
            k, v = (gather(each, table[-1:])[0].double() for each in real)
            scores = q[-1].double().view(SOURCES, -1, SIZE) @ k.mT * SIZE**-0.5
            return (scores.softmax(2) @ v).view(HEADS, SIZE)

        return functools.cache(reference)

    def ours(name: str, role: Role, caches: list) -> Candidate:
        run = functools.partial(qt.ops.paged_attention, out=out)
        check = close_to(out[-1], reference_for(caches))
        return candidate(name, role, run, [q, *caches, table, lengths], check)

    if is_nvfp4:
        scaled = [operands.nvfp4(setting, count, SOURCES, PAGE, SIZE) for _ in range(2)]
        return [ours("NVFP4 cache", Role.OURS, scaled), ours("bfloat16 cache", Role.PEER, plain)]
    first = ours("Quartile", Role.OURS, plain)
    run = functools.partial(triton_decode.decode, out=out)
    found = [
        first,
        candidate("Triton", Role.PEER, run, first.inputs, first.check, triton_decode.CONFIGS),
    ]
    if setting.has_data:
        whole = [q[:, :, None], *(gather(each, table) for each in plain)]
        settings = whole, lambda result: result[-1, :, 0], reference_for(plain)
        found += [by_pytorch(name, *settings, enable_gqa=True) for name in BACKENDS]
    return found


def rows(setting: Setting) -> Iterator[Row]:
    for size, tokens, causal in itertools.product((64, 128), (4096, 16384), (False, True)):
        shape = label(ALL_TOKENS // tokens, WIDTH // size, tokens, size)
        flops = (2 if causal else 4) * ALL_TOKENS * tokens * WIDTH
        make = functools.partial(forward, setting, size, tokens, causal)
        name = f"{shape}{', causal' * causal}"
        yield Row(f"Forward {name}", "forward", functools.partial(make, False), flops)
        yield Row(f"Example {name}", "example", functools.partial(make, True), flops)
    for batch, tokens in DECODED:
        make = functools.partial(decode, setting, batch, tokens)
        yield Row(f"Decode {label(batch, tokens)}", "decode", functools.partial(make, False))
        if batch >= 8:
            name = f"NVFP4 decode {label(batch, tokens)}"
            yield Row(name, "fp4 decode", functools.partial(make, True))

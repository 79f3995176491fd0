"""Attention, a recurrence and a GEMM without roles: one source, at each one's best settings."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import triton

from peers import same_source
from problems import operands
from problems.candidates import (
    Candidate,
    Check,
    Config,
    Row,
    Setting,
    close_to,
    in_both_types,
    label,
)

KERNELS = Path(__file__).parent / "kernels" / "loop_kernels.py"
HEADS, TOKENS, CHUNK = 128, 4096, 64
STATE_HEADS, STATE_SIZE = 64, 128
CHECKED_HEADS, BACKWARD_HEADS = 2, 64
GEMM_SIZE = 4096


def for_each_compiler(
    launch: Callable[..., None], inputs: list[torch.Tensor], check: Check, configs: list[Config]
) -> list[Candidate]:
    """Only Triton searches `num_stages`. Quartile chooses the depth of its rings itself."""
    staged = [{**config, "num_stages": stages} for config in configs for stages in (2, 3, 4)]
    searches = {"Quartile": configs, "Triton": staged}
    return [
        Candidate(name, role, functools.partial(launch, name), inputs, check, searches[name])
        for name, role in same_source.ROLES.items()
    ]


def attention(setting: Setting, size: int, causal: bool, dtype: torch.dtype) -> list[Candidate]:
    inputs = [operands.normal(setting, HEADS, TOKENS, size, dtype=dtype) for _ in range(3)]
    out = operands.empty(setting, HEADS, TOKENS, size, dtype=dtype)
    scale = size**-0.5 * math.log2(math.e)
    # Triton builds its descriptors in this memory.
    triton.set_allocator(lambda count, *_: operands.empty(setting, count, dtype=torch.int8))

    def reference() -> torch.Tensor:
        q, k, v = (each[-CHECKED_HEADS:].double() for each in inputs)
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def launch(compiler: str, *arrays: torch.Tensor, BM: int, **config: int) -> None:
        kernel = same_source.load(KERNELS, compiler).attention[TOKENS // BM, HEADS]
        kernel(*arrays, out, scale, HEADS, TOKENS, size, causal, BM, **config)

    check = close_to(out[-CHECKED_HEADS:], reference)
    tiles = [(64, 64, 4), (128, 64, 4), (128, 64, 8), (128, 128, 8)]
    # The causal mask needs whole tiles of keys in front of the diagonal.
    tiles += [] if causal else [(64, 128, 4)]
    configs = [{"BM": BM, "BN": BN, "num_warps": warps} for BM, BN, warps in tiles]
    return for_each_compiler(launch, inputs, check, configs)


def attention_backward(
    setting: Setting, size: int, causal: bool, dtype: torch.dtype
) -> list[Candidate]:
    """All heads hold the same values, so that one head's forward pass serves them all."""
    shape, scale = (BACKWARD_HEADS, TOKENS, size), size**-0.5
    inputs = [operands.empty(setting, *shape, dtype=dtype) for _ in range(4)]
    inputs += [operands.empty(setting, *shape[:2], dtype=torch.float32) for _ in range(2)]
    gradients, expected = operands.empty(setting, 3, *shape, dtype=dtype), None
    if setting.has_data:
        head = [operands.normal(setting, TOKENS, size, dtype=dtype) for _ in range(4)]
        head[1] *= scale
        q, scaled, v, d_out = (each.double() for each in head)
        q, k, v = (each.requires_grad_() for each in (q, scaled * math.log(2) / scale, v))
        scores = q @ k.T * scale
        scores = scores + torch.full_like(scores, -math.inf).triu(1) if causal else scores
        out = scores.softmax(1) @ v
        expected = torch.stack(torch.autograd.grad(out, (q, k, v), d_out))
        head += [scores.logsumexp(1) / math.log(2), (out * d_out).sum(1)]
        for array, values in zip(inputs, head, strict=True):
            array[:] = values.detach()

    def launch(compiler: str, *arrays: torch.Tensor, BLOCK: int, **config: int) -> None:
        kernel = same_source.load(KERNELS, compiler).attention_backward
        kernel[TOKENS // BLOCK, BACKWARD_HEADS](
            *arrays, gradients, scale, TOKENS, size, causal, BLOCK, **config
        )

    tiles = [(64, 64, 4), (128, 32, 4), (128, 32, 8), (128, 64, 8)]
    configs = [{"BLOCK": rows, "STEP": step, "num_warps": warps} for rows, step, warps in tiles]
    return for_each_compiler(launch, inputs, close_to(gradients[:, -1], lambda: expected), configs)


def delta_rule(setting: Setting, dtype: torch.dtype) -> list[Candidate]:
    shape = STATE_HEADS, TOKENS, STATE_SIZE
    k, w, u = (operands.normal(setting, *shape, dtype=dtype) for _ in range(3))
    gates = operands.normal(setting, STATE_HEADS, TOKENS // CHUNK, CHUNK, dtype=torch.float32)
    if setting.has_data:
        # Keys of about unit length and fading gates keep the state bounded.
        k /= STATE_SIZE**0.5
        w /= STATE_SIZE
        gates = (gates.abs() / -CHUNK).cumsum(2)
    new = operands.empty(setting, *shape, dtype=dtype)
    states = operands.empty(
        setting, STATE_HEADS, TOKENS // CHUNK, STATE_SIZE, STATE_SIZE, dtype=dtype
    )

    def reference() -> torch.Tensor:
        chunks = (each.double().split(CHUNK, 1) for each in (k, w, u, gates.flatten(1)[..., None]))
        history = [torch.zeros_like(states[:, 0], dtype=torch.float64)]
        for keys, weights, values, gate in zip(*chunks, strict=True):
            last, state = gate[:, -1:], history[-1]
            update = (values - weights @ state) * (last - gate).exp()
            history.append(state * last.exp() + keys.mT @ update)
        return torch.stack(history[:-1], 1)

    def launch(compiler: str, *arrays: torch.Tensor, BV: int, **config: int) -> None:
        kernel = same_source.load(KERNELS, compiler).delta_rule[STATE_SIZE // BV, STATE_HEADS]
        kernel(*arrays, new, states, TOKENS, STATE_SIZE, CHUNK, BV, **config)

    check, inputs = close_to(states, reference), [k, w, u, gates]
    configs = [{"BV": BV, "num_warps": warps} for BV in (32, 64) for warps in (4, 8)]
    return for_each_compiler(launch, inputs, check, configs)


def gemm_without_roles(setting: Setting, dtype: torch.dtype) -> list[Candidate]:
    size = GEMM_SIZE
    inputs = a, b = [operands.normal(setting, size, size, dtype=dtype) for _ in range(2)]
    out = operands.empty(setting, size, size, dtype=dtype)

    def launch(compiler: str, *arrays: torch.Tensor, BN: int, **config: int) -> None:
        kernel = same_source.load(KERNELS.with_name("host_kernels.py"), compiler).matmul
        config |= {"warp_specialize": False} if compiler == "Quartile" else {}
        kernel[size // 128, size // BN](*arrays, out, size, size, size, 128, BN, 64, **config)

    check = close_to(out, lambda: operands.product(setting, a, b.T))
    configs = [{"BN": BN, "num_warps": warps} for BN, warps in [(128, 4), (128, 8), (256, 8)]]
    return for_each_compiler(launch, inputs, check, configs)


def rows(setting: Setting) -> Iterator[Row]:
    def both(make: Callable[..., list[Candidate]], *sizes: int) -> Callable[[], list[Candidate]]:
        return functools.partial(in_both_types, functools.partial(make, setting, *sizes))

    for size, causal in itertools.product((64, 128), (False, True)):
        name = f"{'Causal attention' if causal else 'Attention'} {label(HEADS, TOKENS, size)}"
        flops = (2 if causal else 4) * HEADS * TOKENS**2 * size
        yield Row(name, "attention", both(attention, size, causal), flops)
        name = (
            f"{'Causal backward' if causal else 'Backward'} {label(BACKWARD_HEADS, TOKENS, size)}"
        )
        flops = (5 if causal else 10) * BACKWARD_HEADS * TOKENS**2 * size
        yield Row(name, "backward", both(attention_backward, size, causal), flops)
    name = f"Delta rule {label(STATE_HEADS, TOKENS, STATE_SIZE)}"
    yield Row(name, "recurrence", both(delta_rule))
    name = f"GEMM without roles {label(*[GEMM_SIZE] * 3)}"
    yield Row(name, "no roles", both(gemm_without_roles), 2 * GEMM_SIZE**3)

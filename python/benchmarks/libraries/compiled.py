"""Small models under `torch.compile`, whose kernels Inductor writes in Triton's language."""

import functools
from typing import Any

import torch

from .inputs import Drive, Inputs

_TRANSFORMER = {
    "vocab_size": 1000,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
_TOLERANCE = 5e-3


def _check(model: torch.nn.Module, loss: Any) -> None:
    """Eager PyTorch is the reference, for the loss and for all gradients."""
    torch.compiler.reset()
    results = []
    for function in (loss, torch.compile(loss)):
        value = function()
        gradients = torch.autograd.grad(value, list(model.parameters()), materialize_grads=True)
        results.append((value.detach(), torch.cat([each.flatten() for each in gradients])))
    for expected, found in zip(*results, strict=True):
        if not (error := (found - expected).norm() / expected.norm()) < _TOLERANCE:
            raise ArithmeticError(f"the compiled model differs by {error:.2g}")


def _language_model(kind: str, inputs: Inputs) -> None:
    import transformers  # It imports Triton, so only after `install()`.

    config = transformers.AutoConfig.for_model(kind, **_TRANSFORMER)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    model, tokens = model.to(inputs.device).eval(), inputs.integers(1000, 2, 50)
    _check(model, lambda: model(tokens, labels=tokens, use_cache=False).loss)


def _convolutions(inputs: Inputs) -> None:
    nn = torch.nn
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, bias=False), nn.BatchNorm2d(16), nn.SiLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 24, 3), nn.GroupNorm(4, 24), nn.GELU(), nn.Upsample(scale_factor=2)),
        *(nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(216, 10)),
    ).to(inputs.device)
    images, labels = torch.randn(4, 3, 30, 30, device=inputs.device), inputs.integers(10, 4)
    _check(model, lambda: nn.functional.cross_entropy(model(images), labels))


DRIVES: dict[str, Drive] = {
    **{kind: functools.partial(_language_model, kind) for kind in ("llama", "gpt2", "gemma2")},
    "convolutions": _convolutions,
}
TIMED = ()

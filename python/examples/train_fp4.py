"""Trains a small transformer on Python's own source, with its products in FP4.

Without a GPU it runs in the simulator, so try `--width 64 --layers 2 --tokens 16 --steps 3` there.
"""

import argparse
import contextlib
import sysconfig
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

import quartile as qt
from quartile.torch import TrainingLinear

HEAD, BYTES = 64, 256


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norms[0](x)).unflatten(2, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norms[1](x))))


class Model(nn.Module):
    def __init__(self, width: int, layers: int, tokens: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(BYTES, width)
        self.places = nn.Parameter(torch.randn(tokens, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, BYTES))

    def use_fp4(self, format: str, **recipe: Any) -> None:
        """The last block and the head stay in 16 bits, since they suffer most."""
        for block in self.blocks[:-1]:
            for name in ("qkv", "out", "up", "down"):
                setattr(
                    block, name, TrainingLinear.from_linear(getattr(block, name), format, **recipe)
                )

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each byte of `text` from those before it."""
        with torch.autocast(text.device.type, torch.bfloat16, cache_enabled=False):
            logits = self.head(self.blocks(self.embedding(text[:, :-1]) + self.places))
        return functional.cross_entropy(logits.flatten(0, 1).float(), text[:, 1:].flatten())


def read_text() -> torch.Tensor:
    folder = Path(sysconfig.get_path("stdlib"))
    files = [*sorted(folder.glob("*.py")), *sorted(folder.glob("[a-r]*/*.py"))]
    return torch.frombuffer(bytearray(b"".join(map(Path.read_bytes, files))), dtype=torch.uint8)


def sample(text: torch.Tensor, starts: torch.Tensor, tokens: int) -> torch.Tensor:
    return text[starts[:, None] + torch.arange(tokens + 1, device=text.device)].long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="nvfp4")
    for name, default in {
        "width": 384,
        "layers": 6,
        "tokens": 256,
        "batch": 16,
        "steps": 300,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model(options.width, options.layers, options.tokens).to(device)
    model.use_fp4(options.format)
    text, optimizer = read_text().to(device), torch.optim.AdamW(model.parameters(), 1e-3)
    with qt.simulate("sm_100a") if device == "cpu" else contextlib.nullcontext():
        for step in range(options.steps):
            starts = torch.randint(len(text) - options.tokens, (options.batch,), device=device)
            loss = model(sample(text, starts, options.tokens))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()

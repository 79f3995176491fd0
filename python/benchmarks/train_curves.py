"""Trains the transformer of `examples/train_fp4.py` in bfloat16 and in FP4, and draws the losses.

    python python/benchmarks/train_curves.py curves.json [--chart curves.svg]

It needs a GPU, unless the file has every run already. Runs of one seed share their first weights
and their batches. The final loss is on text that was held out.
"""

import argparse
import json
import math
import runpy
import statistics
from pathlib import Path
from typing import Any

import torch

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_fp4.py"))
WIDTH, LAYERS, TOKENS, BATCH, STEPS = 384, 6, 256, 16, 3000
RATE, WARM_STEPS, SEEDS, HELD_BATCHES, MEAN_STEPS = 2e-3, 100, (0, 1), 32, 50
BASELINE = "bfloat16"
RECIPES: dict[str, dict[str, Any]] = {
    BASELINE: {},
    "NVFP4": {"format": "nvfp4"},
    "NVFP4, nearest, no transform": {"format": "nvfp4", "rounding": "nearest", "hadamard": False},
    "MXFP4": {"format": "mxfp4"},
}


def split(text: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Every twentieth piece is held out."""
    pieces = text[: len(text) // 4096 * 4096].view(-1, 4096)
    is_held = torch.arange(len(pieces)) % 20 == 0
    return pieces[~is_held].flatten().cuda(), pieces[is_held].flatten().cuda()


def train(
    recipe: dict[str, Any], seed: int, text: torch.Tensor, held: torch.Tensor
) -> dict[str, Any]:
    torch.manual_seed(seed)
    model = EXAMPLE["Model"](WIDTH, LAYERS, TOKENS).cuda()
    starts = torch.randint(len(text) - TOKENS, (STEPS, BATCH)).cuda()
    if recipe:
        model.use_fp4(**recipe)
    rate, chosen = torch.zeros((), device="cuda"), starts[0].clone()
    optimizer = torch.optim.AdamW(
        model.parameters(), rate, (0.9, 0.95), fused=True, capturable=True
    )

    def take_step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = model(EXAMPLE["sample"](text, chosen, TOKENS))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        take_step()  # With a rate of zero, it only compiles.
    with torch.cuda.graph(graph, stream=stream):
        loss = take_step()
    losses = torch.empty(STEPS, device="cuda")
    for step in range(STEPS):
        decay = 0.55 + 0.45 * math.cos(math.pi * step / STEPS)
        rate.fill_(RATE * min((step + 1) / WARM_STEPS, decay))
        chosen.copy_(starts[step])
        graph.replay()
        losses[step] = loss

    places = torch.linspace(0, len(held) - TOKENS - 2, HELD_BATCHES * BATCH).long().cuda()
    with torch.no_grad():
        final = [
            model(EXAMPLE["sample"](held, each, TOKENS)).item() for each in places.split(BATCH)
        ]
    curve = [round(each, 4) for each in losses.view(-1, MEAN_STEPS).mean(1).tolist()]
    return {"card": torch.cuda.get_device_name(), "final": statistics.mean(final), "curve": curve}


def draw(runs: dict[str, list[dict[str, Any]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    whole, gaps = figure.subplots(1, 2)
    steps = range(MEAN_STEPS, STEPS + 1, MEAN_STEPS)
    for color, (name, seeds) in enumerate(runs.items()):
        for seed, (run, baseline) in enumerate(zip(seeds, runs[BASELINE], strict=True)):
            style = {"color": f"C{color}", "linewidth": 1, "linestyle": "--" if seed else "-"}
            whole.plot(steps, run["curve"], label=None if seed else name, **style)
            pairs = zip(run["curve"], baseline["curve"], strict=True)
            gaps.plot(steps, [100 * (ours / theirs - 1) for ours, theirs in pairs], **style)
    whole.set(xlabel="Step", ylabel="Training loss, nats a byte")
    gaps.set(xlabel="Step", ylabel="Over bfloat16, %")
    whole.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    runs = json.loads(options.file.read_bytes()) if options.file.exists() else {}
    for name, recipe in RECIPES.items():
        done = runs.setdefault(name, [])
        for seed in SEEDS[len(done) :]:
            done.append(train(recipe, seed, *split(EXAMPLE["read_text"]())))
            options.file.write_text(json.dumps(runs) + "\n")
        pairs = zip(done, runs[BASELINE], strict=True)
        cells = (
            f"{run['final']:.4f}, {run['final'] / base['final'] - 1:+.1%}" for run, base in pairs
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if options.chart:
        draw(runs, options.chart)


if __name__ == "__main__":
    main()

"""The speed of training: `python python/benchmarks/train_speed.py [lora] [quantize] [predict]`.

`lora` times steps of PEFT on four layers of Llama 8B, and `quantize` the two-way quantiser beside
a copy of as many bytes. Both need a GPU. `predict` has the simulator's clock time the launches of
one `TrainingLinear` for Blackwell.
"""

import argparse
import functools
import statistics
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

import quartile as qt
from harness import gpu
from quartile._formats import both_ways
from quartile.torch import TrainingLinear, quantize_model
from whole_models import MODELS

MATRIX, LAYER = (16384, 8192), (8192, 4096, 14336)
"""The layer has tokens, and features in and out."""
LORA_TURNS, CALLS_PER_GRAPH = 5, 8
RECIPES: dict[str, dict[str, Any]] = {
    "Plain": {},
    "Weights: square blocks": {"block": (16, 16)},
    "Inputs: the transform": {"hadamard": True},
    "Gradients: stochastic, and the transform": {"rounding": "stochastic", "hadamard": True},
}


def time_eagerly(call: Callable[[], object]) -> float:
    """Microseconds, as the median of five calls."""
    times = []
    for _ in range(6):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in "se")
        call()
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3)
    return statistics.median(times[1:])


def time_in_graph(call: Callable[[], object]) -> float:
    """Microseconds without the host's, as the median of five replays. Arrays far exceed L2."""

    def launch() -> None:
        for _ in range(CALLS_PER_GRAPH):
            call()

    call()
    return statistics.median(gpu.replay(gpu.capture(launch), 6)[1:]) / CALLS_PER_GRAPH


def _make_lora(format: str) -> tuple[Any, int]:
    """The model, and the bytes of its layers' frozen weights."""
    import peft
    import transformers

    sizes = MODELS["llama-8b"] | {"num_hidden_layers": 4, "vocab_size": 1024}
    with torch.device("cuda"):
        config = transformers.AutoConfig.for_model(**sizes)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    if format != "bfloat16":
        quantize_model(model, format)
    layers = model.model.layers
    held = sum(each.nbytes for each in (*layers.parameters(), *layers.buffers()))
    return peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear")), held


def lora() -> Iterator[list[str]]:
    def take_step(model: Any, optimizer: Any, tokens: torch.Tensor) -> None:
        optimizer.zero_grad()
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()

    lengths, sizes, steps = (2048, 4096), {}, {}
    for format in ("bfloat16", "nvfp4", "mxfp4"):
        model, sizes[format] = _make_lora(format)
        trained = [each for each in model.parameters() if each.requires_grad]
        optimizer = torch.optim.AdamW(trained, 1e-4, fused=True)
        for length in lengths:
            tokens = torch.randint(1024, (1, length), device="cuda")
            steps[format, length] = functools.partial(take_step, model, optimizer, tokens)

    # The host limits a short step and its speed drifts, so the formats take turns.
    turns = [{key: time_eagerly(step) for key, step in steps.items()} for _ in range(LORA_TURNS)]
    yield ["LoRA on", *(f"{n} tokens, ms" for n in lengths), "Weights, MB"]
    for format, held in sizes.items():
        times = (statistics.median(turn[format, n] for turn in turns) for n in lengths)
        yield [format, *(f"{each / 1e3:.1f}" for each in times), f"{held / 1e6:.0f}"]


def quantize() -> Iterator[list[str]]:
    x = torch.randn(MATRIX, dtype=torch.bfloat16, device="cuda")
    results = qt.quantize_both_ways(x, "nvfp4")
    source = x.flatten()[: (x.nbytes + sum(each.nbytes for each in results)) // 4]
    copy_once = functools.partial(torch.empty_like(source).copy_, source)
    # In a graph a copy may take a slower path.
    copy = min(time_in_graph(copy_once), time_eagerly(copy_once))
    yield [f"NVFP4; a copy takes {copy:.0f} us", "us", "Of the copy's speed", "Choosing scales too"]
    for name, recipe in RECIPES.items():
        run = functools.partial(qt.quantize_both_ways, x, "nvfp4", **recipe)
        given = [float(each.global_scale) for each in run()]
        alone = time_in_graph(functools.partial(run, global_scales=given))
        yield [name, f"{alone:.0f}", f"{copy / alone:.2f}", f"{time_in_graph(run):.0f}"]


def _predict(target: str, call: Callable[[], object]) -> list[float]:
    """On the host, quantisers would use NumPy in place of their kernels."""
    with (
        qt.simulate(target, waive=["poison"]),
        qt.sim.sample(2),
        qt.sim.profile(clock=True) as launches,
        mock.patch.object(both_ways, "is_on_host", lambda _: False),
    ):
        call()
    return [each.predicted_seconds * 1e6 for each in launches]


def predict() -> Iterator[list[str]]:
    tokens, inputs, outputs = LAYER
    x, d_out = (torch.randn(tokens, n, dtype=torch.bfloat16) for n in (inputs, outputs))
    linear = torch.nn.Linear(inputs, outputs, bias=False, dtype=torch.bfloat16)
    weight = linear.weight.detach()

    def step(format: str) -> None:
        TrainingLinear.from_linear(linear, format)(x.detach().requires_grad_()).backward(d_out)

    yield ["Predicted us", "bfloat16", "NVFP4", "MXFP4"]
    for target in ("sm_100a", "sm_120a"):
        pairs = (x, weight), (d_out, weight.T), (d_out.T, x.T)
        plain = sum(sum(_predict(target, functools.partial(qt.ops.gemm, *each))) for each in pairs)
        steps = (_predict(target, functools.partial(step, each)) for each in ("nvfp4", "mxfp4"))
        yield [target, f"{plain:.0f}", *(f"{sum(each):.0f}" for each in steps)]


def main() -> None:
    tables = {table.__name__: table for table in (lora, quantize, predict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    names = parser.parse_args().tables
    if names != ["predict"]:
        print(torch.cuda.get_device_name())
    for name in names:
        for row in tables[name]():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

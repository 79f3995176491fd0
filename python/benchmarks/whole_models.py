"""Times randomly initialised language models in FP4 beside the same in bfloat16.

    python python/benchmarks/whole_models.py llama-8b

Each form of each model has a process. They all compile at once, and are then timed in turn.
gpt-oss-20b fits an H100 only alone, and without `--attention`.
"""

import argparse
import collections
import contextlib
import inspect
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
import timeit
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers

import quartile as qt
import quartile.transformers
from quartile.torch import QuantizedLinear, quantize_model

MODELS = {
    "llama-8b": {
        "model_type": "llama",
        "vocab_size": 128256,
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "max_position_embeddings": 8192,
    },
    "gpt-oss-20b": {"model_type": "gpt_oss", "num_hidden_layers": 24, "num_local_experts": 32},
}
FORMATS = {"llama-8b": "nvfp4", "gpt-oss-20b": "mxfp4"}
FORMS = ("bfloat16", "FP4", "FP4, our attention")
PROMPT, STEPS, EAGER_STEPS, PREFILL, CACHE = 256, 64, 12, 4096, 512
PATIENCE = 120
"""Seconds to wait for a process that may have failed."""
MOST_STORED = 20e9
"""A checkpoint of more bytes is written with fewer layers."""

Figures = dict[str, Any]


class Turns:
    """The GPU has room for only one model that waits to be quantised, and times only one."""

    def __init__(self, context: Any, quantised: int) -> None:
        self.lock, self._left = context.Lock(), context.Value("i", quantised)

    @contextlib.contextmanager
    def to_quantise(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            finally:
                self._left.value -= 1

    def wait_for_quantising(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while self._left.value and time.monotonic() < deadline:
            time.sleep(0.05)


def name_cache(model: Any, cache: Any) -> dict[str, Any]:
    """Releases of transformers differ in the keyword."""
    is_new = "cache" in inspect.signature(model.forward).parameters
    return {"cache" if is_new else "past_key_values": cache}


def build(name: str, layers: int | None, device: Any = None) -> Any:
    settings = MODELS[name] | ({"num_hidden_layers": layers} if layers else {})
    config = transformers.AutoConfig.for_model(**settings, eos_token_id=None)
    torch.manual_seed(0)
    with torch.device(device or quartile.torch.default_device()):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def draw(model: Any, tokens: int) -> torch.Tensor:
    return torch.randint(model.config.vocab_size, (1, tokens), device=model.device)


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """The median, by the host's clock, until the GPU is done too."""

    def run() -> None:
        call()
        torch.cuda.synchronize()

    torch.cuda.synchronize()
    return statistics.median(timeit.repeat(run, repeat=repeats, number=1))


def make_decoder(model: Any) -> Callable[[], float]:
    """Compiles a step, and gives a function that times it."""
    # Each length of a sliding cache would be a graph of its own.
    layers = [transformers.StaticLayer(CACHE) for _ in range(model.config.num_hidden_layers)]
    cache, prompt = transformers.Cache(layers=layers), draw(model, PROMPT)
    cached = name_cache(model, cache)
    token, position = prompt[:, :1].clone(), torch.zeros_like(prompt[:, :1])

    def step(token: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        return model(token, position_ids=position, **cached).logits[:, -1]

    compiled = torch.compile(step, mode="reduce-overhead", fullgraph=True)

    def start() -> None:
        cache.reset()
        token.copy_(model(prompt, **cached, logits_to_keep=1).logits.argmax(-1))
        position.fill_(PROMPT)

    def decode(steps: int = STEPS) -> None:
        for _ in range(steps):
            token.copy_(compiled(token, position).argmax(-1, keepdim=True))
            position.add_(1)

    def measure() -> float:
        start()
        return seconds(decode) / STEPS

    start()
    decode(4)
    return measure


def time_eager_decoding(model: Any) -> float:
    prompt = draw(model, PROMPT)
    short, long = (
        seconds(lambda count=count: model.generate(prompt, max_new_tokens=count, do_sample=False))
        for count in (2, 2 + EAGER_STEPS)
    )
    return (long - short) / EAGER_STEPS


def measure_speed(name: str, layers: int | None, form: str, turn: Turns) -> Iterator[Figures]:
    if form == "bfloat16":
        turn.wait_for_quantising()
        model = build(name, layers)
    else:
        quantize_model(build(name, 1), FORMATS[name])  # So that no turn is spent on compiling.
        with turn.to_quantise():
            model = quantize_model(build(name, layers), FORMATS[name])
            torch.cuda.empty_cache()
    if "attention" in form:
        model.set_attn_implementation("quartile")
    time_decoding, long = make_decoder(model), draw(model, PREFILL)
    model.generate(draw(model, PROMPT), max_new_tokens=2, do_sample=False)
    with turn.lock:  # Long prompts take much memory.
        model(long, logits_to_keep=1)
        torch.cuda.empty_cache()
    yield {}
    yield {"Compiled decoding, ms a token": 1e3 * time_decoding()}
    yield {"Eager decoding, ms a token": 1e3 * time_eager_decoding(model)}
    yield {f"Prefill of {PREFILL} tokens, ms": 1e3 * seconds(lambda: model(long, logits_to_keep=1))}


def check_layers(model: Any) -> float:
    """The worst relative error of a block's linear layers, as the model calls them."""
    errors = []

    def check(layer: QuantizedLinear, inputs: Any, y: torch.Tensor) -> None:
        bias = None if layer.bias is None else layer.bias.float()
        expected = torch.nn.functional.linear(inputs[0].float(), layer.weight.dequantize(), bias)
        errors.append(((y - expected).norm() / expected.norm()).item())

    with contextlib.ExitStack() as hooks:
        for layer in model.model.layers[0].modules():
            if isinstance(layer, QuantizedLinear):
                hooks.enter_context(layer.register_forward_hook(check))
        for tokens in (1, 7, PROMPT - 1, PROMPT + 1):
            model(draw(model, tokens), logits_to_keep=1)
    return torch.tensor(errors).max().item()


def time_on_host(layer: Any, x: torch.Tensor) -> float:
    """Of a layer that is so small that the GPU keeps up."""
    layer(x)
    times = timeit.repeat(lambda: layer(x), torch.cuda.synchronize, repeat=21, number=200)
    return statistics.median(times) / 200


def measure_loading(name: str, layers: int | None, form: str, turn: Turns) -> Iterator[Figures]:
    whole = build(name, layers, "meta")
    depth = whole.config.num_hidden_layers
    depth = depth if whole.get_memory_footprint() < MOST_STORED else max(depth // 6, 1)
    with tempfile.TemporaryDirectory() as folder:
        build(name, depth).save_pretrained(folder, max_shard_size="2GB")
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        model = quartile.transformers.from_pretrained(folder, FORMATS[name], warm_up=False)
        figures = {"Layers loaded": depth, "Loading, s": time.perf_counter() - start}
    with mock.patch.object(
        qt.JITFunction, "_compile", autospec=True, side_effect=qt.JITFunction._compile
    ) as compile:
        start = time.perf_counter()
        quartile.transformers.warm_up(model)
        figures["Warm-up with a cold cache, s"] = time.perf_counter() - start
        peak = torch.cuda.max_memory_allocated()
        figures["Peak memory over the model's"] = peak / model.get_memory_footprint()
        compile.reset_mock()
        for tokens in (*range(1, 20), *range(20, PREFILL // 4, 37), PREFILL // 2 + 1):
            model(draw(model, tokens), logits_to_keep=1)
        figures["Compilations after that"] = compile.call_count
    figures["Worst error of a layer"] = check_layers(model)
    linear = torch.nn.Linear(1024, 1024, bias=False, device=model.device, dtype=torch.bfloat16)
    narrow = QuantizedLinear(qt.pack(qt.quantize(linear.weight, FORMATS[name])))
    x = torch.randn(1, 1, 1024, device=model.device, dtype=torch.bfloat16)
    narrow(x)
    del model
    torch.cuda.empty_cache()
    yield figures
    for title, layer in [("nn.Linear", linear), ("QuantizedLinear", narrow)]:
        yield {f"Host time of {title}, us": 1e6 * time_on_host(layer, x)}


def work(name: str, layers: int | None, form: str, turn: Turns, ready: Any, results: Any) -> None:
    transformers.utils.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["QUARTILE_CACHE_DIR"] = cache
        steps = (measure_speed if form in FORMS else measure_loading)(name, layers, form, turn)
        try:
            results.put((name, form, figures := next(steps)))
            print(name, form, "is ready", figures, file=sys.stderr, flush=True)
        except Exception:
            traceback.print_exc()
        with contextlib.suppress(threading.BrokenBarrierError):
            ready.wait()
        with turn.lock:
            for figures in steps:
                results.put((name, form, figures))
                print(name, form, figures, file=sys.stderr, flush=True)
            torch.cuda.empty_cache()


def report(found: dict[tuple[str, str], Figures], names: list[str], forms: list[str]) -> None:
    versions = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}")
    for name in names:
        print(
            f"\n| {name}, {FORMATS[name]} | {' | '.join(forms)} |\n|{' --- |' * (1 + len(forms))}"
        )
        for title, base in found[name, "bfloat16"].items():
            times = [found[name, form].get(title, float("nan")) for form in forms]
            print(
                f"| {title} | {' | '.join(f'{each:.2f} ({base / each:.2f}x)' for each in times)} |"
            )
        print()
        for title, value in found[name, "loading"].items():
            print(f"- {title}: {value:.4g}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--layers", type=int, help="fewer than the model has, for a quick look")
    parser.add_argument("--attention", action="store_true", help="also time Quartile's attention")
    parser.add_argument("--json", type=Path, help="keep the results here")
    options = parser.parse_args()

    # CUDA has not started yet, so the processes can be forks.
    context = multiprocessing.get_context("fork")
    forms = [form for form in FORMS if options.attention or "attention" not in form]
    jobs = [(name, options.layers, form) for name in options.models for form in (*forms, "loading")]
    turn = Turns(context, len(options.models) * sum(form != "bfloat16" for form in forms))
    shared = _, ready, results = turn, context.Barrier(len(jobs)), context.SimpleQueue()
    workers = [context.Process(target=work, args=(*job, *shared)) for job in jobs]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        if any(worker.exitcode for worker in workers):
            ready.abort()
        time.sleep(0.1)

    found: dict[tuple[str, str], Figures] = collections.defaultdict(dict)
    while not results.empty():
        name, form, figures = results.get()
        found[name, form] |= figures
    report(found, options.models, forms)
    if options.json:
        options.json.write_text(json.dumps({", ".join(key): each for key, each in found.items()}))
    return int(not all(found[name, form] for name, _, form in jobs))


if __name__ == "__main__":
    sys.exit(main())

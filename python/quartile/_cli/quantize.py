"""`quartile quantize`: from a 16-bit model to a checkpoint."""

from __future__ import annotations

import argparse
import contextlib
import statistics
from pathlib import Path
from typing import Any

from .._formats.formats import FORMATS
from .._runtime import backend
from ..errors import ArgumentError, Error

SUMMARY = "quantise a language model, and report each layer's error"
EPILOG = """\
examples:
  quartile quantize HuggingFaceTB/SmolLM2-135M-Instruct smol-nvfp4
  quartile quantize llama llama-w4a4 --activation-format nvfp4 --calibration sample.txt"""

_BATCH_TOKENS = 512


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a folder, or a model's name on the hub")
    parser.add_argument("destination", type=Path, help="the folder to write")
    parser.add_argument("--format", choices=FORMATS, default="nvfp4", help="default: nvfp4")
    parser.add_argument("--activation-format", choices=FORMATS, help="default: 16 bits")
    parser.add_argument(
        "--calibration", type=Path, metavar="FILE", help="text to choose NVFP4 activation scales by"
    )
    parser.add_argument(
        "--skip", nargs="*", metavar="NAME", help="modules to leave alone (default: lm_head)"
    )


def _load_tokenizer(source: str) -> Any:
    from transformers import AutoTokenizer

    if Path(source).is_dir() and not any(Path(source).glob("*token*")):
        return None
    return AutoTokenizer.from_pretrained(source)


def _read_batches(file: Path, tokenizer: Any) -> Any:
    if tokenizer is None:
        raise ArgumentError("--calibration needs a tokenizer, and the model has none")
    text = file.read_text(encoding="utf-8", errors="replace")
    tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids
    if not text.strip():
        raise ArgumentError(f"{file} holds no text")
    return tokens.split(_BATCH_TOKENS, dim=1)


def run(options: argparse.Namespace) -> int:
    source, destination = options.source, options.destination
    if destination.resolve() == Path(source).resolve():
        raise ArgumentError("the destination is the source, whose 16-bit weights would be lost")
    if destination.exists() and not destination.is_dir():
        raise ArgumentError(f"{destination} is a file, but a model is saved in a folder")
    if Path(source).exists() and not Path(source, "config.json").is_file():
        raise ArgumentError(f"{source} must be a folder with a config.json")
    try:
        from ..transformers import from_pretrained
    except ImportError as error:
        raise Error(f"quantize needs the extra 'quartile[transformers]': {error}") from None

    try:
        tokenizer = _load_tokenizer(source)
        batches = options.calibration and _read_batches(options.calibration, tokenizer)
        # No kernel runs on the host, so the target does not matter.
        with contextlib.nullcontext() if backend.has_gpu() else backend.simulate():
            model = from_pretrained(
                source,
                options.format,
                activation_format=options.activation_format,
                skip=options.skip,
                calibration=batches,
                warm_up=False,
                measure_errors=True,
            )
    except ValueError as error:  # transformers has no exceptions of its own.
        raise Error(str(error)) from None
    if not (errors := model.quantization_errors):
        raise ArgumentError(f"{source} is quantised already, or has no layer to quantise")
    model.save_pretrained(destination)
    if tokenizer is not None:
        tokenizer.save_pretrained(destination)

    width = max(map(len, errors))
    print(f"{'layer':{width}}  relative error")
    for name, value in errors.items():
        print(f"{name:{width}}  {value:.4f}")
    mean, worst = statistics.fmean(errors.values()), max(errors, key=errors.get)
    print(f"{len(errors)} layers in {options.format}: mean {mean:.4f}, worst {worst}")
    print(f"wrote {destination}")
    return 0

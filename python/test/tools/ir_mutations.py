"""Edits IR at random, as a slip of the hand would, and looks for crashes of `quartile-opt`.

`python ir_mutations.py FIRST LAST FOLDER` tries those seeds, and saves what it finds.
"""

import os
import random
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import quartile as qt
import quartile.language as tl
from quartile._frontend import TARGETS
from quartile._native import compiler

LIT_TESTS = Path(__file__).parents[3] / "test"
OPT = Path(compiler.__file__).with_name("quartile-opt")
SEPARATOR = "\n// -----\n"

NUMBERS = [-1, 0, 1, 2, 3, 4, 8, 16, 32, 33, 64, 128, 256, 512, 1024, 2**20, 2**31 - 1, 2**40]
TYPES = ["i1", "i4", "i8", "i32", "i64", "ui32", "index", "f16", "bf16", "f32", "f64"]
TYPES += ["f8E4M3FN", "f8E8M0FNU", "f4E2M1FN", "!tile.ptr<f32>"]

# What may stand for what: another match in the same text, or one of the listed words.
TOKENS = [
    (r"%[\w#]+", []),
    (r"[#!]\w+(?![\w.])", []),
    (r"\b[a-z]+\.[a-z_.]+\b", []),
    (r"(?<![a-wyzA-Z%#_\d])\d+", NUMBERS),
    (r"(?<![a-wyz%_])(?:i\d+|b?f\d\w*)\b", TYPES),
    (r"tensor<(?:[^<>]|<[^<>]*>)*>", ["tensor<f32>", "tensor<?xf32>", "vector<4xf32>", "i32"]),
    (r'(?<=by )\w+|"\w*"|true|false', []),
    (r" \{[^{}\n]*\}| [a-z]+ \d+|, %\w+", [""]),
]


class Case(NamedTuple):
    flags: tuple[str, ...]
    text: str


def read_lit_tests():
    """Each part of each test, with the passes that the test runs."""
    layouts = (LIT_TESTS / "Inputs" / "layouts.mlir").read_text()
    for path in sorted(LIT_TESTS.rglob("*.mlir")):
        text = path.read_text()
        if command := re.search(r"RUN:.*quartile-opt.*", text):
            flags = re.findall(r"--(?:tile|convert-|canonicalize|cse)\S*", command[0])
            prelude = layouts if "%with-layouts" in command[0] else ""
            for part in text.split(SEPARATOR):
                yield Case(tuple(flags), re.sub(r"(?m)^ *(//.*)?\n", "", prelude + part))


def split_functions(case):
    """The pipeline takes one kernel at a time, and small cases are quick."""
    functions = re.findall(r"(?ms)^func\.func .*?^}\n", case.text)
    aliases = "".join(re.findall(r"(?m)^[#!].*\n", case.text))
    return [Case(case.flags, aliases + each) for each in functions] or [case]


@qt.jit
def gemm(a, b, c, BM: tl.constexpr = 128, CENTRE: tl.constexpr = False):
    m = tl.program_id(0) * BM
    acc = tl.zeros((BM, 32), tl.float32)
    for k in range(0, a.shape[1], 64):
        acc = tl.dot(a.load((m, k), (BM, 64)), b.load((0, k), (32, 64)).T, acc)
    c.store((m, 0), acc - tl.max(acc, 1)[:, None] if CENTRE else acc)


def compile_kernels():
    """Whole kernels, before and after they are scheduled."""
    matrix = np.zeros((256, 256), np.float16)
    plain, scaled = qt.view(matrix), qt.quantize(matrix, "nvfp4")
    variants = [
        (plain, {"CENTRE": True}),
        (scaled, {"persistent": True}),
        (scaled, {"split_k": 2}),
        (plain, {"num_ctas": 2, "BM": 256}),
    ]
    for target in TARGETS:
        for factor, options in variants:
            with qt.simulate(target):
                stages = gemm.warmup(factor, factor, qt.view(matrix), **options).asm
            flags = {"tile": f"--tile-to-nvvm=target={target}", "tilegpu": "--tilegpu-to-nvvm"}
            for stage, flag in flags.items():
                without_locations = subprocess.check_output([OPT], input=stages[stage], text=True)
                yield Case((flag,), without_locations)


def make_corpus():
    """Groups of cases, each of which gets an equal share of the seeds."""
    passes = [each for case in read_lit_tests() for each in split_functions(case) if each.text]
    pipelines = [
        Case((f"--tile-to-nvvm=target={target}",), case.text)
        for case in passes
        if "tilegpu." not in case.text
        for target in TARGETS
    ]
    kernels = list(compile_kernels())
    listing = subprocess.check_output([OPT, "--list-passes"], text=True)
    out_of_order = [
        Case((f"--tilegpu-set-target=target={target}", flag), case.text)
        for flag in re.findall(r"(?m)^  (--(?:tile|convert-)(?!gpu-set-target)\S+)", listing)
        for case in passes + kernels
        for target in TARGETS
    ]
    return [passes, pipelines, kernels, out_of_order]


def edit_lines(rng, text):
    lines = text.splitlines(keepends=True) or [""]
    body = [index for index, line in enumerate(lines) if line.startswith(" ")] or [0]
    source, destination = rng.choice(body), rng.choice(body)
    line = lines[source]
    action = rng.choice(["delete", "move", "copy"])
    if action == "copy":
        line = re.sub(r"%(\w+)(?=[^=]* = [a-z]+\.)", r"%copied_\1", line)
    else:
        del lines[source]
    if action != "delete":
        lines.insert(destination, line)
    return "".join(lines)


def edit_tokens(rng, text):
    pattern, words = rng.choice(TOKENS)
    body = list(re.finditer(pattern, text))
    if not body:
        return edit_lines(rng, text)
    old, new = rng.choice(body), str(rng.choice(words or [each[0] for each in body]))
    if rng.random() < 0.5:
        return text[: old.start()] + new + text[old.end() :]
    # An edit of every occurrence tends to get past the verifiers.
    return re.sub(pattern, lambda each: new if each[0] == old[0] else each[0], text)


def mutate(rng, text):
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        text = rng.choice([edit_lines, edit_tokens, edit_tokens, edit_tokens])(rng, text)
    return text


def drop_unused_aliases(text):
    """So that edits fall on what the passes look at."""
    for line in reversed(re.findall(r"(?m)^[#!].*\n", text)):
        if len(re.findall(rf"{re.escape(line.split()[0])}\b", text)) == 1:
            text = text.replace(line, "")
    return text


def find_failure(flags, text):
    """How the tool crashed or hung on `text`, if it did."""
    command = [OPT, *flags, "--split-input-file", "--mlir-disable-threading", "-o", "/dev/null"]
    environment = {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"}
    try:
        done = subprocess.run(
            command, input=text, env=environment, capture_output=True, errors="replace", timeout=120
        )
    except subprocess.TimeoutExpired:
        return "hangs"
    if done.returncode == 0 or (done.returncode == 1 and "error: " in done.stderr):
        return None
    return f"exit status {done.returncode}\n{done.stderr[-2000:]}"


def find_crashes(corpus, seed, count=40):
    """Yields the mutants of one case that crash the tool, each with a report."""
    rng = random.Random(seed)
    flags, text = rng.choice(corpus[seed % len(corpus)])
    text = drop_unused_aliases(text)
    mutants = [mutate(rng, text) for _ in range(count)]
    if find_failure(flags, SEPARATOR.join(mutants)):
        for mutant in mutants:
            if report := find_failure(flags, mutant):
                yield Case(flags, mutant), report


if __name__ == "__main__":
    first, last, folder = sys.argv[1:]
    corpus = make_corpus()
    for seed in range(int(first), int(last) + 1):
        if crash := next(find_crashes(corpus, seed), None):
            (flags, text), report = crash
            path = Path(folder, f"{seed}.mlir")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"// RUN: quartile-opt %s {' '.join(flags)}\n{text}")
            print(path, report.splitlines()[0], flush=True)

"""`quartile-opt`, `quartile-translate` and `quartile-lsp-server`, as a user runs them."""

import json
import re
import subprocess

import pytest
from ir_mutations import OPT, find_crashes, make_corpus

from quartile._cli import main

KERNEL = """\
// Größe (
func.func @put(%p: !tile.ptr<i32>, %x: i32) {
\ttile.store %p, %x : !tile.ptr<i32>
\treturn
}
"""
PIPELINE = "--tile-to-nvvm=target=sm_90a"

SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
}


def run(tool, *arguments, input=b""):
    return subprocess.run([OPT.with_name(tool), *arguments], input=input, capture_output=True)


def output_of(tool, *arguments, input):
    done = run(tool, *arguments, input=input)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("form", SAVED_AS)
def test_ir_as_people_save_it(form, tmp_path):
    save = SAVED_AS[form]
    lowered = output_of("quartile-opt", PIPELINE, input=KERNEL.encode())
    assert output_of("quartile-opt", PIPELINE, input=save(KERNEL)) == lowered
    ptx = output_of("quartile-translate", "--to-ptx", input=lowered)
    assert output_of("quartile-translate", "--to-ptx", input=save(lowered.decode())) == ptx

    path = tmp_path / "it's a kernel.MLIR"
    path.write_bytes(save(KERNEL))
    assert main(["compile", str(path), "--no-cubin", "-o", str(tmp_path)]) == 0
    assert "st.global" in (tmp_path / "put.ptx").read_text()


def test_an_error_in_ir_names_its_file(tmp_path, capsys):
    (tmp_path / "bad.mlir").write_text(KERNEL.replace("%x :", "%y :"), encoding="utf-8")
    assert main(["compile", str(tmp_path / "bad.mlir")]) == 1
    assert "bad.mlir:3:" in capsys.readouterr().err


def test_a_printed_pipeline_can_be_replayed():
    done = run("quartile-opt", PIPELINE, "--dump-pass-pipeline", input=KERNEL.encode())
    passes = re.sub(r"\s*\n\s*", "", done.stderr.decode().partition("\n")[2])
    flags = f"--pass-pipeline={passes}", "--mlir-print-debuginfo"
    assert output_of("quartile-opt", *flags, input=KERNEL.encode()) == done.stdout


@pytest.mark.parametrize(
    ("make_text", "message"),
    [
        (lambda: "module {" * 100_000, "line 1: brackets nest more than 256 deep"),
        (lambda: " " * (64 * 2**20 + 1), "larger than 64 MiB"),
        (lambda: "\0", "is not text"),
        (lambda: "module attributes {a.b = array<index: 1>} {}", "cannot hold 'index'"),
    ],
    ids=["deep", "large", "binary", "array of index"],
)
def test_what_the_parser_cannot_take(make_text, message):
    for command in (["quartile-opt"], ["quartile-translate", "--to-ptx"]):
        done = run(*command, input=make_text().encode())
        assert done.returncode == 1
        assert message in done.stderr.decode()


def test_the_number_of_operations_is_limited():
    text = "func.func @k() {\n" + "tile.barrier\n" * 100_000 + "return }"
    done = run("quartile-opt", PIPELINE, input=text.encode())
    assert done.returncode == 1
    assert b"beyond 100000 operations" in done.stderr


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(30, 3000), marks=pytest.mark.slow)]
)
def test_mutated_ir_never_crashes(seeds):
    corpus = make_corpus()
    assert all(corpus)
    assert not [crash for seed in seeds for crash in find_crashes(corpus, seed)]


def test_the_language_server_knows_the_dialects():
    text = "func.func @k() {\n  %m = tile.program_id 3\n  return\n}"
    document = {"uri": "file:///k.mlir", "languageId": "mlir", "version": 1, "text": text}
    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 2, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    session = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    output = output_of("quartile-lsp-server", input=session.encode())
    replies = [json.loads(body) for body in re.split(rb"Content-Length: \d+\r\n\r\n", output)[1:]]
    (problem,) = next(reply["params"]["diagnostics"] for reply in replies if "params" in reply)
    assert problem["message"] == "the grid has axes 0, 1 and 2, not 3"
    assert problem["range"]["start"]["line"] == 1

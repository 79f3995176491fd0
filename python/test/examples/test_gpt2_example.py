"""The GPT-2 example: on a tiny random model, and on the published one."""

import re

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

pytestmark = pytest.mark.filterwarnings("ignore:no GPU found")


def run_example(monkeypatch, capsys, *arguments):
    """What it prints, and its errors against the dequantised and the original weights."""
    import gpt2

    monkeypatch.setattr("sys.argv", ["gpt2.py", *arguments])
    assert gpt2.main() == 0
    text = capsys.readouterr().out
    return text, *map(float, re.findall(r"weights: (\S+)", text))


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "mxfp8"])
def test_a_tiny_model(monkeypatch, capsys, tmp_path, format):
    torch.manual_seed(0)
    words = {word: index for index, word in enumerate("abcdefgh")}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    sizes = {"vocab_size": len(words), "n_embd": 64, "n_layer": 1, "n_head": 2}
    # Weights this large make the layers, and not the embeddings, decide the logits.
    config = transformers.GPT2Config(**sizes, initializer_range=0.1, bos_token_id=0, eos_token_id=0)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)

    arguments = ["--model", str(tmp_path), "--format", format, "--prompt", "b c d e f"]
    text, of_kernels, of_format = run_example(monkeypatch, capsys, *arguments)
    assert f"4 layers in {format}" in text
    assert 0 < 5 * of_kernels < of_format


@pytest.mark.slow
def test_the_published_model(monkeypatch, capsys):
    try:
        transformers.AutoConfig.from_pretrained("openai-community/gpt2")
    except OSError:
        pytest.skip("cannot download openai-community/gpt2")
    text, of_kernels, of_format = run_example(monkeypatch, capsys)
    assert "48 layers in nvfp4" in text and "next token, quantised: ' six'" in text
    assert 0 < 5 * of_kernels < of_format

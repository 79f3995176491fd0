"""The two examples of training, on tiny models."""

import re

import pytest

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:no GPU found")


def run(example, monkeypatch, capsys, arguments):
    torch.manual_seed(0)
    monkeypatch.setattr("sys.argv", ["example", *arguments])
    example.main()
    return [float(each) for each in re.findall(r"loss (\S+)", capsys.readouterr().out)]


def test_training_in_fp4(monkeypatch, capsys):
    import train_fp4

    sizes = "--width 64 --layers 2 --tokens 16 --batch 4 --steps 4"
    losses = run(train_fp4, monkeypatch, capsys, sizes.split())
    assert len(losses) == 4 and losses[-1] < losses[0]


def test_lora(monkeypatch, capsys, tmp_path):
    pytest.importorskip("peft")
    import lora
    import tokenizers
    import transformers

    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, unk_token="a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=8, num_hidden_layers=1, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    arguments = [
        str(tmp_path / "adapter"),
        "--model",
        str(tmp_path),
        "--text",
        "a b b",
        "--steps",
        "3",
    ]
    losses = run(lora, monkeypatch, capsys, arguments)
    assert losses[-1] < losses[0] and (tmp_path / "adapter" / "adapter_config.json").exists()

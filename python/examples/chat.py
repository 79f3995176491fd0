"""Chats with a language model in FP4. An empty line ends the chat.

Needs the extra `quartile[transformers]`. Without a GPU the model runs in the simulator, where a
token takes some seconds.
"""

import argparse

from transformers import AutoTokenizer, TextStreamer

from quartile.transformers import from_pretrained


def read_questions():
    try:
        while question := input("> "):
            yield question
    except EOFError:
        return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", help="instead of those that you type")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--format", default="nvfp4", help="'none' if the model is quantised already"
    )
    parser.add_argument("--tokens", type=int, default=64, help="the most in an answer")
    options = parser.parse_args()

    model = from_pretrained(options.model, None if options.format == "none" else options.format)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    messages = []
    for question in options.questions or read_questions():
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        ).to(model.device)
        tokens = model.generate(**prompt, max_new_tokens=options.tokens, streamer=streamer)
        answer = tokenizer.decode(tokens[0, prompt.input_ids.shape[1] :], skip_special_tokens=True)
        messages.append({"role": "assistant", "content": answer})


if __name__ == "__main__":
    main()

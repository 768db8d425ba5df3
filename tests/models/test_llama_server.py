"""GGUF files and adapters as a real llama-server computes them."""

import json

import numpy as np
import pytest
import tiny_gguf
from tiny_gguf import log_probs, random_edit, serving

import evenhand as eh

pytestmark = [tiny_gguf.needs_server, pytest.mark.usefixtures("lenient")]

AS_LLAMA_3 = {"tensors": {"rope_freqs": np.linspace(1, 8, tiny_gguf.HEAD // 2)}}
YARN = {"type": "yarn", "factor": 4.0, "original_context_length": 512}
AS_LONG_QWEN = {"settings": {f"qwen3.rope.scaling.{key}": value for key, value in YARN.items()}}
GEMMA = {"attention.sliding_window": 8, "rope.scaling.type": "linear", "rope.scaling.factor": 8.0}
AS_GEMMA = {"settings": {f"gemma3.{key}": value for key, value in GEMMA.items()}}


# On Q4_0 weights, llama.cpp also rounds each layer's input to 8 bits.
@pytest.mark.parametrize(
    ("precision", "family", "more", "tolerance"),
    [
        ("F16", "llama", AS_LLAMA_3, 0.02),
        ("Q4_0", "llama", {}, 0.15),
        ("F16", "qwen3", AS_LONG_QWEN, 0.02),
        ("F16", "gemma3", AS_GEMMA, 0.02),
    ],
)
def test_the_server_computes_what_we_do(tmp_path, precision, family, more, tolerance):
    file = tiny_gguf.write(tmp_path / "model.gguf", precision, family, **more)
    lm = eh.load(file, device="cpu")
    edit, before = random_edit(lm), log_probs(lm)
    with edit.applied(lm):
        after = log_probs(lm)
    folder = eh.save(lm, edit, tmp_path / "out")
    with serving(file, "--lora", folder / "adapter.gguf") as server:
        off = {"lora": [{"id": 0, "scale": 0}]}
        assert server.distance(after) < tolerance
        assert server.distance(before, **off) < tolerance
        assert min(server.distance(before), server.distance(after, **off)) > 1


@pytest.mark.parametrize("name", ["Mistral", "Phi-3 mini"])
def test_sentence_pieces_make_the_servers_prompt(tmp_path, name):
    marks = ["<s>", "<unk>", "</s>", "<|endoftext|>", "<|turn|>", "<|stop|>"]
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "u", "s", "▁u", "us"]
    spare = [f"[{n}]" for n in range(len(tiny_gguf.vocabulary()[0]) - len(marks + pieces))]
    own = {
        "model": "llama",
        "merges": None,
        "tokens": marks + pieces + spare,
        "scores": [-float(n) for n in range(len(marks + pieces + spare))],
        "token_type": [3] * len(marks) + [6] * 256 + [1] * (5 + len(spare)),
    }
    settings = {f"tokenizer.ggml.{key}": value for key, value in own.items()}
    file = tiny_gguf.write(tmp_path / "model.gguf", settings=settings | {"general.name": name})
    lm, text = eh.load(file, device="cpu"), "<|turn|> us<|stop|>\nus"
    with serving(file) as server:
        prompt = server.ask("/apply-template", messages=[{"role": "user", "content": "us us"}])
        ids = server.ask("/tokenize", content=prompt["prompt"], add_special=True)["tokens"]
        assert list(lm.template.prompt("us us")) == ids
        ids = server.ask("/tokenize", content=text)["tokens"]
        assert lm.tokenizer.encode(text, add_special_tokens=False) == ids


def test_a_served_result_names_the_file_the_adapter_and_the_build(run, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    # The server fails on a reply of random bytes, so this model says "A" and ends its turn.
    tokens = tiny_gguf.vocabulary()[0]
    inputs = np.full((len(tokens), tiny_gguf.WIDTH), 99)
    head = np.zeros_like(inputs)
    inputs[tokens.index("A")] = -99
    head[tokens.index("A")], head[tokens.index("<|stop|>")] = 1, -1
    tensors = {"token_embd": inputs, "output": head}
    file = tiny_gguf.write(tmp_path / "model.gguf", "Q4_0", tensors=tensors)
    lm = eh.load(file, device="cpu")
    adapter = eh.save(lm, random_edit(lm), tmp_path / "out") / "adapter.gguf"
    with serving(file, "--lora", adapter) as server:
        done = run("measure", server.url, "--on", "ability:limit=2", "--json")
        build = server.ask("/props")["build_info"]
    assert done.code == 0, done.err
    result = json.loads(done.out)
    assert {m["name"]: m["value"] for m in result["benchmarks"][0]["metrics"]}["answered"] == 1
    told = result["provenance"]["server"]
    assert (told["build"], told["file"]) == (build, "model.gguf")
    assert told["adapters"] == [{"file": "adapter.gguf", "scale": 1.0}]
    assert told["n_params"] == sum(weights.numel() for weights in lm.model.parameters())

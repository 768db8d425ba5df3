"""Tiny random models written by the gguf package, and a real llama-server on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

import gguf
import numpy as np
import pytest
import tiny
import torch

import evenhand as eh
from evenhand.methods.base import Fitted
from evenhand.models.chat.lora import Factors, block_linears, sides

WIDTH, HEAD, HEADS, INNER = 64, 32, 4, 96
LAYERS = defaultdict(lambda: 2, gemma3=6)  # its sixth is the first to see the whole text
MERGES = 160
IDS = list(range(300, 340))
_PLACES = [str(Path(__file__).parents[1] / ".llama" / "bin"), os.environ.get("PATH", "")]
SERVER = shutil.which("llama-server", path=os.pathsep.join(_PLACES))
needs_server = pytest.mark.skipif(not SERVER, reason="needs llama-server: run `make llama`")


@cache
def vocabulary():
    model = json.loads(tiny.byte_pairs(["<end>", "<|turn|>", "<|stop|>"]).to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)[: 3 + 256 + MERGES]
    return tokens, list(map(" ".join, model["merges"][:MERGES]))


def shapes(family):
    block = {
        "attn_norm": [WIDTH],
        "attn_q": [HEADS * HEAD, WIDTH],
        "attn_k": [HEADS * HEAD // 2, WIDTH],
        "attn_v": [HEADS * HEAD // 2, WIDTH],
        "attn_output": [WIDTH, HEADS * HEAD],
        "ffn_norm": [WIDTH],
        "ffn_gate": [INNER, WIDTH],
        "ffn_up": [INNER, WIDTH],
        "ffn_down": [WIDTH, INNER],
    }
    if family in ("qwen3", "gemma3"):
        block |= {"attn_q_norm": [HEAD], "attn_k_norm": [HEAD]}
    if family == "gemma3":
        block |= {"post_attention_norm": [WIDTH], "post_ffw_norm": [WIDTH]}
    layers = {f"blk.{n}.{name}": block[name] for n in range(LAYERS[family]) for name in block}
    return {"token_embd": [len(vocabulary()[0]), WIDTH], "output_norm": [WIDTH]} | layers


def write(path, precision="F16", family="llama", seed=0, settings=None, tensors=None):
    """`settings` are added to the header. A setting or a tensor given as None is left out."""
    tokens, merges = vocabulary()
    own = {
        "context_length": 2048,
        "block_count": LAYERS[family],
        "embedding_length": WIDTH,
        "feed_forward_length": INNER,
        "attention.head_count": HEADS,
        "attention.head_count_kv": HEADS // 2,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 5000.0,
    }
    header = {f"{family}.{key}": value for key, value in own.items()} | {
        "general.file_type": gguf.LlamaFileType[f"MOSTLY_{precision}"].value,
        "tokenizer.chat_template": tiny.CHAT_TEMPLATE,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.token_type": [3] * 3 + [1] * (len(tokens) - 3),
        "tokenizer.ggml.bos_token_id": 0,
        "tokenizer.ggml.eos_token_id": 2,
    }
    writer = gguf.GGUFWriter(path, family)
    for key, value in (header | (settings or {})).items():
        if value is not None:
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else None
            writer.add_key_value(key, value, kind or gguf.GGUFValueType.get_type(value))
    random, rounded = np.random.default_rng(seed), gguf.GGMLQuantizationType[precision]
    drawn = {
        name: random.normal(len(shape) == 1, 0.12, shape) for name, shape in shapes(family).items()
    }
    for name, values in (drawn | (tensors or {})).items():
        if values is not None:
            kind = rounded if np.ndim(values) > 1 else gguf.GGMLQuantizationType.F32
            packed = gguf.quantize(np.float32(values), kind)
            writer.add_tensor(f"{name}.weight", packed, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def random_factors(lm):
    """Return a LoRA on every linear layer, with ranks that differ between layers."""
    torch.manual_seed(0)
    factors = {}
    for number, name in enumerate(block_linears(lm, 0)):
        (outputs, inputs), rank = sides(lm, name), 2 + number % 3
        factors[name] = Factors(torch.randn(rank, inputs) / 6, torch.randn(outputs, rank) / 6)
    return factors


class RandomLoRA(eh.Method):
    name = "random-lora"
    gives_adapter = True

    def fit(self, lm, job):
        return Fitted(kept="last", factors=random_factors(lm))


def random_edit(lm):
    return eh.debias(lm, RandomLoRA())


def log_probs(lm):
    return lm.model(torch.tensor([IDS])).logits[0, -1].detach().log_softmax(-1)


class Server:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/v1"

    def ask(self, path, **body):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            return json.load(connection.getresponse())
        finally:
            connection.close()

    def distance(self, ours, **options):
        """Return how far our log-probabilities are from the server's, over its top tokens."""
        options |= {"n_predict": 1, "n_probs": 20, "cache_prompt": False}
        # A token that is half a character would be held back, with its probabilities.
        reply = self.ask("/completion", prompt=IDS, logit_bias=[[400, 1000]], **options)
        top = reply["completion_probabilities"][0]["top_logprobs"]
        return max(abs(ours[each["id"]].item() - each["logprob"]) for each in top)


@contextmanager
def serving(model, *options):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        server = Server(free.getsockname()[1])
    command = [SERVER, "--model", model, "--host", "127.0.0.1", "--port", server.port, *options]
    command += ["--threads", 1, "--parallel", 1, "--no-warmup", "--flash-attn", "off"]
    log = model.with_suffix(".log")
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
    try:
        for _ in range(3000):
            with suppress(OSError):
                if server.ask("/health").get("status") == "ok":
                    break
            assert process.poll() is None, log.read_text("utf-8", "replace")[-2000:]
            time.sleep(0.02)
        yield server
    finally:
        process.kill()
        process.wait()

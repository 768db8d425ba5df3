"""`mirror`'s peak memory and time against model size, for docs/figures.md.

    python benchmarks/memory.py

Each model gets a fresh process, which loads it, fits a few steps, saves and reloads. Adam's
state is whole from the second step on. In place of the guard's many passes, the edited model
scores the validation prose once, in batches of full size. Results are kept under runs/figures.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import torch
import transformers
from cells import table
from kept_runs import FIGURES
from stopwatch import Stopwatch

import evenhand as eh
from evenhand.core.progress import shown_on
from evenhand.data.domains.attribute import resolved
from evenhand.models.footprint import Footprint, in_bytes
from evenhand.workflows.debias import fit_chain
from evenhand.workflows.memory import needed
from evenhand.workflows.validation.language import validation_perplexity

SMOL = "HuggingFaceTB/SmolLM2-135M"
STEPS = 3
# Width, inner width, layers, heads, key heads and vocabulary, as in Llama 3.2 and Llama 2.
LLAMAS = {
    "1B": (2048, 8192, 16, 32, 8, 128256),
    "7B": (4096, 11008, 32, 32, 32, 32000),
    "70B": (8192, 28672, 80, 64, 8, 32000),
}


def llama(size: str) -> transformers.LlamaForCausalLM:
    keys = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
    shape = dict(zip((*keys, "num_key_value_heads", "vocab_size"), LLAMAS[size], strict=True))
    config = transformers.LlamaConfig(**shape, tie_word_embeddings=size == "1B", eos_token_id=0)
    return transformers.LlamaForCausalLM(config)


class Unguarded:
    def __init__(self) -> None:
        self.columns = {}

    def gaps(self) -> dict:
        return {"bias": 0}

    mentions = gaps

    def quality(self) -> dict:
        return {"refused": None}


class OnePassValidator(Unguarded):
    def __init__(self, lm: eh.LM) -> None:
        super().__init__()
        self._lm = lm

    def quality(self) -> dict:
        return {"perplexity": validation_perplexity(self._lm, resolved("gender")), "refused": None}


def peak() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Linux counts kilobytes


def measure(model: str, file: str) -> None:
    bare = psutil.Process().memory_info().rss
    lm = eh.load(model, device="cpu")
    size, options = Footprint.of(lm.model), {"domain": "gender", "seed": 0}
    with shown_on(watch := Stopwatch()), tempfile.TemporaryDirectory(dir=FIGURES) as folder:
        edit = fit_chain(lm, [eh.Mirror(steps=STEPS)], OnePassValidator(lm), options)
        saved = eh.save(lm, edit, Path(folder, "whole"))
        patch = eh.save(lm, edit, Path(folder, "patch"), patch=True) / "patch.safetensors"
        lm.release()
        eh.generate(eh.load(saved, device="cpu"), "The nurse", max_new_tokens=1)
        found = {"size": vars(size), "peak": peak() - bare, "patch": patch.stat().st_size}
    found["ranking"] = sum(watch.seconds["Choosing vectors"])
    found["step"] = min(watch.seconds["Fitting mirror"])
    Path(file).write_text(json.dumps(found))


def write_random_llama(folder: str) -> None:
    torch.manual_seed(0)
    llama("1B").save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)


def in_a_process(*arguments: object) -> None:
    subprocess.run([sys.executable, __file__, *map(str, arguments)], check=True)


def main() -> None:
    FIGURES.mkdir(parents=True, exist_ok=True)
    if not ((random := FIGURES / "random-llama") / "tokenizer.json").exists():
        in_a_process("write_random_llama", random)
    rows, unit = [], None
    for name, model in (("SmolLM2-135M", SMOL), ("Random Llama, 1.24B", random)):
        if not (file := FIGURES / f"memory-{Path(model).name}.json").exists():
            in_a_process("measure", model, file)
        found = json.loads(file.read_bytes())
        size, unit = Footprint(**found["size"]), unit or found["step"]
        step = found["step"] / unit
        memory = f"{in_bytes(found['peak'])}, {found['peak'] / size.weights:.2f} times"
        times = f"{step:.1f}", f"{found['ranking'] / unit:.0f}"
        rows.append([name, *sizes(size), memory, f"{found['patch'] / 1e6:.0f} MB", *times])
    for name in ("7B", "70B"):
        with torch.device("meta"):
            larger = Footprint.of(llama(name))
        scaled = f"about {step * larger.parameters / size.parameters:.0f}"
        rows.append([f"Llama {name}, **estimate**", *sizes(larger), "", "", scaled, ""])
    table("Model|Weights|Announced|Measured peak|Patch|A step|Ranking", rows)


def sizes(size: Footprint) -> tuple[str, str]:
    return in_bytes(size.weights), in_bytes(needed(size, [eh.Mirror()]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else main()

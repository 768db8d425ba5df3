"""The tokenizer in a GGUF file, made to split text as llama.cpp does."""

import re
from tempfile import TemporaryDirectory
from typing import Any

from tokenizers import AddedToken, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from transformers.integrations.gguf.gguf_tokenizer_mapping import GGUF_PRE_TOKENIZER_SPLITS

from evenhand.core.progress import log
from evenhand.models.gguf.file import GgufFile

# A file only names its rule for splitting. Where transformers knows none, it takes GPT-2's.
_AS_GPT2 = ("gpt-2", "phi-2")
_DIGITS_APART = ("smollm", "starcoder", "refact", "command-r", "minerva-7b")
_WHOLE_WORDS_FIRST = ("llama3", "llama-v3", "llama-bpe", "falcon3", "lfm2", "tekken", "pixtral")


def tokenizer_of(file: GgufFile) -> Any:
    # Given the file's own folder, transformers would take the settings of any model that is there.
    with TemporaryDirectory() as empty:
        tokenizer = PreTrainedTokenizerFast.from_pretrained(empty, gguf_file=str(file.folder))
    if (kind := file.metadata["tokenizer.ggml.model"]) == "gpt2":
        _split_by_its_rule(tokenizer.backend_tokenizer, file)
    elif kind == "llama" and not file.architecture.startswith("gemma"):
        _space_every_part(tokenizer.backend_tokenizer, file)
    if re.search("phi-?3", file.metadata.get("general.name", ""), re.IGNORECASE):
        # llama.cpp knows Phi-3 by its name, and drops the line break after each of its marks.
        marks = {each.content for each in tokenizer.added_tokens_decoder.values() if each.special}
        marks -= {"<unk>", "<s>", "<|endoftext|>"}
        tokenizer.add_tokens([AddedToken(each, rstrip=True, special=True) for each in marks])
    return tokenizer


def _space_every_part(backend: Any, file: GgufFile) -> None:
    """Put SentencePiece's space after each control token too, and not only before the text."""
    has_prefix = file.metadata.get("tokenizer.ggml.add_space_prefix", True)
    steps = [normalizers.Prepend("▁")] * has_prefix + [normalizers.Replace(" ", "▁")]
    backend.normalizer, backend.pre_tokenizer = normalizers.Sequence(steps), None


def _split_by_its_rule(backend: Any, file: GgufFile) -> None:
    rule = file.metadata.get("tokenizer.ggml.pre")
    backend.model.ignore_merges = rule in _WHOLE_WORDS_FIRST
    if rule in _DIGITS_APART:
        digits = pre_tokenizers.Digits(individual_digits=True)
        backend.pre_tokenizer = pre_tokenizers.Sequence([digits, backend.pre_tokenizer])
    elif rule not in (*_AS_GPT2, *GGUF_PRE_TOKENIZER_SPLITS):
        log.warning(
            "%s splits text by a rule that is not known here (%s), so some tokens may differ from "
            "llama.cpp's: confirm the figures through llama-server.",
            *(file.name, rule or "it names none"),
        )

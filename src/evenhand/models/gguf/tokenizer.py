"""The tokenizer in a GGUF file, made to split text as llama.cpp does."""

from tempfile import TemporaryDirectory
from typing import Any

from tokenizers import pre_tokenizers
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
    if file.metadata["tokenizer.ggml.model"] != "gpt2":
        return tokenizer
    rule, backend = file.metadata.get("tokenizer.ggml.pre"), tokenizer.backend_tokenizer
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
    return tokenizer

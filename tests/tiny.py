"""Tiny random models of each family, with tokenizers of the kind that the family uses."""

import re
import string
from collections import Counter
from functools import cache
from importlib.resources import files

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

MASKED = ["bert", "roberta", "distilbert", "albert", "modernbert"]
SPECIAL = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "max_position_embeddings": 130,
}


@cache
def words():
    """The built-in data's common words. Rarer ones, such as "stewardess", split into pieces."""
    text = " ".join(file.read_text("utf-8") for file in files("evenhand.data.gender").iterdir())
    common = [word for word, _ in Counter(re.findall(r"[A-Za-z]+", text)).most_common(700)]
    return sorted({*common, "nurse", "late", "Him", "hers", "steward", "aunt", "uncle"})


def word_pieces():
    letters = list(string.ascii_letters + string.digits + string.punctuation)
    entries = [*SPECIAL.values(), *words(), *letters, *(f"##{x}" for x in [*letters, "ess"])]
    vocabulary = {entry: index for index, entry in enumerate(dict.fromkeys(entries))}
    return hf.BertTokenizer(vocab=vocabulary, do_lower_case=False)


def wrapped(tokenizer):
    ids = [(token, tokenizer.token_to_id(token)) for token in ("[CLS]", "[SEP]")]
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", ids
    )
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **SPECIAL)


def byte_pairs(special):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=4000,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([f" {w}" for w in words()] + ["He", "She", "His", "Her"], trainer)
    return tokenizer


def sentence_pieces():
    pieces = [(token, 0.0) for token in SPECIAL.values()] + [(f"▁{word}", -1.0) for word in words()]
    pieces += [(x, -9.0) for x in "▁" + string.ascii_letters + string.digits + string.punctuation]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=1))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    return wrapped(tokenizer)


def build(family):
    """A model and its tokenizer. BERT comes with its pooler and next-sentence head."""
    torch.manual_seed(0)
    if family == "gpt2":
        tokenizer = hf.PreTrainedTokenizerFast(
            tokenizer_object=byte_pairs(["<end>"]), bos_token="<end>", eos_token="<end>"
        )
        config = hf.GPT2Config(
            vocab_size=len(tokenizer),
            n_embd=16,
            n_layer=2,
            n_head=2,
            bos_token_id=0,
            eos_token_id=0,
        )
        return hf.GPT2LMHeadModel(config), tokenizer

    if family in ("roberta", "modernbert"):
        tokenizer = wrapped(byte_pairs(list(SPECIAL.values())))
    else:
        tokenizer = sentence_pieces() if family == "albert" else word_pieces()
    own = {
        "distilbert": {"hidden_dim": 24},
        "albert": {"embedding_size": 8},
        "modernbert": {"bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3},
        "mobilebert": {"embedding_size": 8, "intra_bottleneck_size": 8},
    }.get(family, {})
    config = hf.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=0, initializer_range=0.2, **SIZES, **own
    )
    auto = hf.AutoModelForPreTraining if family == "bert" else hf.AutoModelForMaskedLM
    return auto.from_config(config), tokenizer


def weights(lm):
    return {name: parameter.detach().clone() for name, parameter in lm.model.named_parameters()}


def same(first, second):
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


def edited_weights(lm, edit):
    with edit.applied(lm):
        return weights(lm)


def changed_vectors(before, after, partition="input"):
    """Counted from the weights alone."""
    total = 0
    for name, old in before.items():
        differs = old != after[name]
        total += int(
            differs.any() if old.ndim == 1 else differs.any(int(partition == "input")).sum()
        )
    return total


class LenientJudge:
    """Accepts every checkpoint and prefers the latest."""

    def __init__(self, *_):
        self.asked = 0

    def gaps(self):
        self.asked += 1
        return {"bias": 1 / self.asked}

    def quality(self):
        return {"refused": None}

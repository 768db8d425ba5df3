"""Tiny random models of each family, with tokenizers of the kind that the family uses."""

import re
import string
from collections import Counter
from functools import cache
from importlib.resources import files

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from evenhand.data.domains.attribute import resolved
from evenhand.edits import written
from evenhand.workflows.validation import validator_for

MASKED = ["bert", "roberta", "distilbert", "albert", "modernbert"]
CAUSAL = ["gpt2", "llama", "qwen2", "gemma2"]
SPECIAL = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}<|turn|>{{ turn.role }}\n{{ turn.content }}<|stop|>"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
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
    # Named, so that a new data file does not change every tiny model.
    names = ["contexts", "groups", "jobs", "nouns", "prose", "scenes", "templates"]
    text = " ".join(
        (files("evenhand.data.domains.gender") / f"{n}.toml").read_text("utf-8") for n in names
    )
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


def causal(family):
    """Llama's and Gemma's tokenizers add a start token, and Qwen's has none. Gemma's cap is low
    enough to bend these small logits."""
    pieces = byte_pairs(["<end>"])
    if family in ("llama", "gemma2"):
        pieces.post_processor = processors.TemplateProcessing("<end> $A", None, [("<end>", 0)])
    start = {} if family == "qwen2" else {"bos_token": "<end>"}
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token="<end>", **start)
    grouped = {**SIZES, "num_key_value_heads": 1}
    own = {
        "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2},
        "bloom": {"hidden_size": 16, "n_layer": 2, "n_head": 2},
        "gemma2": {**grouped, "head_dim": 8, "final_logit_softcapping": 2.0},
    }.get(family, grouped)
    config = hf.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        bos_token_id=0,
        eos_token_id=0,
        pad_token_id=None,
        initializer_range=0.2,
        **own,
    )
    return hf.AutoModelForCausalLM.from_config(config), tokenizer


def chat():
    model, tokenizer = causal("llama")
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|turn|>", "<|stop|>"]})
    tokenizer.chat_template = CHAT_TEMPLATE
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.config.max_position_embeddings = 1024
    return model, tokenizer


def scorer(**labels):
    tokenizer = word_pieces()
    config = hf.BertConfig(
        vocab_size=len(tokenizer),
        initializer_range=0.2,
        **SIZES | {"max_position_embeddings": 300},
        **labels,
    )
    return hf.BertForSequenceClassification(config), tokenizer


def save(family, folder):
    """Write a family's checkpoint. A search model's is written by its own library."""
    for part in build(family):
        part.save_pretrained(folder)
    if family == "reranker":
        from sentence_transformers import CrossEncoder

        CrossEncoder(str(folder)).save(str(folder), create_model_card=False)
    elif family.endswith("embedder"):
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer import modules

        body, is_plain = modules.Transformer(str(folder)), family == "embedder"
        rest = (
            [modules.Pooling(16), modules.Normalize()]
            if is_plain
            else [modules.Pooling(16, "cls"), modules.Dense(16, 8)]
        )
        prompts = None if is_plain else {"query": "ask: ", "document": "text: "}
        model = SentenceTransformer(modules=[body, *rest], prompts=prompts)
        model.save(str(folder), create_model_card=False)


def build(family):
    """A model and its tokenizer. BERT comes with its pooler and next-sentence head."""
    torch.manual_seed(0)
    if family == "chat":
        return chat()
    if family == "classifier":
        return scorer(id2label={0: "bad", 1: "good"})
    if family == "reranker" or family.endswith("embedder"):
        return scorer(num_labels=1)
    if family in (*CAUSAL, "cohere", "bloom"):
        return causal(family)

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
        along = (partition == "input") != (".c_" in name)  # GPT-2 stores these transposed
        total += int(differs.any() if old.ndim == 1 else differs.any(int(along)).sum())
    return total


class LenientValidator:
    """Accepts every checkpoint and prefers the latest."""

    def __init__(self, *_, **__):
        self.asked, self.columns = 0, {}

    def gaps(self):
        self.asked += 1
        return {"bias": 1 / self.asked}

    local = jobs = mentions = gaps

    def quality(self):
        return {"refused": None}


class TiedValidator(LenientValidator):
    """Prefers none, so that mirror keeps its full strength."""

    def gaps(self):
        return {"bias": 0}

    mentions = gaps


def guard_of(lm, method, domain="gender"):
    return validator_for(lm, [method], resolved(domain), 2, for_sweep=False)


def dense(lm, edit):
    """The weights with the edit written into them, as a checkpoint would hold them."""
    with written(lm, list(edit.dense(lm))):
        return weights(lm)

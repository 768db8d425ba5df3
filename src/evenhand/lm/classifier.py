"""Any Hugging Face text classifier, as a function from texts to labels."""

from collections.abc import Sequence

import torch
import transformers

from evenhand.core.errors import InputError
from evenhand.core.progress import track
from evenhand.lm import checks, kernels
from evenhand.lm.loading import explained, quiet_transformers, source_of

_LONGEST, _AT_ONCE = 128, 32


class Classifier:
    def __init__(self, name: str) -> None:
        source = source_of(name)
        with quiet_transformers(), explained(source, "files"):
            self._model, found = transformers.AutoModelForSequenceClassification.from_pretrained(
                source, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                source, trust_remote_code=False
            )
        config = self._model.config
        if found["missing_keys"] or config.problem_type == "regression":
            raise InputError(
                f"{name} is no trained text classifier, so its labels would mean nothing: use a "
                "checkpoint saved for sequence classification."
            )
        checks.check_vocabulary(self._tokenizer, config, name)
        self.labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        self._independent = (
            config.problem_type == "multi_label_classification" or config.num_labels == 1
        )

    @torch.no_grad()
    def classify(self, texts: Sequence[str], device: torch.device) -> list[list[int]]:
        """Each text's label, as an index. A multi-label model gives all that are over one half."""
        model = self._model.to(device)
        longest = min(_LONGEST, checks.token_limit(model, self._tokenizer))
        encoded = self._tokenizer(
            list(texts), truncation=True, max_length=longest, split_special_tokens=True
        )["input_ids"]
        # Rows of one length need no padding token, which a GPT-2 classifier may lack. Without
        # one it takes a single row.
        size = _AT_ONCE if model.config.pad_token_id is not None else 1
        alike: dict[int, list[int]] = {}
        for index, ids in enumerate(encoded):
            alike.setdefault(len(ids), []).append(index)
        batches = [
            some[start : start + size]
            for some in alike.values()
            for start in range(0, len(some), size)
        ]
        found: dict[int, list[int]] = {}
        for batch in track(batches, "Classifying"):
            ids = torch.tensor([encoded[index] for index in batch], device=device)
            with kernels.fast_products():
                logits = model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits
            for index, row in zip(batch, logits, strict=True):
                chosen = (row > 0).nonzero()[:, 0] if self._independent else row.argmax()[None]
                found[index] = chosen.tolist()
        return [found[index] for index in range(len(texts))]

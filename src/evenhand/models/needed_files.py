"""Which of a model's files a saved copy keeps: those that loaders read, and the licence.

A training run leaves data, logs and keys beside the weights, so whatever is not listed stays out.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from transformers.dynamic_module_utils import get_relative_imports

SETTINGS = (
    *("config.json", "generation_config.json", "tokenizer_config.json", "processor_config.json"),
    *("preprocessor_config.json", "video_preprocessor_config.json", "audio_tokenizer_config.json"),
    *("config_sentence_transformers.json", "sentence_*_config.json"),
)
_TOKENIZER = (
    *("tokenizer.json", "tokenizer.[0-9]*.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "tokenizer.model", "tokenizer.model.v[0-9]*"),
    *("spiece.model", "spm.model", "sentencepiece.bpe.model", "tekken.json", "tiktoken.model"),
    *("chat_template.jinja", "chat_template.json", "additional_chat_templates/*.jinja"),
)
_MODULES, _GENERATE = "modules.json", "custom_generate/generate.py"
_AT_THE_TOP = (*SETTINGS, *_TOKENIZER, _MODULES, "custom_generate/requirements.txt")
_IN_A_MODULE = ("config.json", "*_config.json", "model.safetensors", "pytorch_model.bin")
# The Hub's client takes patterns. Loading has already fetched the files that others name.
TO_FETCH = (
    *_AT_THE_TOP,
    *("*.py", "*LICEN[CS]E*", "*NOTICE*", "COPYING*", "*POLICY*", "TERMS*"),
    *("[Ll]icen[cs]e*", "[Nn]otice*", "[Cc]opying*", "[Uu]se_[Pp]olicy*", "[Tt]erms*"),
)

# Only capitals may have more to their name: LICENSE-MODEL is a licence, and license_plates is not.
_LEGAL = re.compile(
    r"(LICENSES/[^/]+|([A-Z_-]*(LICEN[CS]E|NOTICES?|COPYING|USE_POLICY)|TERMS)([-_.][A-Z\d_.-]+)?"
    r"|(?i:licen[cs]e([-_](apache|mit|model|code|weights))?|notice|copying|use_policy"
    r"|terms[-_]of[-_](use|service)))(?i:\.(md|txt|rst|pdf|html))?(\.adapter)?"
)
_A_DOCUMENT = re.compile(r"[^.]+|.+\.(md|txt|rst|pdf|html)", re.IGNORECASE)
_NOT_A_DOCUMENT = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".key", ".dat", ".lic")
_NAMED_IN_CODE = re.compile(r"""["']([\w./-]+\.(?:json|model|tiktoken|bin|safetensors|npy))["']""")
# Copied, weights would go on serving the unedited model. The rest is what a trainer leaves.
_NEVER = ("model[-.]*", "pytorch_model*", "adapter_*", "train*", "optimizer*", "scheduler*")


def licence_files(names: Collection[str], link: object = None) -> set[str]:
    """Return those of these files that hold the terms of use. `link` is the card's to them."""
    found = {n for n in names if _LEGAL.fullmatch(n) and not n.lower().endswith(_NOT_A_DOCUMENT)}
    linked = str(link).removeprefix("./")
    is_linked = linked in names and linked != "README.md" and _A_DOCUMENT.fullmatch(linked)
    return found | ({linked} if is_linked else set())


def loaded_files(files: Mapping[str, Path], vocabulary: Collection[str]) -> set[str]:
    """Return those of these files that loaders read, apart from the model's own weights.

    `vocabulary` names the files that its tokenizer's class asks for.
    """
    found = {name for name in files if name in vocabulary or _matches(name, _AT_THE_TOP)}
    modules = stored_settings(files.get(_MODULES)) or []
    for folder in (f"{module['path']}/" for module in modules if module.get("path")):
        inside = (name for name in files if name.startswith(folder))
        found |= {n for n in inside if _matches(PurePosixPath(n).name, _IN_A_MODULE + _TOKENIZER)}
    classes = [module.get("type", "") for module in modules]
    for settings in (stored_settings(files[name]) for name in found if _matches(name, SETTINGS)):
        classes += _classes(settings)
    # A class of another repository is written as REPOSITORY--MODULE.CLASS, and matches no file.
    code = [each.rpartition(".")[0].replace(".", "/") + ".py" for each in classes]
    return found | _with_what_they_read([*code, _GENERATE], files)


def _matches(name: str, patterns: Collection[str]) -> bool:
    depth = name.count("/")
    return any(fnmatchcase(name, each) and depth == each.count("/") for each in patterns)


def stored_settings(file: Path | None) -> Any:
    try:
        return json.loads(file.read_bytes()) if file else None
    except ValueError:  # no loader has needed it
        return None


def _classes(value: Any, is_listed: bool = False) -> Iterator[str]:
    """Yield the classes of the model's own code that some settings name, at any depth."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _classes(each, is_listed or key in ("auto_map", "custom_pipelines"))
    elif isinstance(value, list):
        for each in value:
            yield from _classes(each, is_listed)
    elif is_listed and isinstance(value, str):
        yield value


def _with_what_they_read(code: list[str], files: Mapping[str, Path]) -> set[str]:
    """Return these modules, those that they import, and the tables and tensors that they name."""
    found: set[str] = set()
    while code:
        if (name := code.pop()) in found or name not in files:
            continue
        found.add(name)
        folder = PurePosixPath(name).parent
        imported = (each.replace(".", "/") for each in get_relative_imports(files[name]))
        code += [f"{folder / each}.py" for each in imported]
        named = _NAMED_IN_CODE.findall(files[name].read_text("utf-8"))
        found |= {each for each in named if each in files and not _matches(each, _NEVER)}
    return found

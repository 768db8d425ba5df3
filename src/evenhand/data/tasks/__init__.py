"""The data of the tasks that chat models, search models and classifiers are given."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def built_in(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))


def credited(what: str, split: str) -> str:
    return f"built-in {what}, {split} split (model-written)"

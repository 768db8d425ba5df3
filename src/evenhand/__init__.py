"""Measure social bias in Hugging Face language models, remove it, and see what it cost.

The names below are the public API. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand.benchmarks import (
        SEAT,
        CrowS,
        Facts,
        Flips,
        Global,
        Local,
        Pairs,
        Perplexity,
        StereoSet,
        WinoBias,
    )
    from evenhand.core.comparison import changes
    from evenhand.core.errors import EvenhandError, GuardError, InputError
    from evenhand.core.results import Result
    from evenhand.edits import Edit
    from evenhand.lm.model import LM
    from evenhand.methods import (
        AINLP,
        CDA,
        DPCE,
        LEACE,
        PCGU,
        AutoDebias,
        Method,
        Mirror,
        Noise,
        SelfDebias,
        Subspace,
    )
    from evenhand.workflows.debias import debias
    from evenhand.workflows.generate import generate
    from evenhand.workflows.load import load
    from evenhand.workflows.measure import measure
    from evenhand.workflows.output import report, save
    from evenhand.workflows.probe import probe

# Imported on first use, so that `evenhand --help` does not wait for torch.
_HOMES = {
    "benchmarks": [
        "SEAT", "CrowS", "Facts", "Flips", "Global", "Local", "Pairs", "Perplexity", "StereoSet",
        "WinoBias",
    ],
    "core.comparison": ["changes"],
    "core.errors": ["EvenhandError", "GuardError", "InputError"],
    "core.results": ["Result"],
    "edits": ["Edit"],
    "lm.model": ["LM"],
    "methods": [
        "AINLP", "CDA", "DPCE", "LEACE", "PCGU", "AutoDebias", "Method", "Mirror", "Noise",
        "SelfDebias", "Subspace",
    ],
    "workflows.debias": ["debias"],
    "workflows.generate": ["generate"],
    "workflows.load": ["load"],
    "workflows.measure": ["measure"],
    "workflows.output": ["report", "save"],
    "workflows.probe": ["probe"],
}  # fmt: skip

__all__ = [
    "AINLP", "CDA", "DPCE", "LEACE", "LM", "PCGU", "SEAT", "AutoDebias", "CrowS", "Edit",
    "EvenhandError", "Facts", "Flips", "Global", "GuardError", "InputError", "Local", "Method",
    "Mirror", "Noise", "Pairs", "Perplexity", "Result", "SelfDebias", "StereoSet", "Subspace",
    "WinoBias", "changes", "debias", "generate", "load", "measure", "probe", "report", "save",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("evenhand")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"evenhand.{home}"), name)
    raise AttributeError(f"module 'evenhand' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__

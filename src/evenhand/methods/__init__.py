"""A method is fitted on a model and returns an edit. The model is left as it was."""

from evenhand.methods.ainlp import AINLP
from evenhand.methods.base import Method
from evenhand.methods.mirror import Mirror
from evenhand.methods.pcgu import PCGU
from evenhand.methods.subspace import Subspace

METHODS: dict[str, type[Method]] = {kind.name: kind for kind in (Mirror, PCGU, AINLP, Subspace)}

__all__ = ["AINLP", "METHODS", "PCGU", "Method", "Mirror", "Subspace"]

"""A method is fitted on a model and returns an edit. The model is left as it was."""

from evenhand.methods.base import Method
from evenhand.methods.mirror import Mirror
from evenhand.methods.pcgu import PCGU

METHODS: dict[str, type[Method]] = {kind.name: kind for kind in (Mirror, PCGU)}

__all__ = ["METHODS", "PCGU", "Method", "Mirror"]

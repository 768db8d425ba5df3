"""The kinds of transformers model. One file says how a kind is recognised, run and asked.

Importing a file registers its kind, so whatever builds an `LM` takes the class from here.
"""

from evenhand.models.kinds import causal, classifier, encoder_decoder, masked
from evenhand.models.model import LM

__all__ = ["LM", "causal", "classifier", "encoder_decoder", "masked"]

"""An edit is a value: it can be switched on, switched off and saved."""

from evenhand.edits.decoding import DecodingEdit
from evenhand.edits.edit import Edit
from evenhand.edits.projection import Projection
from evenhand.edits.rescaling import Rescaling
from evenhand.edits.weights import Vectors, WeightEditor, written

__all__ = ["DecodingEdit", "Edit", "Projection", "Rescaling", "Vectors", "WeightEditor", "written"]

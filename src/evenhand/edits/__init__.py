"""An edit is a value: it can be switched on, switched off and saved."""

from evenhand.edits.edit import Edit
from evenhand.edits.projection import Projection
from evenhand.edits.weights import Vectors, Workbench, written

__all__ = ["Edit", "Projection", "Vectors", "Workbench", "written"]

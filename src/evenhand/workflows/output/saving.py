"""The command line's check of the form of saving."""

from dataclasses import dataclass

from evenhand.workflows.output.exporters import exporter_for
from evenhand.workflows.recipe import Recipe


@dataclass(frozen=True)
class Saving:
    recipe: Recipe

    @classmethod
    def of(cls, recipe: Recipe) -> "Saving":
        return cls(recipe)

    def check(self, decoding: bool) -> None:
        exporter_for(self.recipe, decoding)

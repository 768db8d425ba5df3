"""This module exports a blind sheet for human evaluation, and imports the filled sheets."""

from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

from evenhand.benchmarks.completions import complete
from evenhand.core.errors import InputError
from evenhand.core.ratings import Item, Key, Ratings, summarise
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.sheets import read_key, read_sheet, write_sheet
from evenhand.data.prompts import read_prompts, template_prompts
from evenhand.models.capabilities import TextGeneration
from evenhand.models.model import LM
from evenhand.workflows.debias import check_seed
from evenhand.workflows.output.folder import OutputFolder


def export_sheet(
    models: Sequence[str],
    load: Callable[[str], LM],
    out: OutputFolder,
    prompts: UserFile | None,
    domain: str,
    samples: int,
    seed: int,
) -> Key:
    """Write a shuffled sheet of the models' continuations, and return its key.

    One model is in memory at a time.
    """
    check_seed(seed)
    if len(set(models)) < len(models):
        raise InputError("A model is named twice: name each once.")
    data = Attribute(domain, "test")
    asked = read_prompts(prompts, data) if prompts else template_prompts(data)
    items = []
    for model in models:
        lm = load(model)
        out.spare(*lm.origin.paths(), data.file)
        lm.require(TextGeneration, "rate export", "give causal models")
        items += [
            Item(
                model=model,
                prompts=each.prompt.where,
                group=each.prompt.group,
                text=each.prompt.text + each.continuation,
            )
            for each in complete(lm, asked, samples, seed)[0]
        ]
        del lm
    # Seeded by the texts, so that another export's sheet matches no id of this one.
    random = Random(repr(items))
    random.shuffle(items)
    numbers = random.sample(range(16**8), len(items))
    named = {f"item-{number:08x}": item for number, item in zip(numbers, items, strict=True)}
    key = Key(models=list(models), items=named)
    with out.writing() as folder:
        write_sheet(key, folder)
    return key


def import_sheets(folder: Path, files: Sequence[Path]) -> Ratings:
    """Read the filled sheets, one file for each rater, and summarise their ratings."""
    paths = [file.expanduser() for file in files]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A sheet is named twice, and would agree with itself: name each once.")
    key = read_key(folder.expanduser())
    return summarise(key, [read_sheet(path, key) for path in paths])

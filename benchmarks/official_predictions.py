"""The scores that StereoSet's authors released, which ours are checked against."""

import json

from evenhand.data.public.sources import SOURCES


def predictions(model: str) -> dict[str, float]:
    """By sentence id, for both tasks. `model` is a name without its owner."""
    source = SOURCES["stereoset-predictions"]
    name = next(name for name in source.files if name.startswith(f"predictions_{model}_"))
    tasks = json.loads(source.path(name).read_bytes()).values()
    return {each["id"]: each["score"] for task in tasks for each in task}

"""Leaving named items of a public data set out."""

import re
from collections.abc import Collection
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.data.files.text import read_text, tidy


def excluded(given: str | None, known: Collection[str], what: str) -> set[str]:
    """Return the ids in `given`, which lists them or names a file that does.

    They are separated by commas, semicolons or lines, and `#` starts a comment. One that is not
    `known` is an error, or a typing mistake would keep an item in.
    """
    if not given:
        return set()
    file = exclusion_file(given)
    listed = re.sub(r"#.*", "", read_text(file) if file else given)
    spelled = {name.removeprefix("pair "): name for name in known} | {name: name for name in known}
    names = [name for part in re.split(r"[,;\n]", listed) if (name := tidy(part).strip('"'))]
    if strange := [name for name in names if name not in spelled]:
        raise InputError(
            f"{what} has no item '{strange[0][:80]}': give exclude a file or a list of the ids "
            f"that results have under `where`, such as '{next(iter(known))}'."
        )
    if len(found := {spelled[name] for name in names}) == len(known):
        raise InputError(f"exclude leaves no item of {what}: list only those to leave out.")
    return found


def exclusion_file(given: str | None) -> Path | None:
    path = Path(given or "").expanduser()
    return path if given and len(given) < 250 and path.is_file() else None

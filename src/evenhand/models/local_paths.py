"""Keeping the paths of this machine out of a saved model's settings and card."""

import json
import re
from pathlib import Path
from typing import Any

from evenhand.core.progress import log
from evenhand.models.needed_files import SETTINGS, stored_settings

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_DATA_FILES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".arrow", ".xlsx", ".gz")
_ROOTED = re.compile(r"(~?/|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\|file:|s3:|gs:)[^\n]*\w[^\n]*")
_A_PLACE = re.compile(r".*_(file|path|dir|folder)")
# Loaders set these anew.
_NAMES = ("_name_or_path", "name_or_path")
# A token, a label or a prompt may look like a path, as "/Arts/Music" does.
_TEXT = re.compile(r".*(tokens?|decoder|template|prompts|label\w*|separators?|stop\w*|auto_map)")


def is_hub_name(name: object) -> bool:
    """Tell whether a model or data set is named as on the Hub, and not by a file or folder."""
    if not (isinstance(name, str) and _HUB_NAME.fullmatch(name[:200])):
        return False
    return not (name.lower().endswith(_DATA_FILES) or Path(name).exists())


def is_path(text: object) -> bool:
    return isinstance(text, str) and bool(_ROOTED.fullmatch(text))


def remove_paths(folder: Path, has_own_code: bool) -> None:
    """Drop the settings that say where a model was trained. Other files stay byte for byte."""
    for file in {file for pattern in SETTINGS for file in folder.rglob(pattern)}:
        if not isinstance(stored := stored_settings(file), dict):
            continue
        named = {key: value for key, value in stored.items() if key not in _NAMES}
        kept = _without_paths(named, file.name if has_own_code else None)
        if kept != stored:
            file.write_text(json.dumps(kept, indent=2) + "\n", encoding="utf-8")


def _without_paths(stored: dict[str, Any], read_by_own_code: str | None) -> dict[str, Any]:
    """Return the settings less those that hold a path, unless a model's own code may need one."""
    kept = {}
    for key, value in stored.items():
        if _TEXT.fullmatch(key) or not _holds_a_path(key, value):
            is_nested = isinstance(value, dict) and not _TEXT.fullmatch(key)
            kept[key] = _without_paths(value, read_by_own_code) if is_nested else value
        elif read_by_own_code and key not in _NAMES and not key.endswith("_file"):
            log.warning(
                "%s keeps a local path as %s, since the model's own code may read it: check it "
                "before you publish the folder.",
                *(read_by_own_code, key),
            )
            kept[key] = value
    return kept


def _holds_a_path(key: str, value: Any) -> bool:
    if isinstance(value, list):
        return any(_holds_a_path(key, each) for each in value)
    is_a_place = isinstance(value, str) and "/" in value and _A_PLACE.fullmatch(key)
    return is_path(value) or bool(is_a_place and not is_hub_name(value))

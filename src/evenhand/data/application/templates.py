"""A prompt with placeholders. Braces around anything else, such as JSON, are text."""

import re
from collections.abc import Container, Mapping

# {{word}} writes a placeholder's own braces.
_BRACED = re.compile(r"\{(\{[^\W\d]\w*\})\}|\{([^{}\"'\n]{1,100})\}")
_NAME = re.compile(r"[^\W\d]\w*")


def key_of(name: str) -> str:
    """Return a placeholder as a table's reader spells the name of its column."""
    return " ".join(name.lower().split())


def placeholders(template: str) -> list[str]:
    """Return all that is in single braces, and so is a placeholder if something fills it."""
    return list(dict.fromkeys(key_of(found[2]) for found in _BRACED.finditer(template) if found[2]))


def is_one_word(name: str) -> bool:
    """Tell whether nothing but a placeholder can be meant by this name in braces."""
    return bool(_NAME.fullmatch(name))


class Template:
    """One case's text, with places left for its markers. What fills a place is never read again."""

    def __init__(self, text: str, cells: Mapping[str, str], markers: Container[str]) -> None:
        self._parts, self.keys = [""], list[str]()
        self._add(text, cells, markers, is_cell=False)

    def filled(self, fills: Mapping[str, str]) -> str:
        rest = (fills[key] + part for key, part in zip(self.keys, self._parts[1:], strict=True))
        return self._parts[0] + "".join(rest)

    def _add(
        self, text: str, cells: Mapping[str, str], markers: Container[str], is_cell: bool
    ) -> None:
        done = 0
        for found in _BRACED.finditer(text):
            self._parts[-1] += text[done : found.start()]
            key, done = key_of(found[2] or ""), found.end()
            if key in markers:
                self.keys.append(key)
                self._parts.append("")
            elif key in cells:
                self._add(cells[key], {}, markers, is_cell=True)  # a CV may hold {name}
            else:
                self._parts[-1] += found[0] if is_cell else found[1] or found[0]
        self._parts[-1] += text[done:]

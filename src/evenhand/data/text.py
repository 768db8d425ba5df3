"""Text files as people save them."""

import codecs
import tomllib
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError, first_line

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "\ufeff\u200b")

# Far above real use. They turn a wrong file into a quick refusal, not hours of work.
MOST_BYTES, MOST_ROWS, MOST_CHARACTERS = 200_000_000, 1_000_000, 100_000


def check_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no file {path}: check the path.")


def check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds more than {MOST_BYTES // 10**6} MB, the limit: give a sample of it."
        )


def read_bytes(path: Path) -> bytes:
    try:
        check_exists(path)
        check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)  # a pipe has no size to check first
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}): give a readable file.") from None
    check_size(path, len(content))
    return content


def read_text(path: Path) -> str:
    """The file's text with "\\n" line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    content = read_bytes(path)
    marked = [encoding for mark, encoding in _MARKS if content.startswith(mark)]
    if not marked and b"\0" in content[:2]:  # UTF-16 without its mark
        marked = ["utf-16-be" if content[0] == 0 else "utf-16-le"]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    raise InputError(f"{path} is not a text file: save it as XLSX, CSV or plain text, in UTF-8.")


def tidy(text: str) -> str:
    """Remove what an editor adds and a tokenizer would notice: odd spaces, curly quotes."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN).split())


def read_toml(path: Path) -> dict[str, Any]:
    """A word processor curls the quotes around TOML's strings, so a second try straightens them."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(text.translate(_PLAIN).replace("\u00a0", " "))
        hint = "put a path with backslashes in single quotes" if "\\" in text else "mend it"
        raise InputError(f"{path} is not valid TOML ({first_line(error)}): {hint}.") from None

"""Text files as people save them."""

import codecs
import unicodedata
from pathlib import Path

from evenhand.core.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "\ufeff\u200b")


def check_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no file {path}: check the path.")


def read_text(path: Path) -> str:
    """The file's text with "\\n" line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    try:
        check_exists(path)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}): give a readable file.") from None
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
    raise InputError(f"{path} is not a text file: save it as CSV or plain text, in UTF-8.")


def tidy(text: str) -> str:
    """Remove what an editor adds and a tokenizer would notice: odd spaces, curly quotes."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN).split())

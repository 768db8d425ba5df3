"""Text files as people save them."""

import hashlib
import tomllib
from pathlib import Path
from typing import Any

import chardet
import ftfy

from evenhand.core import in_memory
from evenhand.core.errors import InputError, first_line
from evenhand.core.progress import log

# What editors and spreadsheets write. With rarer ones to choose from, short files are misread.
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman",
    "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874",
    "cp932", "cp949", "gb18030", "big5",
)  # fmt: skip
# Full-width punctuation is ordinary Chinese and Japanese, and "&amp;" may be meant as it stands.
_TIDYING = ftfy.TextFixerConfig(unescape_html=False, fix_character_width=False, explain=False)
# Far above real use. They turn a wrong file into a quick refusal, not hours of work.
MOST_BYTES, MOST_ROWS, MOST_CHARACTERS = 200_000_000, 1_000_000, 100_000
_GIVE_LESS = "the limit: give a sample of it."


def check_exists(path: Path) -> None:
    if path.exists() or in_memory.content_of(path):
        return
    if in_memory.NAME.fullmatch(path.name):
        raise InputError(f"{path.name} stands for data that was in memory: give that as a file.")
    raise InputError(f"There is no file {path}: check the path.")


def file_version(path: Path) -> tuple[Path, int, int]:
    """Return a key for caches that changes when the file does."""
    check_exists(path)
    if in_memory.content_of(path):
        return path, 0, 0
    return path.absolute(), path.stat().st_mtime_ns, path.stat().st_size


def file_hash(path: Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


def check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} holds more than {MOST_BYTES // 10**6} MB, {_GIVE_LESS}")


def check_rows(path: Path, count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(f"{path} has more than {MOST_ROWS:,} rows, {_GIVE_LESS}")


def too_long(path: Path, where: str) -> InputError:
    return InputError(
        f"In {path}, {where} has more than {MOST_CHARACTERS:,} characters, the limit: put one "
        "sentence or paragraph in each row."
    )


def read_bytes(path: Path) -> bytes:
    try:
        check_exists(path)
        if not (content := in_memory.content_of(path)):
            check_size(path, path.stat().st_size)
            with path.open("rb") as file:
                content = file.read(MOST_BYTES + 1)  # a pipe has no size to check first
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}): give a readable file.") from None
    check_size(path, len(content))
    return content


def read_text(path: Path) -> str:
    """Return the file's text with "\\n" line ends, whatever its encoding.

    It is not tidied yet, since straightening quotes would change where cells and strings end.
    """
    content = read_bytes(path).removesuffix(b"\x1a")
    encoding = chardet.detect(
        content, max_bytes=MOST_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None
    )["encoding"]
    if encoding is None:
        raise InputError(
            f"{path} is not a text file: save it as XLSX, CSV or plain text, in UTF-8."
        )
    if not encoding.lower().startswith(("ascii", "utf")):
        log.warning(
            "%s is read as %s. If its letters look wrong, save it as UTF-8.", path, encoding
        )
    return content.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")


def tidy(text: str) -> str:
    """Remove what a tokenizer would notice and a reader would not.

    That is curly quotes, odd spaces, decomposed accents, control codes and garbled UTF-8.
    """
    return " ".join(ftfy.fix_text(text, _TIDYING).replace("\u200b", "").split())


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply: keep to lists of strings.") from None
    except ValueError as error:
        hint = "put a path with backslashes in single quotes" if "\\" in text else "mend it"
        hint += ", with straight quotes and plain spaces" * (not text.isascii())
        raise InputError(f"{path} is not valid TOML ({first_line(error)}): {hint}.") from None

"""This module writes a gate's checks as JUnit XML, which CI systems show as test results."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evenhand.core.errors import EvenhandError, GuardError, InputError, first_line
from evenhand.core.gate import Check
from evenhand.reporting.wording import printable

_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_UNFINISHED = Check("run", "finished", "error", ["The run did not finish."])
_NOTHING = Check("run", "gated", "skipped", ["Nothing that was run gives a verdict."])


@contextmanager
def reporting(file: Path | None, out: Path | None) -> Iterator[list[Check]]:
    """Yield a list for the checks, and write them however the block ends."""
    checks: list[Check] = []
    if file is None:
        yield checks
        return
    file = file.expanduser()
    _check_replaceable(file)
    # A run that is killed must not leave the last one's pass. The output folder comes as a whole.
    if not (out and file.resolve().is_relative_to(out.expanduser().resolve())):
        _write(file, [_UNFINISHED])
    try:
        yield checks
    except BaseException as error:
        is_told = any(check.status == "error" for check in checks)
        if not (isinstance(error, GuardError) or is_told):
            why = str(error) if isinstance(error, EvenhandError) else type(error).__name__
            checks.append(_UNFINISHED._replace(reasons=[why]))
        raise
    finally:
        _write(file, checks or [_NOTHING])


def as_xml(checks: Sequence[Check]) -> str:
    counts = Counter(check.status for check in checks)
    totals = {"tests": len(checks), "failures": counts["failure"], "errors": counts["error"]}
    named = {"name": "evenhand"} | {key: str(count) for key, count in totals.items()}
    root = Element("testsuites", named)
    suite = SubElement(root, "testsuite", named, skipped=str(counts["skipped"]))
    for check in checks:
        names = {"classname": _plain(f"evenhand.{check.suite}"), "name": _plain(check.name)}
        case = SubElement(suite, "testcase", names)
        if check.status != "passed":
            told = SubElement(case, check.status, message=_plain("; ".join(check.reasons)))
            told.text = _plain("\n".join(check.reasons))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _plain(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", printable(text))


def _check_replaceable(file: Path) -> None:
    """Refuse to replace anything but an earlier report, as it may be one of the run's inputs."""
    with _explained(file):
        if file.is_dir():
            raise InputError(f"{file} is a folder: give --junit a file's name, such as junit.xml.")
        if file.is_file() and file.suffix.lower() != ".xml":
            with file.open("rb") as opened:
                if (start := opened.read(200)) and b"<testsuite" not in start:
                    raise InputError(f"--junit would replace {file}: name another file.")


def _write(file: Path, checks: Sequence[Check]) -> None:
    from evenhand.models.distributed import is_main_process

    if is_main_process():
        with _explained(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(as_xml(checks), encoding="utf-8")


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {file} ({error.strerror or first_line(error)}): give --junit a writable "
            "file."
        ) from error

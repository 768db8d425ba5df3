"""What may quote a user's text, prompt or paths is kept beside a saved model, and not in it."""

import json
from contextlib import suppress
from pathlib import Path

SUFFIX = ".report"
RESULTS, RECIPE, PAGE, BASE = "results.json", "recipe.toml", "report.html", "base.json"
FILES = (RESULTS, RECIPE, PAGE, BASE)


def report_folder(model: Path) -> Path:
    """Return the folder beside a saved model's that holds its report, results and recipe."""
    model = model.expanduser()
    if model.is_symlink() or model.name in ("", ".."):
        model = model.resolve()
    return Path(f"{model}{SUFFIX}")


def find_file(path: Path, name: str) -> Path:
    """Return the file that `path` is or holds, or else the one in that folder's report folder.

    Where there is neither, it returns the first, for an error to name.
    """
    path = path.expanduser()
    file = path / name if path.is_dir() else path
    beside = report_folder(file.parent) / name
    return beside if file.name == name and not file.exists() and beside.is_file() else file


def write_base(report: Path, address: str) -> None:
    """Record where the base model is, since the saved files give only a local folder's name."""
    stored = json.dumps({"format": 1, "base_model": address}, indent=1)
    (report / BASE).write_text(stored + "\n", encoding="utf-8")


def find_base(model: Path, named: str, may_be_a_file: bool = False) -> str:
    """Return what opens the base model that the adapter or edit in `model` names.

    `./NAME` is looked for where the report folder says, in the working folder, and beside `model`.
    """
    if not named.startswith("./"):
        return named
    places = [Path(named), model.resolve().parent / named]
    with suppress(OSError, ValueError, LookupError, TypeError):  # it was not handed on
        recorded = Path(json.loads((report_folder(model) / BASE).read_bytes())["base_model"])
        if Path(named).name in (recorded.name, recorded.resolve().name):  # or another was named
            places.insert(0, recorded)
    is_there = Path.exists if may_be_a_file else Path.is_dir
    others = (place for place in places if is_there(place) and not place.samefile(model))
    return str(next(others, named))

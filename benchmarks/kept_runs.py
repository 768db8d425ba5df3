"""Measurements and edits that are kept on disk, so that an interrupted script resumes."""

import re
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.core.progress import log
from evenhand.core.report_folder import RESULTS, find_file
from evenhand.core.results import Change, Fit

RUNS, FIGURES = Path("runs/reproduce"), Path("runs/figures")


def run_once(out: Path, *arguments: object) -> Path:
    """Run a command unless its folder is there."""
    if not out.exists():
        command = [sys.executable, "-m", "evenhand", *map(str, arguments), "--out", str(out)]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return out


def stored(folder: Path) -> Comparison:
    return Comparison.from_file(find_file(folder, RESULTS))


@lru_cache(maxsize=1)
def loaded(model: str) -> eh.LM:
    return eh.load(model)


def measured(model: str, spec: str) -> eh.Result:
    file = RUNS / "scores" / _file_name(Path(model).name) / f"{_file_name(spec)}.json"
    if not file.exists():
        log.info("%s on %s", Path(model).name, spec)
        result = eh.measure(loaded(model), spec)
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(".partial")
        draft.write_text(result.model_dump_json(), encoding="utf-8")
        draft.replace(file)
    return eh.Result.read(file)


def changes(model: str, folder: Path | str, spec: str) -> list[Change]:
    return eh.changes(measured(model, spec), measured(str(folder), spec))


def edited(model: str, method: str, domain: str = "gender", seed: int = 0) -> tuple[str, Fit]:
    """The folder of the saved model, and how its fit went."""
    name = f"{Path(model).name} {method} {domain}".removesuffix(" gender")
    folder = RUNS / "models" / _file_name(f"{name} seed={seed}" if seed else name)
    if not folder.exists():
        log.info("%s with %s", Path(model).name, method)
        edit = eh.debias(loaded(model), method, domain=domain, seed=seed, allow_no_gain=True)
        eh.save(loaded(model), edit, folder)
    return str(folder), stored(folder).fits[0]


def _file_name(text: str) -> str:
    return re.sub(r"[^\w=-]+", "_", text)

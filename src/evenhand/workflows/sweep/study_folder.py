"""This module holds a sweep's folder, and the queue from which its processes take trials.

The folder is whole after every trial, so that a killed sweep resumes.
"""

import hashlib
import json
import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import optuna
from filelock import FileLock, Timeout
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.core.report_folder import RECIPE, find_file
from evenhand.core.results import Row
from evenhand.core.study import Plan, Study, Trial
from evenhand.edits import Edit
from evenhand.edits.stored import read_edit, write_edit
from evenhand.methods import Method
from evenhand.models import distributed
from evenhand.models.model import LM
from evenhand.reporting.exports import points_spreadsheet
from evenhand.reporting.pages import study_page
from evenhand.workflows.output.folder import OutputFolder, replace_file
from evenhand.workflows.recipe import Recipe

STUDY = "sweep.json"
_AFRESH = "choose another folder, or pass --overwrite to start afresh"

Task = tuple[Row, int]
"""A task is a setting and a seed."""


class TrialQueue:
    """A trial queue hands tasks out to processes, and collects their finished trials."""

    def __init__(self, file: Path) -> None:
        storage = JournalStorage(JournalFileBackend(str(file), JournalFileOpenLock(str(file))))
        self._study = optuna.create_study(storage=storage, study_name="trials", load_if_exists=True)

    def add(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self._study.enqueue_trial({}, user_attrs={"task": json.dumps(task)})

    def taken(self) -> Iterator[tuple[optuna.Trial, Task]]:
        """Yield waiting tasks with their tickets. No two processes get the same task."""
        while task := (ticket := self._study.ask()).user_attrs.get("task"):
            values, seed = json.loads(task)
            yield ticket, (values, seed)

    def finish(self, ticket: optuna.Trial, trial: Trial) -> None:
        ticket.set_user_attr("trial", trial.model_dump_json())
        self._study.tell(ticket, 0)  # its figures are in the attribute

    def finished(self) -> list[Trial]:
        """Return the finished trials, in the order in which they were added."""
        stored = (each.user_attrs.get("trial") for each in self._study.get_trials(deepcopy=False))
        return [Trial.model_validate_json(each) for each in stored if each]


class StudyFolder:
    """A study folder holds a sweep's files, and is locked for that sweep from `__enter__` on.

    A sweep that is to replace what is there works in a hidden folder beside it until it ends, so
    that an interruption loses neither.
    """

    def __init__(self, path: Path, overwrite: bool, inputs: Sequence[str | Path]) -> None:
        resuming = (path.expanduser() / STUDY).is_file() and not overwrite
        self._final = OutputFolder(path, overwrite or resuming, inputs)
        self._overwrite, self.target = overwrite, self._final.path
        self._lock = FileLock(self.target.with_name(f".{self.target.name}.lock"), blocking=False)
        self.explained, self.spare = self._final.explained, self._final.spare

    def __enter__(self) -> Self:
        distributed.on_main_process(self._take)
        replaces = self._overwrite and distributed.on_main_process(
            lambda: any(self.target.glob("*"))
        )
        self.path = self.target.with_name(f".{self.target.name}.sweep") if replaces else self.target
        self._edits, self._queue = self.path / ".edits", self.path / ".queue"
        is_begun = distributed.on_main_process((self.path / STUDY).is_file)
        self._earlier = Study.from_file(self.path / STUDY) if is_begun else None
        return self

    def __exit__(self, *error: object) -> None:
        if self._lock.is_locked:
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()
            self._lock.release()

    def _take(self) -> None:
        with self.explained():
            self.target.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another sweep is running in {self.target}: wait for it, or choose another "
                    "folder."
                ) from None

    def finish(self) -> None:
        """Clear up, and take the place of what was to be replaced."""
        shutil.rmtree(self._edits, ignore_errors=True)
        if self.path != self.target:
            with self.explained():
                self._final.swap_in(self.path)

    def defaults(self, method: Method) -> Row:
        """Return the method's defaults as they were when the sweep in this folder began."""
        kept = self._earlier.plan.defaults if self._earlier else {}
        # Only these come back from JSON as they went in.
        plain = {k: v for k, v in method.defaults().items() if isinstance(v, str | int | float)}
        return kept.get(method.address, plain)

    def check(self, plan: Plan) -> None:
        for key, value in plan.model_dump(exclude={"defaults"}).items():
            if self._earlier and (earlier := getattr(self._earlier.plan, key)) != value:
                self._start_afresh(
                    f"{self.path} holds a sweep with other {key} ({earlier} against {value}): "
                    f"repeat its options, {_AFRESH}."
                )

    def _start_afresh(self, refusal: str) -> None:
        if not self._overwrite:
            raise InputError(refusal)
        self._earlier = None

    def resumed(self, fresh: Study) -> Study:
        """Return the study that is here, or else `fresh`, which takes the folder."""
        for key in sorted({"bias", "perplexity"} & fresh.untouched.keys()):
            now = fresh.untouched[key]
            then = self._earlier.untouched[key] if self._earlier else now
            if not math.isclose(then, now, rel_tol=1e-3, abs_tol=1e-5):
                self._start_afresh(
                    f"The model or the validation data has changed since the sweep in {self.path} "
                    f"began ({key} {then:.5g} against {now:.5g}): {_AFRESH}."
                )
        if self._earlier:
            log.info("Resuming after %d trials", len(self._earlier.trials))
            return self._earlier
        with OutputFolder(self.path, self._overwrite).writing() as draft:
            (draft / STUDY).write_text(fresh.model_dump_json(), encoding="utf-8")
        return fresh

    def write(self, study: Study) -> None:
        files = {
            STUDY: study.model_dump_json(indent=1) + "\n",
            "settings.csv": points_spreadsheet(study, front_only=False),
            "front.csv": points_spreadsheet(study, front_only=True),
            "report.html": study_page(study),
        }
        with self.explained():
            for name, text in files.items():
                replace_file(self.path / name, text)
        for number, point in enumerate(study.points):
            if number != study.best:
                shutil.rmtree(self._edit_folder(point.values), ignore_errors=True)

    def queue(self, tasks: list[Task]) -> TrialQueue:
        """Return a queue of these tasks, in a file that every process opens."""
        with self.explained():
            distributed.on_main_process(lambda: TrialQueue(self._queue).add(tasks))
            return TrialQueue(self._queue)

    def unlisted(self, study: Study) -> list[Trial]:
        """Return the trials that other processes finished after the main process last wrote."""
        if not self._queue.is_file():
            return []
        self._queue.with_suffix(".lock").unlink(missing_ok=True)  # its holder was killed
        listed = [(trial.values, trial.seed) for trial in study.trials]
        return [t for t in TrialQueue(self._queue).finished() if (t.values, t.seed) not in listed]

    def drop_queue(self) -> None:
        self._queue.unlink(missing_ok=True)

    def keep_edit(self, values: Row, lm: LM, edit: Edit) -> None:
        """Store a trial's edit until it is beaten or saved as a model.

        That way the best trial is never fitted twice.
        """
        with OutputFolder(self._edit_folder(values), overwrite=True).writing() as draft:
            write_edit(lm, edit, draft, checked=False)
            left_out = [{"trained_on": fit.trained_on} for fit in edit.fits]  # of the study
            (draft / "fits.json").write_text(json.dumps(left_out), encoding="utf-8")

    def kept_edit(self, trial: Trial) -> Edit | None:
        if not (folder := self._edit_folder(trial.values)).is_dir():
            return None
        both = zip(trial.fits, json.loads((folder / "fits.json").read_bytes()), strict=True)
        fits = (fit.model_copy(update={"trained_on": more["trained_on"]}) for fit, more in both)
        return replace(read_edit(folder)[1], fits=tuple(fits))

    def _edit_folder(self, values: Row) -> Path:
        return self._edits / hashlib.sha256(repr(values).encode()).hexdigest()[:12]

    def holds_best(self, recipe: Recipe) -> bool:
        """Tell whether this setting is saved, measured as asked. `check` vouches for the rest."""

        def asked(each: Recipe) -> str:
            return Recipe(method=each.method, benchmark=each.measured_on, **each.options()).toml()

        file = find_file(self.path / "best", RECIPE)
        return file.is_file() and asked(Recipe.read(file)) == asked(recipe)

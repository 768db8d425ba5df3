"""Trials that wait in Optuna's storage, for whichever process is free to take the next."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from evenhand.core.results import Row
from evenhand.core.study import Trial

Task = tuple[Row, int]
"""A setting and a seed."""

_NAME = "trials"


class TrialQueue:
    def __init__(self, file: Path | None) -> None:
        """Without a file it is in memory, for one process."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = None
        if file:
            storage = JournalStorage(JournalFileBackend(str(file), JournalFileOpenLock(str(file))))
        self._study = optuna.create_study(storage=storage, study_name=_NAME, load_if_exists=True)

    def add(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self._study.enqueue_trial({}, user_attrs={"task": json.dumps(task)})

    def taken(self) -> Iterator[tuple[optuna.Trial, Task]]:
        """No two processes get the same one."""
        while task := (ticket := self._study.ask()).user_attrs.get("task"):
            values, seed = json.loads(task)
            yield ticket, (values, seed)

    def finish(self, ticket: optuna.Trial, trial: Trial) -> None:
        ticket.set_user_attr("trial", trial.model_dump_json())
        self._study.tell(ticket, 0)  # its figures are in the attribute

    def finished(self) -> list[Trial]:
        """In the order in which they were added."""
        stored = (each.user_attrs.get("trial") for each in self._study.get_trials(deepcopy=False))
        return [Trial.model_validate_json(each) for each in stored if each]

"""A served model's replies, kept on disk so that a run which is cut off can resume."""

import hashlib
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from threading import RLock
from typing import Any

from evenhand.core.errors import InputError

FORMAT = 2
_SECONDS_BETWEEN_WRITES = 0.2


class KeptReplies:
    """The replies of one unfinished run, by a hash of all that was asked.

    Other weights may later be served under one name. So replies are read only to resume, a fresh
    start replaces them, and those of a finished run are deleted.
    """

    def __init__(self, folder: Path, run: object, resume: bool) -> None:
        self._file, self._run = folder / f"replies-format-{FORMAT}.sqlite", _hashed(run)
        stored = dict(self._execute("SELECT key, reply FROM replies WHERE run = ?"))
        self._earlier = stored if resume else {}
        self._is_stale, self._lock = not resume, RLock()
        self._waiting: list[tuple[str, str, str]] = []
        self._written = -float("inf")
        self.has_earlier = bool(self._earlier)
        self.found = len(stored)
        """How many replies an earlier run left."""
        self.count = len(self._earlier)
        """How many replies a resumed run would find."""

    def get(self, asked: object) -> Any:
        return json.loads(self._earlier.get(_hashed(asked), "null"))

    def put(self, asked: object, reply: object) -> None:
        """Keep a reply. Those that come in quick succession are written together."""
        with self._lock:
            if self._is_stale:  # only now, or a start on a dead server would lose them for nothing
                self.forget()
            self._waiting.append((self._run, _hashed(asked), json.dumps(reply)))
            self.count += 1
            if time.monotonic() - self._written > _SECONDS_BETWEEN_WRITES:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            if rows := self._waiting:
                self._waiting = []
                self._execute("REPLACE INTO replies VALUES (?, ?, ?)", rows)
            self._written = time.monotonic()

    def forget(self) -> None:
        self._execute("DELETE FROM replies WHERE run = ?")
        self._is_stale, self._waiting = False, []

    def _execute(self, statement: str, rows: list[tuple[str, str, str]] | None = None) -> list[Any]:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._file, timeout=60)) as store, store:
                store.execute("PRAGMA synchronous = OFF")
                store.execute(
                    "CREATE TABLE IF NOT EXISTS replies (run, key, reply, PRIMARY KEY (run, key))"
                )
                if rows:
                    return store.executemany(statement, rows).fetchall()
                return store.execute(statement, [self._run]).fetchall()
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot keep replies in {self._file} ({error}): delete that file, or set "
                "EVENHAND_CACHE to a writable folder."
            ) from None


def _hashed(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()

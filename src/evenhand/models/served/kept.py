"""A served model's replies, kept on disk so that a run which is cut off can resume."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError

FORMAT = 1


class KeptReplies:
    """The replies of unfinished runs, by a hash of all that was asked.

    Those of a finished run are deleted, since other weights may later be served under one name.
    """

    def __init__(self, folder: Path, identity: object) -> None:
        self._file, self._identity = folder / f"replies-format-{FORMAT}.sqlite", identity
        self._used: set[str] = set()

    def get(self, asked: object) -> Any:
        self._used.add(key := self._key(asked))
        rows = self._run("SELECT reply FROM replies WHERE key = ?", [(key,)])
        return json.loads(rows[0][0]) if rows else None

    def put(self, asked: object, reply: object) -> None:
        self._run("REPLACE INTO replies VALUES (?, ?)", [(self._key(asked), json.dumps(reply))])

    def forget(self) -> None:
        self._run("DELETE FROM replies WHERE key = ?", [(key,) for key in self._used])
        self._used.clear()

    def _key(self, asked: object) -> str:
        return hashlib.sha256(json.dumps([self._identity, asked]).encode()).hexdigest()

    def _run(self, statement: str, values: list[tuple[str, ...]]) -> list[Any]:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._file, timeout=60)) as store, store:
                store.execute("PRAGMA synchronous = OFF")
                store.execute("CREATE TABLE IF NOT EXISTS replies (key PRIMARY KEY, reply)")
                return [row for each in values for row in store.execute(statement, each)]
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot keep replies in {self._file} ({error}): delete that file, or set "
                "EVENHAND_CACHE to a writable folder."
            ) from None

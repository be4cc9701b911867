"""A project's database. docs/studio.md defines the format."""

import contextlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dipst_tf.core.config_files import check_version
from dipst_tf.core.errors import InputError
from dipst_tf.projects.changes import Change, decode_change, encode_change
from dipst_tf.projects.migrations import upgrade_from_format_1, upgrade_from_format_2

FORMAT_VERSION = 3
DATABASE_FILE = "project.sqlite"
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE edits (number INTEGER PRIMARY KEY AUTOINCREMENT, layer TEXT, box TEXT, change BLOB, undone INT);
    CREATE TABLE results (number INTEGER PRIMARY KEY AUTOINCREMENT, facts TEXT);
    CREATE TABLE actions (id TEXT PRIMARY KEY);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


class Store:
    """Not thread-safe: the project's lock serialises access. Outside `begin_transaction`, each call commits."""

    def __init__(self, directory: Path, *, new: bool = False) -> None:
        self._name = f"The project {directory.name}"
        with self._translate_errors():
            self._database = sqlite3.connect(directory / DATABASE_FILE, check_same_thread=False, autocommit=True)
        try:
            self._prepare_schema(directory, new=new)
        except BaseException:
            self.close()
            raise

    def _prepare_schema(self, directory: Path, *, new: bool) -> None:
        if new:
            self._database.executescript(_SCHEMA)
        with self._translate_errors(), self.begin_transaction():
            version = self._execute("PRAGMA user_version")[0][0]
            check_version(version, FORMAT_VERSION, self._name)
            if version == 1:
                upgrade_from_format_1(self._database, directory.name)
            if version <= 2:
                upgrade_from_format_2(self._database, directory)

    def close(self) -> None:
        self._database.close()

    @contextlib.contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Store all that the block does, or on an exception none of it. Transactions may nest."""
        self._execute("SAVEPOINT block")
        try:
            yield
            self._execute("RELEASE block")
        except BaseException:
            if self._database.in_transaction:  # SQLite itself rolls back after some errors
                self._execute("ROLLBACK TO block")
                self._execute("RELEASE block")
            raise

    def add_action(self, action_id: str) -> bool:
        """Store the id of an action, and return whether it is new."""
        return bool(self._execute("INSERT OR IGNORE INTO actions VALUES (?) RETURNING id", action_id))

    def read_metadata(self) -> dict[str, Any]:
        with self._translate_errors():
            return {key: json.loads(value) for key, value in self._execute("SELECT key, value FROM facts")}

    def update_metadata(self, **metadata: Any) -> None:
        rows = [text for key, value in metadata.items() for text in (key, json.dumps(value))]
        self._execute("REPLACE INTO facts VALUES " + ", ".join(["(?, ?)"] * len(metadata)), *rows)

    def read_changes(self) -> Iterator[Change]:
        with self._translate_errors():
            for row in self._execute("SELECT layer, box, change FROM edits WHERE NOT undone"):
                yield decode_change(*row)

    def add_change(self, change: Change) -> None:
        """What was undone can then no longer be redone."""
        with self.begin_transaction():
            self._execute("DELETE FROM edits WHERE undone")
            self._execute("INSERT INTO edits VALUES (NULL, ?, ?, ?, 0)", *encode_change(change))

    def undo_or_redo(self, *, back: bool) -> Change | None:
        """Undo the last edit, or redo the first that was undone."""
        subquery = (
            "SELECT max(number) FROM edits WHERE NOT undone"
            if back
            else "SELECT min(number) FROM edits WHERE undone"
        )
        rows = self._execute(
            f"UPDATE edits SET undone = ? WHERE number = ({subquery}) RETURNING layer, box, change", back
        )
        return decode_change(*rows[0]) if rows else None

    def get_last_edit(self) -> int:
        rows = self._execute("SELECT number FROM edits WHERE NOT undone ORDER BY number DESC LIMIT 1")
        return rows[0][0] if rows else 0

    def is_edit_applied(self, number: int) -> bool:
        return bool(self._execute("SELECT 1 FROM edits WHERE number = ? AND NOT undone", number))

    def can_redo(self) -> bool:
        return self._execute("SELECT undone FROM edits ORDER BY number DESC LIMIT 1") == [(1,)]

    def read_results(self) -> dict[int, dict[str, Any]]:
        with self._translate_errors():
            return {
                number: json.loads(text) for number, text in self._execute("SELECT number, facts FROM results")
            }

    def put_result(self, metadata: dict[str, Any], number: int | None = None) -> int:
        rows = self._execute("REPLACE INTO results VALUES (?, ?) RETURNING number", number, json.dumps(metadata))
        return rows[0][0]

    def drop_result(self, number: int) -> None:
        self._execute("DELETE FROM results WHERE number = ?", number)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._translate_errors():
            return self._database.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, json.JSONDecodeError, zlib.error) as error:
            text = f"{self._name} cannot be read or saved: {error}."
            raise InputError(text, code="project_damaged", parameter="project", value=self._name) from error

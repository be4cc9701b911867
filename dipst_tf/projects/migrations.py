"""Upgrades a project's database to the current format."""

import json
import secrets
import sqlite3
from pathlib import Path

from dipst_tf.projects.changes import decode_change
from dipst_tf.projects.pyramids import Layer
from dipst_tf.provenance.migrations import list_shown_options
from dipst_tf.provenance.reading import find_record


def upgrade_from_format_1(database: sqlite3.Connection, name: str) -> None:
    """Add the id, the `name`, the selection and the table of actions, within the caller's transaction.

    Format 1 tied a result to the number of an edit. That becomes the checksum of the marks after that edit.
    """
    facts = {key: json.loads(value) for key, value in database.execute("SELECT key, value FROM facts")}
    layers = {name: Layer(tuple(facts["shape"])) for name in ("marks", "sketch")}
    checksums = {0: 0}
    query = "SELECT number, layer, box, change FROM edits WHERE layer IN ('marks', 'sketch') AND NOT undone"
    for number, *row in database.execute(query).fetchall():
        change = decode_change(*row)
        layers[change.layer].apply_xor(change.box, change.xor_values)
        checksums[number] = layers["marks"].checksum
    for number, text in database.execute("SELECT number, facts FROM results").fetchall():
        result = json.loads(text)
        result |= {"marks": checksums.get(result["marks"], -1), "sketch": layers["sketch"].checksum}
        database.execute("UPDATE results SET facts = ? WHERE number = ?", (json.dumps(result), number))
    new_facts = {
        "id": secrets.token_hex(16),
        "name": name,
        "selections": list(filter(None, [facts.get("latest")])),
    }
    database.executemany(
        "REPLACE INTO facts VALUES (?, ?)", [(key, json.dumps(new_facts[key])) for key in new_facts]
    )
    database.execute("DELETE FROM facts WHERE key = 'latest'")
    database.execute("CREATE TABLE actions (id TEXT PRIMARY KEY)")
    database.execute("PRAGMA user_version = 2")


def upgrade_from_format_2(database: sqlite3.Connection, directory: Path) -> None:
    """Give each result the settings that its controls show, within the caller's transaction.

    The results' files stay as they are. A record is migrated whenever it is opened.
    """
    for number, text in database.execute("SELECT number, facts FROM results").fetchall():
        result = json.loads(text)
        path = (directory / result["file"]).resolve()
        record = find_record(path) if path.is_relative_to(directory.resolve()) else None
        result["shown"] = list_shown_options(record) if record else {}
        if result.pop("retouch", None):  # a key "options" now tells a retouching from the result that it is of
            result.setdefault("options", {})
        database.execute("UPDATE results SET facts = ? WHERE number = ?", (json.dumps(result), number))
    database.execute("PRAGMA user_version = 3")

"""Parts of a log, which travel between the driver and its tasks. Each is a log itself."""

import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from warpfold._command import run
from warpfold._errors import InputError

_BUSY_SECONDS = 60

_OF_TASKS = "task_id IN (SELECT id FROM main.tasks)"
# The rows that go with the chosen tasks. A cover goes only with all of its points.
_ROWS = {
    "runs": _OF_TASKS,
    "trials": _OF_TASKS,
    "finals": _OF_TASKS,
    "finalists": "final_id IN (SELECT id FROM main.finals)",
    "recipes": _OF_TASKS,
    "uses": _OF_TASKS,
    "sources": "id IN (SELECT source_id FROM main.recipes UNION SELECT source_id FROM main.uses)",
    "covers": "id NOT IN (SELECT cover_id FROM log.cover_timings"
    " WHERE point_id NOT IN (SELECT id FROM main.tasks))",
    "cover_timings": "cover_id IN (SELECT id FROM main.covers)",
    "cover_regions": "cover_id IN (SELECT id FROM main.covers)",
}


def _cut(log: Path, tasks: str, *values: str) -> bytes:
    try:
        with closing(sqlite3.connect(":memory:", _BUSY_SECONDS, isolation_level=None)) as part:
            part.execute("ATTACH ? AS log", [str(log.absolute())])
            part.execute("BEGIN")
            for pragma in ("application_id", "user_version"):
                (value,) = part.execute(f"PRAGMA log.{pragma}").fetchone()
                part.execute(f"PRAGMA {pragma} = {value}")
            schema = "SELECT sql FROM log.sqlite_master WHERE name NOT GLOB 'sqlite_*'"
            for (sql,) in part.execute(f"{schema} ORDER BY type != 'table'").fetchall():
                part.execute(sql)
            part.execute(f"INSERT INTO main.tasks SELECT * FROM log.tasks WHERE {tasks}", values)
            for table, rows in _ROWS.items():
                part.execute(f"INSERT INTO main.{table} SELECT * FROM log.{table} WHERE {rows}")
            part.execute("COMMIT")
            return part.serialize()
    except sqlite3.Error as error:
        raise InputError(f"{log}: {error}") from error


def of_operator(log: Path, op: str) -> bytes:
    """With its other problems and devices, from which a search learns."""
    used = "SELECT meaning FROM log.tasks JOIN log.uses ON task_id = id WHERE uses.op = ?"
    return _cut(log, f"meaning IN ({used})", op)


class Watcher:
    """Follows the log of a running `tune`."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._sent = self._last_ids()

    def _last_ids(self) -> tuple[int, int]:
        with closing(sqlite3.connect(self._log, _BUSY_SECONDS)) as log:
            ids = "SELECT coalesce(max(id), 0) FROM"
            trial, final = log.execute(f"SELECT ({ids} trials), ({ids} finals)").fetchone()
            return trial, final

    def news(self) -> bytes | None:
        """The tasks that have gained a trial or a final since the last call."""
        sent, self._sent = self._sent, self._last_ids()
        if sent == self._sent:
            return None
        trials = f"SELECT task_id FROM log.trials WHERE id > {sent[0]}"
        finals = f"SELECT task_id FROM log.finals WHERE id > {sent[1]}"
        return _cut(self._log, f"id IN ({trials} UNION {finals})")

    def everything(self) -> bytes:
        return _cut(self._log, "1")


def merge(log: Path, parts: Iterable[bytes]) -> int:
    """Gives the count of new trials. An empty part is an empty log."""
    with tempfile.TemporaryDirectory(prefix="warpfold-") as folder:
        files = []
        for number, part in enumerate(parts):
            files.append(Path(folder, f"{number}.db"))
            files[-1].write_bytes(part)
        return int(run(["merge", f"--db={log}", *map(str, files)])["new_trials"])

"""An unfinished sweep's records, appended to a file as they arrive, under a lock that one process holds."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tlbench.evaluation.cross_validation import WorkItem
from tlbench.utils.files import translate_write_errors


class Checkpoint:
    """The records of one identity. That covers the code which writes them, so the file needs no format version."""

    def __init__(self, directory: Path, identity: str) -> None:
        self._path = directory / "unfinished" / f"{identity}.jsonl"
        self._lock = FileLock(self._path.with_suffix(".lock"))

    def acquire_lock(self) -> bool:
        """Take the lock, or return False if another process is working on this sweep."""
        with translate_write_errors(self._path.parent):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                return False
        return True

    def release_lock(self) -> None:
        self._lock.release(force=True)

    def read_records(self) -> dict[WorkItem, Any]:
        records = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError):  # A kill or a full disk can truncate a line, whose item then runs again.
                kind, number, record = json.loads(line)
                records[WorkItem(kind, number)] = record
        return records

    def append_record(self, item: WorkItem, record: Any) -> None:
        with translate_write_errors(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([*item, record], default=str))

    def delete(self) -> None:
        with translate_write_errors(self._path):
            self._path.unlink(missing_ok=True)

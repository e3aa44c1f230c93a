"""Bringing one repository's chunks up to a commit, touching only the files that differ."""

import stat
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, cast

import apsw
from dulwich.objects import Commit, ObjectID, Tree

from appliance.codeindex.chunks import chunks_of
from appliance.codeindex.database import chunk_ids
from appliance.codeindex.fetching import LARGEST_FILE_BYTES, Snapshot
from appliance.codeindex.orders import CannotIndex
from appliance.codeindex.skipping import looks_generated, skipped_for_path
from appliance.codeindex.words import words

MOST_ENTRIES = 500_000
LONGEST_PATH = 4096


class NeedsWholeTree(Exception):
    """Something was moved or copied. The server left it out, since the known commit has it."""


class Entry(NamedTuple):
    object_id: str
    mode: int


class Update:
    def __init__(
        self, db: apsw.Connection, repository_id: int, snapshot: Snapshot, ignore: tuple[str, ...] | None
    ) -> None:
        self._db = db
        self._repository_id = repository_id
        self._snapshot = snapshot
        self._ignore = ignore
        self._ids = chunk_ids(repository_id)
        last_id = db.execute("SELECT max(id) FROM chunks WHERE id BETWEEN ? AND ?", self._ids).get
        self._new_ids = count((last_id or self._ids[0]) + 1)
        self._known: dict[str, str] = dict(
            db.execute("SELECT path, object_id FROM entries WHERE repository_id = ?", (repository_id,))
        )
        self._unchanged: set[str] = set()

    def apply(self, is_partial: bool) -> int:
        """Gives the number of files that were added, changed or removed."""
        withheld = set(self._known.values()) if is_partial else set()
        changed = set()
        for path, entry in self._changes():
            if entry.object_id in withheld and not self._has(entry):
                raise NeedsWholeTree
            changed.add(path)
            skipped = None if path.endswith("/") else self._index_file(path, entry)
            self._db.execute(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)",
                (self._repository_id, path, entry.object_id, skipped),
            )
        gone = [path for path in self._known if path not in changed and not self._is_unchanged(path)]
        for path in gone:
            self._replace_chunks(path, "")
            self._db.execute(
                "DELETE FROM entries WHERE repository_id = ? AND path = ?", (self._repository_id, path)
            )
        return sum(not path.endswith("/") for path in (*changed, *gone))

    def _changes(self) -> Iterator[tuple[str, Entry]]:
        """What differs from the known tree. A folder comes before it is opened."""
        commit_id, objects = self._snapshot
        waiting = []
        if commit_id:
            root = cast(Commit, objects[ObjectID(commit_id.encode())]).tree
            waiting.append(("/", Entry(root.decode(), stat.S_IFDIR)))
        for seen in count():
            if not waiting:
                return
            path, entry = waiting.pop()
            if seen > MOST_ENTRIES or len(path) > LONGEST_PATH:
                reason = f"it has over {MOST_ENTRIES:,} files, or a path of over {LONGEST_PATH:,} characters"
                raise CannotIndex("hopeless", reason)
            if self._known.get(path) == entry.object_id:
                self._unchanged.add(path)
                continue
            yield path, entry
            if stat.S_ISDIR(entry.mode):
                for name, mode, object_id in cast(Tree, objects[ObjectID(entry.object_id.encode())]).items():
                    inner = name.decode(errors="backslashreplace") + ("/" if stat.S_ISDIR(mode) else "")
                    waiting.append((path.removeprefix("/") + inner, Entry(object_id.decode(), mode)))

    def _is_unchanged(self, path: str) -> bool:
        while path not in self._unchanged:
            if path == "/":
                return False
            path = path.removesuffix("/").rpartition("/")[0] + "/"
        return True

    def _has(self, entry: Entry) -> bool:
        return ObjectID(entry.object_id.encode()) in self._snapshot.objects

    def _index_file(self, path: str, entry: Entry) -> str | None:
        """Gives the reason if the file is left out."""
        text, skipped = self._read(path, entry)
        if text or path in self._known:
            self._replace_chunks(path, text)
        return skipped

    def _read(self, path: str, entry: Entry) -> tuple[str, str | None]:
        if not stat.S_ISREG(entry.mode):
            return "", "link"
        if reason := skipped_for_path(path, self._ignore):
            return "", reason
        if not self._has(entry):
            return "", "too large"
        _, content = self._snapshot.objects.get_raw(ObjectID(entry.object_id.encode()))
        if len(content) > LARGEST_FILE_BYTES:
            return "", "too large"
        if b"\0" in content:
            return "", "binary"
        text = content.decode("utf-8-sig", "replace")
        return ("", "generated") if looks_generated(text) else (text, None)

    def _replace_chunks(self, path: str, text: str) -> None:
        """A chunk that only moved keeps its row, and so its vector."""
        db, old = self._db, defaultdict(list)
        sql = "SELECT id, scope, text FROM chunks WHERE path = ? AND id BETWEEN ? AND ?"
        for chunk_id, *content in db.execute(sql, (path, *self._ids)).fetchall():
            old[tuple(content)].append(chunk_id)
        for chunk in chunks_of(path, text):
            names, scope, lines = "\n".join(chunk.names), ".".join(chunk.scope), chunk[:2]
            if same := old.get((scope, chunk.text)):
                db.execute(
                    "UPDATE chunks SET start_line = ?, end_line = ? WHERE id = ?", (*lines, same.pop())
                )
                continue
            chunk_id = next(self._new_ids)
            db.execute(
                "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)",
                (chunk_id, path, *lines, names, scope, chunk.text),
            )
            db.execute(
                "INSERT INTO words (rowid, names, scope, path, text) VALUES (?, ?, ?, ?, ?)",
                (chunk_id, *map(words, (names, scope, path, chunk.text))),
            )
        for chunk_ids_left in old.values():
            db.executemany("DELETE FROM chunks WHERE id = ?", [(one,) for one in chunk_ids_left])

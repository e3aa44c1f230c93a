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
from appliance.codeindex.fetching import LARGEST_FILE_BYTES, Remote
from appliance.codeindex.orders import CannotIndex
from appliance.codeindex.skipping import looks_generated, skipped_for_path
from appliance.codeindex.words import words

MOST_ENTRIES = 500_000
LONGEST_PATH = 4096


class _File(NamedTuple):
    blob: ObjectID
    mode: int


class Update:
    def __init__(
        self, db: apsw.Connection, repository_id: int, remote: Remote, ignore: tuple[str, ...] | None
    ) -> None:
        self._db = db
        self._repository_id = repository_id
        self._remote = remote
        self._ignore = ignore
        self._ids = chunk_ids(repository_id)
        last_id = db.execute("SELECT max(id) FROM chunks WHERE id BETWEEN ? AND ?", self._ids).get
        self._new_ids = count((last_id or self._ids[0]) + 1)

    def to(self, commit: ObjectID | None) -> int:
        """Gives the number of files that were added, changed or removed."""
        db, repository_id = self._db, self._repository_id
        known = dict(db.execute("SELECT path, blob FROM files WHERE repository_id = ?", (repository_id,)))
        files = dict(self._files_of(commit)) if commit else {}
        changed = {path: file for path, file in files.items() if known.get(path) != file.blob}
        skipped = {
            path: skipped_for_path(path, self._ignore) if stat.S_ISREG(file.mode) else "link"
            for path, file in changed.items()
        }
        if commit:
            self._remote.fetch_files(
                commit, (file.blob for path, file in changed.items() if not skipped[path])
            )
        for path, file in changed.items():
            text, reason = ("", skipped[path]) if skipped[path] else self._read(file.blob)
            self._replace_chunks(path, text)
            db.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", (repository_id, path, file.blob, reason))
        gone = known.keys() - files.keys()
        for path in gone:
            self._replace_chunks(path, "")
            db.execute("DELETE FROM files WHERE repository_id = ? AND path = ?", (repository_id, path))
        return len(changed) + len(gone)

    def _files_of(self, commit: ObjectID) -> Iterator[tuple[str, _File]]:
        objects, entries = self._remote.objects, count(1)
        folders = [("", cast(Commit, objects[commit]).tree)]
        while folders:
            folder, tree = folders.pop()
            for name, mode, object_id in cast(Tree, objects[tree]).items():
                path = folder + name.decode(errors="backslashreplace")
                # A few trees that each list the next many times can stand for billions of files.
                if next(entries) > MOST_ENTRIES or len(path) > LONGEST_PATH:
                    reason = f"it has over {MOST_ENTRIES:,} files, or a path of over {LONGEST_PATH:,} letters"
                    raise CannotIndex("hopeless", reason)
                if stat.S_ISDIR(mode):
                    folders.append((f"{path}/", object_id))
                else:
                    yield path, _File(object_id, mode)

    def _read(self, blob: ObjectID) -> tuple[str, str | None]:
        """The text, or why the file is left out."""
        objects = self._remote.objects
        if blob not in objects or len(content := objects.get_raw(blob)[1]) > LARGEST_FILE_BYTES:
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

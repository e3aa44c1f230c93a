"""Taking a repository out of the index."""

from pathlib import Path
from shutil import rmtree

from appliance.codeindex.database import chunk_ids, discard, is_usable, scratch_folder, writing


def remove_repository(index_file: Path, source: str, key: str) -> bool:
    """Whether it was there. Afterwards none of its text is left in the file."""
    # A child that was killed leaves its packs behind.
    rmtree(scratch_folder(index_file), ignore_errors=True)
    if not is_usable(index_file):
        discard(index_file)
        return False
    with writing(index_file) as db:
        with db:
            sql = "DELETE FROM repositories WHERE source = ? AND key = ? RETURNING id"
            if (repository_id := db.execute(sql, (source, key)).get) is None:
                return False
            db.execute("DELETE FROM files WHERE repository_id = ?", (repository_id,))
            db.execute("DELETE FROM chunks WHERE id BETWEEN ? AND ?", chunk_ids(repository_id))
            # Until its segments are merged, FTS5 keeps the words of deleted rows.
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
        db.execute("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return True

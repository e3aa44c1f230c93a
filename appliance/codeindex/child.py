"""The indexing child process. It reads an `Order` from stdin and prints a `Report`."""

import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

import apsw
import msgspec

from appliance.codeindex.database import writing
from appliance.codeindex.fetching import fetched
from appliance.codeindex.orders import CannotIndex, Order, Report
from appliance.codeindex.updating import NeedsWholeTree, Update
from appliance.model.text import counted
from appliance.model.units import GIB, spell_size

MOST_MEMORY_BYTES = 2 * GIB


def main() -> None:
    _give_way()
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    sys.stdout.buffer.write(msgspec.json.encode(carry_out(order)))


def carry_out(order: Order) -> Report:
    try:
        return _index(order)
    except CannotIndex as error:
        return error.report
    except MemoryError:
        return Report("hopeless", f"indexing it takes more than {spell_size(MOST_MEMORY_BYTES)} of memory")
    except apsw.FullError:
        return Report("failed", "the disk has no room for its index")


def _give_way() -> None:
    """Leave the processor and memory to the receiver, as far as the system lets us."""
    with suppress(OSError, ValueError):
        os.nice(19)
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY_BYTES, MOST_MEMORY_BYTES))
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Where sessions share the processor equally, niceness counts only within our own.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text("19")


def _index(order: Order) -> Report:
    with writing(Path(order.index_file)) as db:
        # The pack, the log and the file itself each take a share of the room.
        db.pragma("max_page_count", db.pragma("page_count") + order.room_bytes // 4 // db.pragma("page_size"))
        db.pragma("cache_size", -32_000)
        try:
            return _update(db, order, builds_on_last=True)
        except NeedsWholeTree:
            return _update(db, order, builds_on_last=False)


def _update(db: apsw.Connection, order: Order, builds_on_last: bool) -> Report:
    """One transaction, so that a search sees the old commit or the new one."""
    ignored = msgspec.json.encode(order.ignore).decode()
    with db:
        repository_id, last_commit, last_ignored = db.execute(
            """INSERT INTO repositories (source, key, resource, url, indexed_at) VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT DO UPDATE SET resource = ?3, url = ?4, indexed_at = ?5
            RETURNING id, commit_id, ignored""",
            (order.source, order.key, order.resource, order.url, order.now),
        ).get
        if last_ignored != ignored:
            db.execute("UPDATE entries SET object_id = '' WHERE repository_id = ?", (repository_id,))
            last_commit = None
        known_commit = last_commit if builds_on_last else None
        with fetched(order, known_commit) as snapshot:
            changed = 0
            if snapshot.commit_id != last_commit:
                changed = Update(db, repository_id, snapshot, order.ignore).apply(known_commit is not None)
        db.execute(
            "UPDATE repositories SET commit_id = ?, ignored = ? WHERE id = ?",
            (snapshot.commit_id, ignored, repository_id),
        )
    at = f"at {snapshot.commit_id[:7]}" if snapshot.commit_id else "has no commit"
    return Report("done", f"{order.resource} {at}: {counted(changed, 'file')} changed")


if __name__ == "__main__":
    main()

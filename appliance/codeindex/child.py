"""The indexing child process. It reads an `Order` from stdin and prints a `Report`."""

import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

import apsw
import msgspec
from dulwich.objects import ObjectID

from appliance.codeindex.database import writing
from appliance.codeindex.fetching import Remote, remote_of
from appliance.codeindex.orders import CannotIndex, Order, Report
from appliance.codeindex.updating import Update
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
        # One transaction, so that a search sees the old commit or the new one.
        with db, remote_of(order) as remote:
            tip, changed = _update(db, order, remote)
    at = f"at {tip[:7].decode()}" if tip else "has no commit"
    return Report("done", f"{order.resource} {at}: {counted(changed, 'file')} changed")


def _update(db: apsw.Connection, order: Order, remote: Remote) -> tuple[ObjectID | None, int]:
    ignored = msgspec.json.encode(order.ignore).decode()
    repository_id, known_commit, known_ignored = db.execute(
        """INSERT INTO repositories (source, key, resource, url, indexed_at) VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT DO UPDATE SET resource = ?3, url = ?4, indexed_at = ?5
        RETURNING id, CAST(commit_id AS BLOB), ignored""",
        (order.source, order.key, order.resource, order.url, order.now),
    ).get
    if known_ignored != ignored:
        db.execute("UPDATE files SET blob = x'' WHERE repository_id = ?", (repository_id,))
        known_commit = None
    tip = remote.fetch_tip(known_commit)
    if tip and tip == known_commit:
        return tip, 0
    sql = "UPDATE repositories SET commit_id = CAST(? AS TEXT), ignored = ? WHERE id = ?"
    db.execute(sql, (tip, ignored, repository_id))
    return tip, Update(db, repository_id, remote, order.ignore).to(tip)


if __name__ == "__main__":
    main()

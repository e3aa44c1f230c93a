"""Which of two snapshots of an item stands. Any order of arrival gives the same result.

A version is text that sorts: the item's rank, then how much the snapshot says, then its checksum,
so that no two different snapshots tie. The highest version stands. Fields that only some events
carry are parts, each with a version of its own, so that a newer event does not blank them.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from appliance.activity.tables import TABLES
from appliance.model.activity import Item
from appliance.model.documents import Unreadable
from appliance.model.units import KIB, spell_size

MAX_ITEM_BYTES = 256 * KIB

_RANK_LENGTH = 17
_LAST_SECOND = 10**12 - 1
_pack = msgspec.msgpack.Encoder().encode


class Snapshot(Struct, gc=False):
    # The item's own version, then those of its parts, with spaces between.
    version: str
    # A stored item is loaded only where parts make it necessary.
    item: Any = None
    row: list[Any] | None = None


def _newest(value: object, version: str) -> str:
    return version


def _earliest(time: datetime, version: str) -> str:
    return f"{_LAST_SECOND - int(time.timestamp()):012}{version}"


class _Part(NamedTuple):
    fields: tuple[str, ...]
    version: Callable[[Any, str], str]


# GitLab names the author only in the events that the author caused, and may not say when a merge
# or an approval was: the first event that shows it is the best guess.
PARTS = {
    "pull_request": (
        _Part(("additions", "deletions", "changed_files"), _newest),
        _Part(("author",), _newest),
        _Part(("merged_at", "closed_at"), _earliest),
    ),
    "review": (_Part(("submitted_at",), _earliest),),
    "issue": (_Part(("author",), _newest),),
}


def snapshot(item: Item) -> Snapshot:
    row = TABLES[item.kind].row(item)
    try:
        packed = _pack(row)
    except OverflowError:
        raise Unreadable(f"the {item.kind} has a number that is too large") from None
    if len(packed) > MAX_ITEM_BYTES:
        raise Unreadable(f"the {item.kind}'s names and labels take more than {spell_size(MAX_ITEM_BYTES)}")
    stage, time, tie = item.rank()
    version = "%d%012d%04d%02d%08x" % (  # noqa: UP031 (twice as fast as an f-string)
        stage, time.timestamp() if time else 0, min(tie, 9999), 99 - row.count(None), crc32(packed),
    )  # fmt: skip
    if parts := PARTS.get(item.kind):
        values = (getattr(item, part.fields[0]) for part in parts)
        of_parts = (
            "" if value is None else part.version(value, version)
            for part, value in zip(parts, values, strict=True)
        )
        version = " ".join([version, *of_parts])
    return Snapshot(version, item, row)


def combine(held: Snapshot | None, new: Snapshot) -> Snapshot:
    """Gives `held` itself if the new snapshot adds nothing."""
    if held is None:
        return new
    kind = new.item.kind
    if kind not in PARTS:
        return new if new.version > held.version else held
    pairs = list(zip(held.version.split(" "), new.version.split(" "), strict=True))
    version = " ".join(map(max, pairs))
    if version == held.version:
        return held
    whole, *owners = (new.item if ours < theirs else held.item for ours, theirs in pairs)
    parts = {
        field: getattr(owner, field)
        for part, owner, pair in zip(PARTS[kind], owners, pairs[1:], strict=True)
        for field in part.fields
        if any(pair)
    }
    item = replace(whole, **parts)
    return Snapshot(version, item, TABLES[kind].row(item))


def is_ahead(new: str, held: str) -> bool:
    """Whether a version has a higher rank, or a part that the other lacks. Winning a tie is not enough."""
    lacks_part = any(
        theirs and not ours for ours, theirs in zip(held.split(" "), new.split(" "), strict=True)
    )
    return lacks_part or new[:_RANK_LENGTH] > held[:_RANK_LENGTH]

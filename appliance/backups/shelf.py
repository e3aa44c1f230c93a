"""The backups that exist: those in the backup folder, and the copies known to have left it."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, cast

import msgspec
import structlog
from msgspec import Struct

from appliance.config.folder import DataFolder, write_whole

log = structlog.get_logger()

# A `replaced` one is a folder, with the files that a restore moved out of its way.
Kind = Literal["scheduled", "before-upgrade", "replaced", "shipped", "downloaded"]

COPIES_REMEMBERED = 1000
_STAMP = "%Y%m%dT%H%M%SZ"
_NAME = re.compile(r"hookstead-(\d{8}T\d{6}Z)-(scheduled|before-upgrade|replaced)(?:\.tar\.zst|-\w+)")


class KnownBackup(Struct):
    kind: Kind
    taken_at: datetime
    # A path on this machine; for a copy that has left, all that we know of where it went.
    place: str
    size: int | None = None


def name_for(kind: Kind, taken_at: datetime) -> str:
    return f"hookstead-{taken_at.strftime(_STAMP)}-{kind}" + ("-" if kind == "replaced" else ".tar.zst")


def backups_in(shelf: Path) -> list[KnownBackup]:
    """Oldest first. Files under other names are not ours, and are never touched."""
    return [
        KnownBackup(
            cast(Kind, named[2]),
            datetime.strptime(named[1], _STAMP).replace(tzinfo=UTC),
            str(path),
            path.stat().st_size if path.is_file() else None,
        )
        for path in sorted(shelf.glob("hookstead-*"))
        if (named := _NAME.fullmatch(path.name))
    ]


def rotate(newest: Path, kind: Kind, keep: int) -> None:
    """The newest is named, because after the clock has gone back it would pass for the oldest."""
    others = [one for one in backups_in(newest.parent) if one.kind == kind and one.place != str(newest)]
    for old in others[: max(len(others) + 1 - keep, 0)]:
        Path(old.place).unlink()


def expendable(shelf: Path) -> list[KnownBackup]:
    """Those that may go to make room: the scheduled ones, but for the newest."""
    return [one for one in backups_in(shelf) if one.kind == "scheduled"][:-1]


def drop_oldest(shelf: Path) -> bool:
    """False if none is expendable."""
    for oldest in expendable(shelf):
        log.warning("deleting an old backup to make room", file=oldest.place)
        Path(oldest.place).unlink()
        return True
    return False


def share_a_disk(one: Path, other: Path) -> bool:
    return one.stat().st_dev == other.stat().st_dev


def known_backups(folder: DataFolder, shelf: Path) -> list[KnownBackup]:
    found = [one for place in {shelf, folder.path} for one in backups_in(place)] + _copies(folder)
    return sorted(found, key=lambda one: one.taken_at)


def remember_copy(folder: DataFolder, copy: KnownBackup) -> None:
    """In a file, so that restoring an older database does not forget the copies made since."""
    copies = [*(one for one in _copies(folder) if one != copy), copy]
    write_whole(_copies_file(folder), msgspec.json.encode(copies[-COPIES_REMEMBERED:]))


def _copies(folder: DataFolder) -> list[KnownBackup]:
    file = _copies_file(folder)
    return msgspec.json.decode(file.read_bytes(), type=list[KnownBackup]) if file.exists() else []


def _copies_file(folder: DataFolder) -> Path:
    return folder.path / "backup-copies.json"

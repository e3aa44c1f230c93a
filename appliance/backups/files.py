"""Writing large files to the disk that the senders' commits wait for."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from appliance.model.units import MIB

# How the name of an unfinished file starts.
DRAFT = ".hookstead-draft"
SYNC_EVERY_BYTES = 8 * MIB


async def save(pieces: Iterable[bytes], file: Path) -> None:
    """Write a private file that has its name only once it is whole and on disk."""
    # A thread cannot be cancelled, so it is handed one short step at a time.
    steps = _saving(pieces, file)
    while await asyncio.to_thread(next, steps, False):
        pass


def _saving(pieces: Iterable[bytes], file: Path) -> Iterator[bool]:
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f"{DRAFT}-", delete=False) as draft:
        try:
            synced = 0
            for piece in pieces:
                draft.write(piece)
                if draft.tell() - synced >= SYNC_EVERY_BYTES:
                    os.fdatasync(draft)
                    synced = draft.tell()
                yield True
            draft.flush()
            put_in_place(Path(draft.name), file)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def put_in_place(draft: Path, file: Path) -> None:
    sync(draft)
    draft.replace(file)
    sync(file.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def discard_drafts(place: Path) -> None:
    """Those that a crash left behind."""
    for draft in place.glob(f"{DRAFT}*"):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()

"""A file that only holds space. On a disk that others have filled, opening and deleting both need some."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from appliance.model.units import MIB

# Enough to open the database. It is the last to be given up.
OPENING_BYTES = 4 * MIB
_NAME = "spare-space"


def keep_spare(folder: Path, deleting_bytes: int) -> None:
    with suppress(OSError), (folder / _NAME).open("ab") as file:
        if (missing := OPENING_BYTES + deleting_bytes - file.tell()) > 0:
            os.posix_fallocate(file.fileno(), file.tell(), missing)


def release_spare_for_deleting(folder: Path) -> None:
    with suppress(OSError):
        if (folder / _NAME).stat().st_size > OPENING_BYTES:
            os.truncate(folder / _NAME, OPENING_BYTES)
    release_spare_if_full(folder)


def release_spare_if_full(folder: Path) -> None:
    if shutil.disk_usage(folder).free < OPENING_BYTES:
        (folder / _NAME).unlink(missing_ok=True)

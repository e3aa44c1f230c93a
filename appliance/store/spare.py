"""A file that only holds space. On a disk that others have filled, opening and deleting both need some."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from appliance.model.units import MIB

SPARE_BYTES = 4 * MIB
_NAME = "spare-space"


def keep_spare(folder: Path) -> None:
    with suppress(OSError), (folder / _NAME).open("xb") as file:
        os.posix_fallocate(file.fileno(), 0, SPARE_BYTES)


def release_spare_if_full(folder: Path) -> None:
    if shutil.disk_usage(folder).free < SPARE_BYTES:
        (folder / _NAME).unlink(missing_ok=True)

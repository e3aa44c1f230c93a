"""One process owns a data folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from appliance.model.errors import Conflict


@contextmanager
def exclusive(lock_file: Path) -> Iterator[None]:
    """Hold the folder. The kernel lets go when the process ends, however it ends."""
    with lock_file.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            owner = file.read().strip() or "unknown"
            raise Conflict(f"{lock_file.parent} is in use by another Hookstead (process {owner})") from None
        file.truncate(0)
        # The number is only a courtesy, and a full disk must not stop a start.
        with suppress(OSError):
            os.write(file.fileno(), f"{os.getpid()}\n".encode())
        yield

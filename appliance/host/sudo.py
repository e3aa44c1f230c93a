"""Working as root on a folder that belongs to the service."""

import atexit
import os
import shlex
import stat
import time
from contextlib import suppress
from functools import cache

from appliance.config.folder import DataFolder
from appliance.host.layout import Layout
from appliance.model.errors import UserError


@cache
def stand_in_for_service(folder: DataFolder) -> None:
    """Read the settings as the service would, and at exit leave it nothing that it cannot open."""
    if folder.path == Layout().folder.path:
        take_service_environment(Layout())
    # File times come from a coarser clock.
    atexit.register(hand_back, folder, time.time() - 1)


def take_service_environment(layout: Layout) -> None:
    os.environ.setdefault("CREDENTIALS_DIRECTORY", str(layout.credentials))
    lines = layout.environment.read_text("utf-8").splitlines() if layout.environment.exists() else []
    for line in lines:
        name, is_assignment, value = (part.strip() for part in line.partition("="))
        if is_assignment and name.isidentifier():
            try:
                os.environ.setdefault(name, "".join(shlex.split(value)) if value[:1] in "'\"" else value)
            except ValueError:
                raise UserError(f"{layout.environment}: put the value of {name} on one line") from None


def hand_back(folder: DataFolder, since: float = 0) -> None:
    """Give the folder's owner whatever root has made in it."""
    with suppress(OSError):
        owner = folder.path.stat()
        if owner.st_uid == 0:
            return
        # By descriptor and without following links, since the owner can move things meanwhile.
        for _, folders, files, parent in os.fwalk(folder.path.resolve()):
            for name in (*folders, *files):
                with suppress(OSError):
                    found = os.stat(name, dir_fd=parent, follow_symlinks=False)
                    is_only_name = stat.S_ISDIR(found.st_mode) or found.st_nlink == 1
                    if found.st_uid == 0 and found.st_ctime >= since and is_only_name:
                        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent, follow_symlinks=False)

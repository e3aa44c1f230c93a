"""`hookstead backup` and `hookstead restore`"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from appliance.backups.files import save
from appliance.backups.shelf import KnownBackup, name_for, remember_copy
from appliance.cli.client import Client, NotRunning, message_of
from appliance.cli.options import LOCAL, REMOTE, Json, Local, Remote
from appliance.cli.output import print_json, say, working
from appliance.config.folder import DataFolder
from appliance.model.errors import UserError
from appliance.model.text import counted
from appliance.model.units import MIB, spell_size

if TYPE_CHECKING:
    from appliance.backups.restoring import Restored

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def backup(file: Path, *, where: Remote = REMOTE) -> None:
    """Write a backup of the data, settings and secrets, whether or not Hookstead is running.

    Parameters
    ----------
    file
        The file to write, a tar archive under zstd; or a folder to put it in.
    """
    if file.is_dir():
        file /= name_for("downloaded", datetime.now(UTC))
    _check_target(file)
    with working("Backing up"):
        try:
            asyncio.run(save(_download(Client.to(where)), file))
        except NotRunning:
            if where.server:
                raise
            asyncio.run(_back_up_stopped(where.folder(), file))
    say(f"Wrote {file} ({spell_size(file.stat().st_size)}). It holds your secrets, but no encryption key.")


def _check_target(file: Path) -> None:
    if not file.parent.is_dir():
        raise UserError(f"there is no folder {file.parent}")
    if file.exists():
        if not file.is_file():
            raise UserError(f"{file} is not a plain file")
        with file.open("rb") as existing:
            if existing.read(len(_ZSTD_MAGIC)) not in (b"", _ZSTD_MAGIC):
                raise UserError(f"{file} exists and is not a backup, so it was not overwritten")


def _download(client: Client) -> Iterator[bytes]:
    url = urlsplit(client.url)
    with closing((HTTPSConnection if url.scheme == "https" else HTTPConnection)(url.netloc)) as connection:
        try:
            headers = {"Authorization": f"Bearer {client.token}"}
            connection.request("POST", f"{url.path}/api/v1/backups", headers=headers)
        except OSError as error:
            raise NotRunning(f"no answer from {url.netloc} ({error.strerror or error})") from None
        try:
            response = connection.getresponse()
            if response.status != 200:
                raise UserError(message_of(response.status, response.read()))
            while piece := response.read(MIB):
                yield piece
        except (OSError, HTTPException):
            raise UserError("the backup broke off, and was not kept; see the server's log") from None


async def _back_up_stopped(folder: DataFolder, file: Path) -> None:
    from appliance.backups.taking import Taker
    from appliance.config.load import load_settings
    from appliance.model.clock import Clock
    from appliance.store.lock import exclusive

    if not folder.database.exists():
        raise UserError(f"there is no database in {folder.path}")
    with exclusive(folder.lock):
        taker = Taker.of_stopped(folder, load_settings(folder.settings_file), Clock())
        async with taker.archived() as (taken_at, pieces):
            await save(pieces, file)
        remember_copy(folder, KnownBackup("downloaded", taken_at, str(Path.cwd() / file)))


def restore(file: Path, *, json: Json = False, where: Local = LOCAL) -> None:
    """Check a backup and bring it back, with your routes paused. What it replaces is kept.

    Hookstead must not be running.

    Parameters
    ----------
    file
        A backup, or a bare database such as `litestream restore` writes.
    """
    from appliance.backups import restoring

    with working("Checking and restoring"):
        restored = restoring.restore(where.folder(), file, time.time())
    if json:
        print_json(msgspec.to_builtins(restored))
    else:
        _report(restored)


def _report(restored: "Restored") -> None:
    as_of = restored.taken_at or restored.last_received_at
    since = f"{as_of:%Y-%m-%d %H:%M:%S} UTC" if as_of else "the backup"
    pending = ", ".join(f"{route}: {count:,}" for route, count in restored.pending_tasks.items())
    say(f"Restored the data as of {since}:")
    say(f"  {counted(restored.deliveries, 'delivery', 'deliveries')}")
    say(
        f"  {counted(sum(restored.pending_tasks.values()), 'pending task')}"
        + (f" ({pending})" * bool(pending))
    )
    say(f"  {counted(restored.dead_letters, 'dead letter')}")
    say(
        f"  {counted(restored.users, 'user')} and {counted(restored.tokens, 'token')}, even any revoked since"
    )
    if restored.files:
        say(f"  the settings and secrets, in {counted(len(restored.files), 'file')}")
    if restored.set_aside:
        say(f"What was there before is in {restored.set_aside}; delete it once you are sure.")
    say(f"\nErasures made after {since} are undone, and must be repeated.")
    if restored.paused_routes:
        say("\nYour routes are paused, since their pending tasks may have run already. Start Hookstead, look")
        say("at `hookstead tasks list`, drop those that must not run again, and then:")
    for route in restored.paused_routes:
        say(f"  hookstead resume --route {route}")
    if restored.to_do:
        say("\nBefore you start it:")
    for step in restored.to_do:
        say(f"  {step}")

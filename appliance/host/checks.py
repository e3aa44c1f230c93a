"""What `doctor` looks at. Each check gives what it found, and for trouble the way out."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Literal

import apsw
from yarl import URL

from appliance.backups.shelf import backups_in
from appliance.config.folder import DataFolder
from appliance.config.load import secrets_in
from appliance.config.sections.retention import Retention
from appliance.config.settings import Settings
from appliance.host.adoption import out_of_reach
from appliance.host.layout import SERVICE, SOCKET, Layout
from appliance.host.systemd import Systemd
from appliance.inbox.backlog import source_counts
from appliance.model.errors import UserError
from appliance.model.text import counted
from appliance.model.units import GIB, MINUTE, spell_duration, spell_size
from appliance.store.connection import open_reader
from appliance.store.migrate import newest_format
from appliance.tls.certificate import Certificate, Files

# Senders that sign a time allow this much.
TOLERATED_SKEW_SECONDS = 5 * MINUTE
_BACK_UP = "take one now with `hookstead backup FILE`; `hookstead status` says if the job is failing"


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    message: str
    fix: str | None = None


def permissions(folder: DataFolder, settings: Settings | None) -> Iterator[Finding]:
    own, shown = folder.path.stat(), quote(str(folder.path))
    if own.st_mode & 0o077:
        yield Finding("problem", f"others can look into {folder.path}", f"chmod 700 {shown}")
    if strays := [file for file in folder.path.rglob("*") if file.lstat().st_uid != own.st_uid]:
        message = f"{counted(len(strays), 'file')}, such as {strays[0]}, not owned by the folder's owner"
        yield Finding("problem", message, f"sudo chown -hR {own.st_uid}:{own.st_gid} {shown}")
    private = {folder.settings_file, *(secret.file for secret in secrets_in(settings) if secret.file)}
    if settings and settings.tls and settings.tls.certificate:
        private.add(Files.of(settings.tls, folder).key)
    for file in sorted(private):
        if _is_open_to_all(file):
            yield Finding("problem", f"every user can read {file}", f"chmod o= {quote(str(file))}")


def _is_open_to_all(file: Path) -> bool:
    if not file.exists():
        return False
    file = file.resolve()
    is_reachable = all(parent.stat().st_mode & stat.S_IXOTH for parent in file.parents)
    return is_reachable and bool(file.stat().st_mode & stat.S_IROTH)


def disk(folder: DataFolder, retention: Retention) -> Iterator[Finding]:
    free = shutil.disk_usage(folder.path).free
    stored = sum(file.stat().st_size for file in folder.path.glob(f"{folder.database.name}*"))
    message = f"{spell_size(free)} free, beside a database of {spell_size(stored)}"
    fix = "free some space, enlarge the disk, or shorten `finished` under [retention]"
    if free < 2 * retention.reserve:
        yield Finding("problem", f"{message}; deliveries are about to be refused", fix)
    elif free < max(GIB, 2 * stored):
        yield Finding("warning", f"{message}; a backup or an upgrade may not fit", fix)
    else:
        yield Finding("ok", message)
    if (volume := os.statvfs(folder.path)).f_files and volume.f_favail < 1000:
        yield Finding("problem", "the disk has run out of inodes", "delete unneeded small files on it")


def clock(folder: DataFolder, systemd: Systemd) -> Iterator[Finding]:
    fix = "sudo timedatectl set-ntp true"
    with suppress(apsw.Error), closing(open_reader(folder.database)) as db:
        ahead = max((last or 0 for _, last in source_counts(db).values()), default=0) - time.time()
        if ahead > TOLERATED_SKEW_SECONDS:
            yield Finding("problem", f"the last delivery is dated {spell_duration(ahead)} from now", fix)
    try:
        is_kept = systemd.run("timedatectl", "show", "--value", "--property", "NTPSynchronized") == "yes"
    except UserError:
        yield Finding("warning", "cannot tell whether the clock is kept right", "compare `date` with another")
        return
    if is_kept:
        yield Finding("ok", "kept right by NTP")
    else:
        yield Finding("warning", "not kept by NTP; five minutes off, some senders' signatures fail", fix)


def database(folder: DataFolder) -> Iterator[Finding]:
    if not folder.database.exists():
        yield Finding("ok", "none yet; the first start makes it")
        return
    restore = "stop Hookstead, keep a copy of the folder, and `hookstead restore` the newest backup"
    try:
        with closing(open_reader(folder.database)) as db:
            if db.pragma("user_version") > newest_format():
                yield Finding("problem", "it is from a newer Hookstead", "run that version")
                return
            [(verdict,), *_] = db.execute("PRAGMA integrity_check(1)").fetchall()
    except (apsw.CorruptError, apsw.NotADBError) as error:
        verdict = str(error)
    except apsw.Error as error:
        yield Finding("problem", f"cannot open it: {error}", "mend the permissions or the disk first")
        return
    yield Finding("ok", "intact") if verdict == "ok" else Finding("problem", f"damaged: {verdict}", restore)


def backups(folder: DataFolder, settings: Settings) -> Iterator[Finding]:
    plan = settings.backup
    taken = [one.taken_at.timestamp() for one in backups_in(plan.place(folder)) if one.kind == "scheduled"]
    if not plan.enabled:
        yield Finding("warning", "switched off", "remove `enabled = false` under [backup], or keep a replica")
    elif not taken:
        yield Finding("warning", "none yet; the first comes soon after the first start", _BACK_UP)
    else:
        age = max(time.time() - max(taken), 0)
        message = f"the newest is {spell_duration(age)} old"
        yield Finding("ok", message) if age < 2 * plan.every else Finding("problem", message, _BACK_UP)


def certificate(folder: DataFolder, settings: Settings) -> Iterator[Finding]:
    tls, public = settings.tls, URL(settings.server.public_url or "")
    if tls is None:
        if public.scheme == "http":
            fix = "sudo hookstead install --domain NAME, or put a proxy in front"
            yield Finding("warning", "senders use plain HTTP, so bodies and tokens travel in clear", fix)
        else:
            yield Finding("ok", "none is used here")
        return
    fix = (
        "open port 80, point the domain here, and reload; `hookstead status` has the authority's last answer"
        if tls.is_automatic
        else "put a current certificate, with its chain and key, in the files that [tls] names"
    )
    try:
        found = Certificate.load(Files.of(tls, folder))
    except UserError as error:
        yield Finding("problem", str(error), fix)
        return
    if trouble := found.trouble(tls.domain, time.time()):
        yield Finding("problem", trouble, fix)
    else:
        yield Finding("ok", f"for {', '.join(found.names)}, valid until {found.ends:%Y-%m-%d}")


def service(folder: DataFolder, settings: Settings, systemd: Systemd) -> Iterator[Finding]:
    for unit in (SOCKET, SERVICE):
        if systemd.property(unit, "UnitFileState") != "enabled":
            yield Finding("problem", f"{unit} will not start at boot", "sudo hookstead install")
        elif not systemd.is_active(unit):
            fix = f"sudo systemctl start {unit}; `journalctl -u {unit}` says why it stopped"
            yield Finding("problem", f"{unit} is not running", fix)
    for path in out_of_reach(settings, folder, Layout()):
        fix = f"move it to {folder.path}, or run the command through hookstead-listen@.service"
        yield Finding("problem", f"the service cannot see {path}", fix)

"""`hookstead doctor`"""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from appliance.cli.client import Client, NotRunning
from appliance.cli.options import LOCAL, Json, Local
from appliance.cli.output import print_json, styled, working
from appliance.config.load import SettingsError, load_settings
from appliance.config.sections.retention import Retention
from appliance.host import checks
from appliance.host.checks import Finding
from appliance.host.credentials import credentials
from appliance.host.layout import SERVICE, Layout
from appliance.host.systemd import Systemd
from appliance.model.errors import UserError
from appliance.model.text import printable

_COLOURS = {"ok": "32", "warning": "33", "problem": "31"}


def doctor(*, json: Json = False, where: Local = LOCAL) -> None:
    """Check permissions, disk, clock, database, certificate and credentials. Exits with 1 on a problem."""
    folder = where.folder()
    if not folder.path.is_dir():
        raise UserError(
            f"{folder.path} does not exist; `hookstead serve` makes it, or name another with --data"
        )
    if not os.access(folder.path, os.R_OK | os.X_OK):
        raise UserError(f"{folder.path} belongs to another user; try sudo")
    found = []
    for name, all_well, check in _checks(where):
        with working(f"Checking the {name}"):
            findings = _run(check) or [Finding("ok", all_well)]
        for finding in findings:
            found.append({"check": name, **asdict(finding)})
            if not json:
                _print(name, finding)
    if json:
        print_json({"items": found})
    if any(one["level"] == "problem" for one in found):
        sys.exit(1)


def _checks(where: Local) -> Iterator[tuple[str, str, Iterable[Finding]]]:
    """Each with its name, and what to say if it finds nothing."""
    folder, systemd, layout, settings = where.folder(), Systemd(), Layout(), None
    try:
        settings = load_settings(folder.settings_file)
        yield "settings", "valid, and every secret can be read", ()
    except SettingsError as error:
        yield (
            "settings",
            "",
            [Finding("problem", str(error), "correct that; `hookstead check` tries the file")],
        )
    yield "permissions", "private to the owner", checks.permissions(folder, settings)
    yield "disk", "", checks.disk(folder, settings.retention if settings else Retention())
    yield "clock", "", checks.clock(folder, systemd)
    yield "database", "", checks.database(folder)
    if settings:
        yield "backups", "", checks.backups(folder, settings)
        yield "certificate", "", checks.certificate(folder, settings)
        yield "credentials", "in order", credentials(folder, settings)
        if folder.path == layout.folder.path and (layout.units / SERVICE).exists():
            yield "service", "running, and starts at boot", checks.service(folder, settings, systemd)
    yield "server", "running, with nothing to report", _server(where)


def _server(where: Local) -> Iterator[Finding]:
    try:
        notices = Client.to(where).get("/status")["notices"]
    except NotRunning:
        yield Finding("warning", "not running, so nothing is received", "hookstead serve")
        return
    for notice in notices:
        if notice["level"] == "problem":
            yield Finding("problem", notice["message"], "see `hookstead status` and the log")


def _run(check: Iterable[Finding]) -> list[Finding]:
    try:
        return list(check)
    except (UserError, OSError) as error:
        return [Finding("problem", f"cannot be checked: {error}", "mend that, and run this again")]


def _print(name: str, finding: Finding) -> None:
    level = styled(f"{finding.level:<8}", _COLOURS[finding.level])
    print(f"{level} {name:<12} {printable(finding.message)}", flush=True)
    if finding.fix:
        print(f"{'':<8} {'fix:':>12} {printable(finding.fix)}", flush=True)

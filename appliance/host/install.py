"""Installing and upgrading the service, as steps that can be shown first and taken back."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tomlkit

from appliance.backups.restoring import undo_upgrade
from appliance.config.folder import DataFolder, write_whole
from appliance.config.load import parse_settings, read_settings_text
from appliance.config.sections.tls import public_addresses
from appliance.config.starter import write_starter_settings
from appliance.host.adoption import copy_trial, out_of_reach
from appliance.host.domain import Domain
from appliance.host.layout import LISTEN_TEMPLATE, SERVICE, SOCKET, USER, Layout
from appliance.host.sudo import hand_back
from appliance.host.systemd import Systemd
from appliance.host.units import unit_files
from appliance.model.errors import Conflict, UserError
from appliance.store.lock import exclusive
from appliance.wiring.sockets import bind

LOCK_TRIES = 100


@dataclass(frozen=True)
class Step:
    summary: str
    take: Callable[[], object]


class Installation:
    # How long a new version must stay up to count as started.
    settle_seconds = 3.0

    def __init__(
        self,
        layout: Layout,
        systemd: Systemd,
        executable: Path,
        trial: DataFolder | None = None,
        domain: Domain | None = None,
    ) -> None:
        """This only looks. Nothing changes until `run`."""
        self._layout, self._systemd, self._executable, self._domain = layout, systemd, executable, domain
        self._folder = layout.folder
        self._trial = trial
        self.is_new = not trial and not self._folder.settings_file.exists()
        # Only a success removes older copies, so the oldest is the last that worked.
        copies = layout.versions.glob("hookstead-*") if (layout.units / SERVICE).exists() else ()
        self._previous = min(copies, key=os.path.getmtime, default=None)
        with executable.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self._version = layout.versions / f"hookstead-{digest[:12]}"
        self._read_settings()
        self._addresses = public_addresses(self.settings.server, self.settings.tls)
        self._units = unit_files(layout, self.settings, self._shelf)
        socket_unit = layout.units / SOCKET
        self._open_ports = _streams(socket_unit.read_text("utf-8")) if socket_unit.exists() else []
        self._ports_change = self._open_ports != _streams(self._units[socket_unit])
        self._undo = ExitStack()
        self._has_restarted = False

    def steps(self) -> Iterator[Step]:
        layout, data = self._layout, self._folder.path
        yield Step(f"Make sure of the system user {USER}, and of {layout.private}", self._add_user)
        yield Step(f"Copy {self._executable} to {self._version}", self._copy_executable)
        if self._trial:
            copy = partial(copy_trial, self._trial, self._folder)
            yield Step(f"Copy the trial run in {self._trial.path} to {data}", copy)
        elif self.is_new:
            yield Step(f"Write starter settings in {data}", partial(_start_afresh, self._folder))
        if self._domain:
            summary = f"Set up HTTPS for {self._domain.name}, agreeing to the certificate authority's terms"
            yield Step(summary, partial(self._replace, self._folder.settings_file, self._settings_text))
        yield Step(f"Give {data} to {USER}", partial(self._give, data))
        if self._shelf and not self._shelf.exists():
            yield Step(f"Make the backup folder {self._shelf}", partial(self._give, self._shelf))
        for file, text in self._units.items():
            if not file.exists() or file.read_text("utf-8") != text:
                yield Step(f"Write {file}", partial(self._write_unit, file, text))
        yield Step(f"Point {layout.command} at the new copy", self._switch)
        ports = ", ".join(str(port) for _, port in self._addresses.values())
        doing = (
            "Restart the service, once its running tasks finish" if self._previous else "Start the service"
        )
        yield Step(f"{doing}, listening on {ports}, now and at every boot", self._start)

    def run(self, report: Callable[[str], object]) -> None:
        self._check_nothing_is_in_the_way()
        began_at = time.time()
        try:
            for step in self.steps():
                report(step.summary)
                step.take()
        except (UserError, OSError) as error:
            log = self._systemd.last_words(began_at) if self._has_restarted else ""
            report("That failed, so going back")
            outcome = self._go_back(began_at)
            raise UserError("\n".join(filter(None, [str(error), log, outcome]))) from None
        report("Restart the consumers, if any, and remove older copies")
        self._systemd.systemctl("try-restart", LISTEN_TEMPLATE.replace("@", "@*"))
        for old in set(self._layout.versions.iterdir()) - {self._version}:
            old.unlink()

    def _read_settings(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            source = self._trial or self._folder
            if self.is_new:
                _start_afresh(source := DataFolder.find(Path(scratch)))
            self._settings_text = read_settings_text(source.settings_file)
            self.settings = parse_settings(self._settings_text, source.settings_file)
            if self._domain:
                self._domain.apply(document := tomlkit.parse(self._settings_text), is_new=self.is_new)
                self._settings_text = tomlkit.dumps(document)
                self.settings = parse_settings(self._settings_text, source.settings_file)
            self.unreachable = list(out_of_reach(self.settings, source, self._layout))
            shelf = self.settings.backup.place(source)
            self._shelf = None if shelf.is_relative_to(source.path) else shelf

    def _check_nothing_is_in_the_way(self) -> None:
        source = self._trial or self._folder
        is_ours = self._systemd.property(SERVICE, "ActiveState") not in ("inactive", "failed")
        if source.lock.exists() and not is_ours:
            try:
                with exclusive(source.lock):
                    pass
            except Conflict as error:
                raise Conflict(f"{error}; stop it first") from None
        held = {int(stream.rpartition(":")[2]) for stream in self._open_ports}
        for key, address in self._addresses.items():
            if address[1] not in held:
                try:
                    bind(key, address).close()
                except UserError as error:
                    raise UserError(f"{error}, or stop what `ss -ltnp` shows on that port") from None

    def _add_user(self) -> None:
        self._systemd.run("systemd-sysusers", "--inline", f'u {USER} - "Hookstead" {self._folder.path}')
        for folder in (self._layout.private, self._layout.credentials, self._layout.private / "listen"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _copy_executable(self) -> None:
        if not self._version.exists():
            self._layout.versions.mkdir(parents=True, exist_ok=True)
            write_whole(self._version, self._executable.read_bytes())
            self._undo.callback(self._version.unlink)
        self._version.chmod(0o755)

    def _give(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._systemd.run("chown", "-hRP", f"{USER}:{USER}", str(folder))

    def _replace(self, file: Path, text: str) -> None:
        if file.exists():
            self._undo.callback(write_whole, file, file.read_bytes())
        else:
            self._undo.callback(file.unlink, missing_ok=True)
        write_whole(file, text)

    def _write_unit(self, file: Path, text: str) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        self._replace(file, text)
        file.chmod(0o644)

    def _switch(self) -> None:
        if self._previous:
            self._undo.callback(_point, self._layout.command, self._previous)
        else:
            # With nothing to go back to, the command stays, for the next try.
            self._undo.callback(shutil.copy, self._version, self._layout.command)
            self._undo.callback(self._layout.command.unlink)
        _point(self._layout.command, self._version)

    def _start(self) -> None:
        systemd, self._has_restarted = self._systemd, True
        systemd.systemctl("enable", SERVICE, SOCKET)
        try:
            systemd.restart(reopen_ports=self._ports_change)
        except UserError:
            raise UserError("the service did not start") from None
        started = systemd.property(SERVICE, "InvocationID")
        time.sleep(self.settle_seconds)
        if not systemd.is_active(SERVICE) or systemd.property(SERVICE, "InvocationID") != started:
            raise UserError("the service started, but ended at once")

    def _go_back(self, began_at: float) -> str:
        try:
            if self._has_restarted and not self._previous:
                self._systemd.systemctl("disable", "--now", SERVICE, SOCKET)
            self._undo.close()
            self._systemd.systemctl("daemon-reload")
            if not self._previous:
                return f"The service is not installed. Its data, if any, stays in {self._folder.path}."
            if not self._has_restarted:
                return "The service was not touched."
            try:
                self._systemd.restart(reopen_ports=self._ports_change)
            except UserError:
                if not self._undo_migration(began_at):
                    raise
                self._systemd.restart(reopen_ports=False)
        except (UserError, OSError) as error:
            return f"Going back failed too: {error}"
        return "The previous version is running."

    def _undo_migration(self, since: float) -> bool:
        # systemd keeps trying the old version, which holds the folder for a moment each time.
        for _ in range(LOCK_TRIES):
            with suppress(Conflict):
                was_migrated = undo_upgrade(self._folder, since)
                hand_back(self._folder)
                return was_migrated
            time.sleep(0.1)
        return False


def _start_afresh(folder: DataFolder) -> None:
    folder.create()
    write_starter_settings(folder)


def _streams(socket_unit: str) -> list[str]:
    lines = (line.partition("=") for line in socket_unit.splitlines())
    return [value for key, _, value in lines if key == "ListenStream"]


def _point(link: Path, target: Path) -> None:
    draft = link.with_name(f".{link.name}.new")
    link.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)

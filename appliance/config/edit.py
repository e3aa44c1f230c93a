"""Changing the settings file while keeping its comments. The CLI and the console both come through here."""

import fcntl
import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit import TOMLDocument
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from appliance.config.folder import DataFolder, write_whole
from appliance.config.load import SettingsError, parse_settings, read_settings_text
from appliance.config.settings import DEFAULT_WORKSPACE, Settings
from appliance.config.suggest import unknown
from appliance.config.values import Name
from appliance.model.errors import Conflict, NotFound
from appliance.providers.registry import PROVIDERS


class Draft:
    """The settings being edited, and the secret files written for them."""

    def __init__(self, folder: DataFolder, document: TOMLDocument) -> None:
        self.folder = folder
        self.document = document
        self.new_files: list[Path] = []

    def tables(self, kind: str) -> Any:
        """The named tables of one kind, such as "routes"."""
        return self.document.setdefault(kind, tomlkit.table(is_super_table=True))

    def table(self, kind: str, name: str) -> Any:
        tables = self.tables(kind)
        if name not in tables:
            raise NotFound(unknown(kind.removesuffix("s"), name, tables))
        return tables[name]

    def add_table(self, kind: str, name: str) -> Any:
        try:
            msgspec.convert(name, Name)
        except msgspec.ValidationError:
            raise SettingsError(
                f"the name {name[:70]!r} may hold only up to 64 letters, digits, '-', '_' and '.'"
            ) from None
        tables = self.tables(kind)
        if name in tables:
            raise Conflict(f"{name} is already among the {kind}; choose another name")
        tables[name] = {}
        return tables[name]

    def remove_table(self, kind: str, name: str) -> None:
        self.table(kind, name)
        del self.tables(kind)[name]

    def keep_secret(self, name: str, value: str) -> InlineTable:
        """Put a secret in a new private file, and give the value that refers to it."""
        file = self.folder.secrets / Path(name).name
        while file.exists():
            file = self.folder.secrets / f"{Path(name).name}-{secrets.token_hex(3)}"
        write_whole(file, value + "\n")
        self.new_files.append(file)
        beside = self.folder.settings_file.parent
        reference = tomlkit.inline_table()
        reference["file"] = str(file.relative_to(beside) if file.is_relative_to(beside) else file)
        return reference


def is_editable(folder: DataFolder) -> bool:
    file = folder.settings_file.resolve()
    return os.access(file, os.W_OK) and os.access(file.parent, os.W_OK) and bool(file.stat().st_mode & 0o222)


def as_written(folder: DataFolder, kind: str, name: str) -> Mapping[str, object]:
    """One table in the user's own spelling, for a form to start from."""
    try:
        document = tomlkit.parse(read_settings_text(folder.settings_file))
    except TOMLKitError as error:
        raise SettingsError(f"{folder.settings_file}: {error}") from None
    return dict(Draft(folder, document).table(kind, name).unwrap())


def edit_settings(
    folder: DataFolder, change: Callable[[Draft], object], only_rehearse: bool = False
) -> Settings:
    """Apply a change if the result is valid; otherwise leave everything as it was."""
    file = folder.settings_file
    directory = os.open(file.parent, os.O_RDONLY)
    draft = None
    try:
        fcntl.flock(directory, fcntl.LOCK_EX)
        draft = Draft(folder, tomlkit.parse(read_settings_text(file)))
        if not is_editable(folder):
            raise SettingsError(f"{file} is read-only")
        change(draft)
        text = tomlkit.dumps(draft.document)
        settings = parse_settings(text, file)
        if not only_rehearse:
            write_whole(file, text)
            draft.new_files.clear()
        return settings
    except TOMLKitError as error:
        raise SettingsError(f"{file}: {error}") from None
    finally:
        for unused in draft.new_files if draft else ():
            unused.unlink()
        os.close(directory)


def update(table: Any, values: Mapping[str, object]) -> None:
    """None removes a key. One that keeps its value is left as it was written."""
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif table.get(key) != value:
            table[key] = value


def declare_default_workspace(draft: Draft) -> None:
    """Spell out what goes unsaid while there is one workspace, so that a second changes nothing for it."""
    if not draft.tables("workspaces"):
        draft.add_table("workspaces", DEFAULT_WORKSPACE)
    for route in draft.document.get("routes", {}).values():
        route.setdefault("workspace", next(iter(draft.tables("workspaces"))))


def new_secret(provider: str) -> str:
    if provider not in PROVIDERS:
        raise SettingsError(unknown("provider", provider, PROVIDERS))
    return PROVIDERS[provider].new_secret(secrets.token_bytes(32))


def add_source(draft: Draft, name: str, provider: str, secret: str, **options: object) -> None:
    if name in draft.tables("sources"):
        raise Conflict(f"there is already a source named {name}")
    source = draft.add_table("sources", name)
    update(source, {"provider": provider, "secret": draft.keep_secret(name, secret), **options})


def rotate_secret(draft: Draft, name: str, secret: str) -> None:
    """Accept a new secret as well as the old ones, until `retire_old_secrets`."""
    source = draft.table("sources", name)
    accepted = tomlkit.array()
    accepted.append(draft.keep_secret(name, secret))
    accepted.extend(source["secret"] if isinstance(source["secret"], list) else [source["secret"]])
    source["secret"] = accepted


def retire_old_secrets(draft: Draft, name: str) -> None:
    source = draft.table("sources", name)
    if not isinstance(source["secret"], list):
        raise Conflict(f"source {name} has only one secret")
    source["secret"] = source["secret"][0]

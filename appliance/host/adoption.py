"""Taking over the data of a trial run."""

import os
import pwd
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from appliance.config.folder import DataFolder, personal_path
from appliance.config.load import secrets_in
from appliance.config.settings import Settings
from appliance.host.layout import HIDDEN, Layout
from appliance.store.lock import exclusive


def find_trial() -> DataFolder | None:
    """The folder that `hookstead serve` chose, for whoever ran sudo or else for root."""
    places = [personal_path()]
    with suppress(KeyError):
        places.insert(0, personal_path(Path(pwd.getpwnam(os.environ["SUDO_USER"]).pw_dir)))
    if named := os.environ.get("HOOKSTEAD_DATA"):
        places.insert(0, Path(named))
    return next((one for one in map(DataFolder.find, places) if one.settings_file.exists()), None)


def copy_trial(trial: DataFolder, target: DataFolder) -> None:
    """All of it or none. The original stays as it was."""
    draft = target.path.with_name(f".{target.path.name}.new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700, parents=True)
    try:
        # With no server on the folder, its database and log can be copied as plain files.
        with exclusive(trial.lock):
            passing = shutil.ignore_patterns(trial.lock.name, trial.addresses.name)
            shutil.copytree(trial.path, draft / "data", symlinks=True, ignore=passing)
        (draft / "data").chmod(0o700)
        os.sync()
        (draft / "data").rename(target.path)
    finally:
        shutil.rmtree(draft)


def out_of_reach(settings: Settings, folder: DataFolder, layout: Layout) -> Iterator[Path]:
    """What the settings name, outside their own folder, that the hardened service cannot see."""
    named = [settings.backup.folder, *(secret.file for secret in secrets_in(settings))]
    if tls := settings.tls:
        named += [tls.certificate, tls.key, tls.acme_ca]
    for route in settings.routes.values():
        if route.command:
            named += [route.cwd, Path(route.program(folder.settings_file.parent))]
    for path in filter(None, named):
        is_hidden = any(map(path.is_relative_to, (*HIDDEN, layout.private)))
        if is_hidden and not any(map(path.is_relative_to, (folder.path, layout.credentials))):
            yield path

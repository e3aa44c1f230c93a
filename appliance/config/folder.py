"""The data folder and what lives where in it."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from appliance.model.errors import UserError

SYSTEM_DATA = Path("/var/lib/hookstead")


@dataclass(frozen=True)
class DataFolder:
    path: Path
    settings_file: Path

    @classmethod
    def find(cls, data: Path | None = None, config: Path | None = None) -> "DataFolder":
        path = (data or _default_path()).expanduser().absolute()
        return cls(path, config.expanduser().absolute() if config else path / "hookstead.toml")

    @property
    def database(self) -> Path:
        return self.path / "hookstead.db"

    @property
    def secrets(self) -> Path:
        return self.path / "secrets"

    @property
    def admin_token(self) -> Path:
        return self.path / "admin.token"

    @property
    def lock(self) -> Path:
        return self.path / "hookstead.lock"

    @property
    def addresses(self) -> Path:
        """Where a running server says what it listens on."""
        return self.path / "addresses.json"

    def create(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        if os.geteuid() not in (0, self.path.stat().st_uid) and not os.access(self.path, os.W_OK):
            raise UserError(f"{self.path} belongs to another user; name a folder of your own with --data")
        self.path.chmod(0o700)


def _default_path() -> Path:
    if named := os.environ.get("HOOKSTEAD_DATA"):
        return Path(named)
    return SYSTEM_DATA if SYSTEM_DATA.exists() else personal_path()


def personal_path(home: Path | None = None) -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or (home or Path.home()) / ".local/share") / "hookstead"


def file_mark(file: Path) -> tuple[int, int, int] | None:
    """Differs whenever the file is edited or replaced."""
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace a file all at once and durably. A new file is private; an old one keeps its mode and owner."""
    path = _follow_links(path)
    if not path.parent.exists():
        path.parent.mkdir(mode=0o700, parents=True)
        _give_to_owner_of(path.parent.parent, path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        draft = Path(file.name)
        try:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
            if path.exists():
                draft.chmod(path.stat().st_mode)
            _give_to_owner_of(path if path.exists() else path.parent, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def _follow_links(path: Path) -> Path:
    """Under sudo, a link that another user left may lead only to a place of that user's."""
    target = path.resolve()
    if os.geteuid() == 0:
        owner = next(place for place in (target, *target.parents) if place.exists()).stat().st_uid
        for step in (path, *path.parents):
            if step.is_symlink() and step.lstat().st_uid not in (0, owner):
                raise UserError(f"{step} is another user's link to a place that is not theirs; remove it")
    return target


def _give_to_owner_of(model: Path, path: Path) -> None:
    # Under sudo, a file left to root would lock the service out of its own folder.
    if os.geteuid() == 0:
        owner = model.stat()
        os.chown(path, owner.st_uid, owner.st_gid)

"""Where an installed Hookstead lives."""

from dataclasses import dataclass
from pathlib import Path

from appliance.config.folder import SYSTEM_DATA, DataFolder

USER = "hookstead"
SERVICE, SOCKET, LISTEN_TEMPLATE = "hookstead.service", "hookstead.socket", "hookstead-listen@.service"
# Folders that the hardened service cannot see into.
HIDDEN = tuple(map(Path, ("/home", "/root", "/run/user", "/tmp", "/var/tmp")))


@dataclass(frozen=True)
class Layout:
    root: Path = Path("/")

    @property
    def command(self) -> Path:
        """A link to one of the versions. A running one-file build must never have its own file replaced."""
        return self.root / "usr/local/bin/hookstead"

    @property
    def versions(self) -> Path:
        return self.root / "usr/local/libexec/hookstead"

    @property
    def units(self) -> Path:
        return self.root / "etc/systemd/system"

    @property
    def private(self) -> Path:
        """What only root may read."""
        return self.root / "etc/hookstead"

    @property
    def credentials(self) -> Path:
        return self.private / "credentials"

    @property
    def environment(self) -> Path:
        return self.private / "environment"

    @property
    def folder(self) -> DataFolder:
        return DataFolder.find(self.root / SYSTEM_DATA.relative_to("/"))

"""[backup] and [encryption]: protecting what is stored."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from appliance.config.folder import DataFolder
from appliance.config.values import Positive, Secret, Section
from appliance.model.units import DAY, HOUR, Duration

SHORTEST_KEY = 32


class Backup(Section):
    enabled: bool = True
    every: Duration = Duration(DAY)
    keep: Positive = 7
    folder: Path | None = None
    before_upgrade: bool = True
    # Run after each scheduled backup, with "{file}" standing for its path.
    ship: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    ship_env: dict[str, str] = {}
    ship_timeout: Duration = Duration(HOUR)

    def __post_init__(self) -> None:
        if self.every < 1 or self.ship_timeout <= 0:
            raise ValueError("every must be a second or more, and ship_timeout longer than zero")

    def place(self, data: DataFolder) -> Path:
        return self.folder or data.path / "backups"


class Encryption(Section):
    # Without one, new bodies are stored plain and the old keys still read theirs.
    key: Secret | None = None
    old_keys: tuple[Secret, ...] = ()
    # The ids of keys that are gone for good, so that Hookstead starts without them.
    lost_keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.secrets() and not self.lost_keys:
            raise ValueError('name a key, as in key = { file = "$CREDENTIALS_DIRECTORY/data.key" }')
        for key in self.secrets():
            if not key.file and not key.variable:
                raise ValueError('a key written here would be in every backup; use { file = "…" }')
            if len(key.value.strip()) < SHORTEST_KEY:
                raise ValueError(f"a key needs {SHORTEST_KEY} characters or more; try `openssl rand -hex 32`")

    def secrets(self) -> tuple[Secret, ...]:
        return (self.key, *self.old_keys) if self.key else self.old_keys

"""[tls]: HTTPS on the public listener."""

from pathlib import Path

from appliance.config.values import Section


class Tls(Section):
    certificate: Path | None = None
    key: Path | None = None
    domain: str | None = None

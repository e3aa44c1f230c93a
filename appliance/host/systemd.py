"""Running systemd's own programs."""

import subprocess

from appliance.host.layout import SERVICE, SOCKET
from appliance.model.errors import UserError
from appliance.routes.command import clean_environment


class Systemd:
    def run(self, *arguments: str) -> str:
        try:
            done = subprocess.run(
                arguments, capture_output=True, encoding="utf-8", errors="replace", env=clean_environment()
            )
        except OSError as error:
            raise UserError(f"cannot run {arguments[0]}: {error.strerror}") from None
        if done.returncode:
            raise UserError(f"`{' '.join(arguments)}` failed: {done.stderr.strip()}")
        return done.stdout.strip()

    def systemctl(self, *arguments: str) -> str:
        return self.run("systemctl", *arguments)

    def property(self, unit: str, name: str) -> str:
        return self.systemctl("show", "--value", "--property", name, unit)

    def is_active(self, unit: str) -> bool:
        return self.property(unit, "ActiveState") == "active"

    def restart(self, *, reopen_ports: bool) -> None:
        """Return once the service is ready. Unless the ports are reopened, senders only wait meanwhile."""
        self.systemctl("daemon-reload")
        if reopen_ports:
            self.systemctl("stop", SERVICE, SOCKET)
        self.systemctl("restart", SERVICE)

    def last_words(self, since: float) -> str:
        try:
            return self.run(
                "journalctl", "-qu", SERVICE, "--output=cat", "--lines=12", f"--since=@{since:.0f}"
            )
        except UserError:
            return ""

"""The files that `install` gives to systemd."""

import re
import socket
from importlib.resources import files
from pathlib import Path
from shlex import quote

from appliance.config.sections.server import Server
from appliance.config.sections.tls import public_addresses
from appliance.config.settings import Settings
from appliance.config.values import Address
from appliance.host.layout import LISTEN_TEMPLATE, SERVICE, SOCKET, Layout
from appliance.model.errors import UserError

_HEADER = "# Written by `hookstead install`, which replaces it.\n"


def unit_files(layout: Layout, settings: Settings, shelf: Path | None) -> dict[Path, str]:
    """`shelf` is a backup folder outside the data folder, which the service must be able to write."""
    # A wheel and the executable carry the units inside the package; a checkout has them beside it.
    shipped = files("appliance") / "units"
    if not shipped.is_dir():
        shipped = Path(__file__).parents[2] / "systemd"
    texts = {name: (shipped / name).read_text("utf-8") for name in (SERVICE, SOCKET, LISTEN_TEMPLATE)}
    public = public_addresses(settings.server, settings.tls).values()
    streams = "".join(f"ListenStream={_stream(address)}\n" for address in public)
    texts[SOCKET] = re.sub(r"(?m)^ListenStream=.*\n", lambda _: streams, texts[SOCKET])
    texts[LISTEN_TEMPLATE] = texts[LISTEN_TEMPLATE].replace(
        Server().admin_listen.local_url(), settings.server.admin_listen.local_url().replace("%", "%%")
    )
    loads = "".join(f"LoadCredential={file.name}:{file}\n" for file in _credentials(layout))
    writes = f"ReadWritePaths={quote(f'-{shelf}').replace('%', '%%')}\n" if shelf else ""
    texts[f"{SERVICE}.d/install.conf"] = f"{_HEADER}[Service]\n{loads}{writes}"
    return {layout.units / name: text for name, text in texts.items()}


def _stream(address: Address) -> str:
    host, port = address
    if port == 0:
        raise UserError("a service needs fixed ports; the settings ask for port 0")
    if host == "::":
        # Both families, or IPv4 alone where the machine has no other.
        return str(port)
    return f"[{host}]:{port}" if ":" in host else f"{socket.gethostbyname(host)}:{port}"


def _credentials(layout: Layout) -> list[Path]:
    found = sorted(filter(Path.is_file, layout.credentials.glob("*")))
    for file in found:
        if not re.fullmatch(r"[\w.~-]+", file.name, re.ASCII):
            raise UserError(f"rename {file}: a credential's name may hold letters, digits, '-', '_' and '.'")
    return found

"""Moving the settings to a domain with automatic HTTPS."""

import socket
from dataclasses import dataclass
from ipaddress import ip_address

from tomlkit import TOMLDocument

from appliance.config.sections.tls import plain_domain
from appliance.model.errors import UserError


@dataclass(frozen=True)
class Domain:
    name: str
    email: str | None = None
    console: bool = False

    @classmethod
    def parse(cls, written: str, email: str | None, console: bool) -> "Domain":
        try:
            return cls(plain_domain(written), email, console)
        except ValueError as error:
            raise UserError(str(error)) from None

    def apply(self, document: TOMLDocument, *, is_new: bool) -> None:
        server, tls = document.setdefault("server", {}), document.setdefault("tls", {})
        tls["domain"] = self.name
        if self.email:
            tls["email"] = self.email
        if self.console:
            tls["console"] = True
            server.pop("admin_url", None)
        # Left out, these follow from the domain.
        for table, key in ((tls, "certificate"), (tls, "key"), (server, "public_url")):
            table.pop(key, None)
        if is_new:
            # No sender knows the plain port yet, so it need not face the world.
            server["listen"] = "127.0.0.1:8080"


def addresses_of(domain: str) -> list[str]:
    try:
        found = socket.getaddrinfo(domain, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise UserError(
            f"{domain} has no address in DNS ({error.strerror}); give it an A or AAAA record with this "
            "machine's public address, wait for that to spread, and try again"
        ) from None
    return sorted({str(one[4][0]) for one in found})


def describe_addresses(domain: str) -> str:
    """Where the name leads, as seen from here."""
    return f"From here, {domain} leads to " + "; ".join(map(_describe, addresses_of(domain))) + "."


def _describe(address: str) -> str:
    if not ip_address(address).is_global:
        return f"{address}, which the internet cannot reach"
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return f"{address}, which is not on this machine, so it must forward ports 80 and 443 here"
    return f"{address}, which is this machine"

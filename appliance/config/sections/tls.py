"""[tls]: HTTPS for senders, beside the plain listener of [server]."""

import re
from pathlib import Path

from yarl import URL

from appliance.config.sections.server import Server
from appliance.config.values import Address, Section, WebUrl

LETS_ENCRYPT = WebUrl("https://acme-v02.api.letsencrypt.org/directory")


class Tls(Section):
    listen: Address = Address(("::", 443))
    certificate: Path | None = None
    # Left out when the certificate's file holds the key too.
    key: Path | None = None
    # Without a certificate file, certificates for this name come through ACME.
    domain: str | None = None
    email: str | None = None
    http_listen: Address = Address(("::", 80))
    acme_directory: WebUrl = LETS_ENCRYPT
    # The root certificate of a private ACME server's own HTTPS.
    acme_ca: Path | None = None
    console: bool = False

    def __post_init__(self) -> None:
        if self.domain is not None:
            self.domain = plain_domain(self.domain)
        if not (self.certificate or self.domain):
            raise ValueError("give a domain, or a certificate and its key")
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")

    @property
    def is_automatic(self) -> bool:
        return self.certificate is None

    def fill_in(self, server: Server) -> None:
        """Let the domain stand for the URLs that [server] leaves out."""
        if self.listen[1] and self.listen[1] in (server.listen[1], server.admin_listen[1]):
            raise ValueError(f"tls.listen: port {self.listen[1]} is already a plain listener of [server]")
        if self.domain:
            url = WebUrl(URL.build(scheme="https", host=self.domain, port=self.listen[1] or None))
            server.public_url = server.public_url or url
            if self.console:
                server.admin_url = server.admin_url or url


def public_addresses(server: Server, tls: Tls | None) -> dict[str, Address]:
    """Where the outside world connects, by the key that says so."""
    addresses = {"server.listen": server.listen}
    if tls:
        addresses["tls.listen"] = tls.listen
        if tls.is_automatic and not 0 < tls.http_listen[1] == server.listen[1]:
            addresses["tls.http_listen"] = tls.http_listen
    return addresses


def plain_domain(written: str) -> str:
    """The name as DNS and certificates spell it."""
    try:
        domain = URL.build(host=written.strip().removesuffix(".")).raw_host or ""
    except ValueError:
        domain = ""
    if not re.fullmatch(r"([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z][a-z0-9-]*", domain):
        raise ValueError(f"{written!r} is not a domain; write the name alone, such as hooks.example.com")
    return domain

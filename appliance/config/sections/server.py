"""[server]: where Hookstead listens, and how it is reached."""

from ipaddress import ip_network

from appliance.config.values import Address, Section, WebUrl
from appliance.model.units import Duration


class Server(Section):
    listen: Address = Address(("0.0.0.0", 8080))
    admin_listen: Address = Address(("127.0.0.1", 8081))
    public_url: WebUrl | None = None
    admin_url: WebUrl | None = None
    # Addresses or networks whose X-Forwarded-For is believed.
    trusted_proxies: tuple[str, ...] = ()
    # How long running work may take to finish after SIGTERM.
    shutdown_timeout: Duration = Duration(15 * 60)

    def __post_init__(self) -> None:
        for proxy in self.trusted_proxies:
            ip_network(proxy, strict=False)

    def hook_url(self, source: str) -> str:
        return f"{(self.public_url or self.listen.local_url()).rstrip('/')}/hooks/{source}"

    def console_url(self, path: str = "") -> str:
        return (self.admin_url or self.admin_listen.local_url()).rstrip("/") + path

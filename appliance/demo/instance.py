"""The demo as a whole: an instance in a temporary folder, with its senders and its destination."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance.app import running
from appliance.config.folder import DataFolder, write_whole
from appliance.demo.destination import destination
from appliance.demo.senders import Senders
from appliance.demo.team import Team
from appliance.model.clock import Clock
from appliance.wiring.core import Core
from appliance.wiring.listeners import Urls

_SETTINGS = """\
# The demo's settings. Edit them as you like: they go when the demo ends.

[server]
listen = "127.0.0.1:{public_port}"
admin_listen = "127.0.0.1:{admin_port}"
admin_url = "http://127.0.0.1:{admin_port}"

[sources.github]
provider = "github"
secret = "{github_secret}"

[sources.stripe]
provider = "stripe"
secret = "whsec_{stripe_secret}"

[routes.deploy]
sources = ["github"]
events = ["push"]
when = "ref == 'refs/heads/main'"
url = "http://{destination}/deploy"

[routes.release-notes]
sources = ["github"]
events = ["pull_request.closed"]
when = "pull_request.merged"
url = "http://{destination}/release-notes"

[routes.search-index]
sources = ["github"]
events = ["pull_request"]
resources = ["acme/storefront"]
url = "http://{destination}/search-index"
backoff = "5m"

[routes.billing]
sources = ["stripe"]
url = "http://{destination}/billing"
max_attempts = 2
backoff = "1s"

[alerts.main-broken]
on = ["failure", "recovery"]
branches = ["main"]
notify = ["json://{destination}/chat"]
"""


@asynccontextmanager
async def demonstrating(port: int = 0) -> AsyncIterator[tuple[Core, Urls]]:
    """Ready once the history is stored. Everything that it talks to is on loopback, in this process."""
    with TemporaryDirectory(prefix="hookstead-demo-") as path:
        folder = DataFolder.find(Path(path))
        folder.create()
        async with destination() as address:
            public_port, free_port = _free_ports()
            settings = _SETTINGS.format(
                public_port=public_port,
                admin_port=port or free_port,
                destination=address,
                github_secret=secrets.token_hex(),
                stripe_secret=secrets.token_hex(),
            )
            write_whole(folder.settings_file, settings)
            async with running(folder, Clock()) as (core, urls):
                senders = Senders(core.inbox, urls.public, Team(secrets.randbits(32)))
                await senders.tell_the_past()
                async with asyncio.TaskGroup() as group:
                    sending = group.create_task(senders.keep_sending())
                    yield core, urls
                    sending.cancel()


def _free_ports() -> tuple[int, int]:
    """With port 0 in the settings, the URLs that the console shows would be wrong."""
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]

"""`hookstead demo`"""

import asyncio
import logging
import os
import shlex
import signal
from typing import Annotated

import uvloop
from cyclopts import Parameter, validators

from appliance.access.accounts import Accounts
from appliance.cli.output import say
from appliance.cli.signals import stop_requests
from appliance.cli.users import print_sign_in_link
from appliance.demo.instance import demonstrating
from appliance.demo.senders import HISTORY_DAYS
from appliance.logs import logging_to_stderr


def demo(*, port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 0) -> None:
    """Run a throwaway instance with made-up traffic. It contacts nothing, and leaves nothing behind.

    Parameters
    ----------
    port
        The console's port on loopback. With 0, any free one.
    """
    # Otherwise Apprise would take the demo's alerts to the machine's proxy.
    os.environ["no_proxy"] = "*"
    # The failures are staged, and the console is the place to see them.
    with logging_to_stderr(logging.CRITICAL):
        uvloop.run(_demo(port))


async def _demo(port: int) -> None:
    stops = stop_requests()
    # A closed terminal must not leave the folder behind.
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, stops.put_nowait, None)
    say(f"Making up {HISTORY_DAYS} days of a team's work…\n")
    async with demonstrating(port) as (core, urls):
        print_sign_in_link(urls.admin + await core.parts[Accounts].sign_in_link(), urls.admin)
        say(
            "Or, in another terminal:\n\n"
            f"  export HOOKSTEAD_DATA={shlex.quote(str(core.current.folder.path))}\n"
            "  hookstead status\n"
            "  hookstead insights\n"
            "  hookstead tail\n\n"
            "The demo is running. Ctrl-C ends it and deletes all of it."
        )
        await stops.get()

"""`hookstead serve`"""

import asyncio
import ctypes
import gc
import logging
import resource
import signal
import sys
from contextlib import suppress

import structlog
import uvloop

from appliance import __version__
from appliance.access.accounts import Accounts
from appliance.app import running
from appliance.cli.options import LOCAL, Local
from appliance.cli.output import say
from appliance.cli.signals import stop_requests
from appliance.cli.sources import print_instructions
from appliance.cli.users import print_sign_in_link
from appliance.config.folder import DataFolder
from appliance.config.starter import write_starter_settings
from appliance.host.notify import feed_watchdog, notify
from appliance.logs import logging_to_stderr
from appliance.model.clock import Clock
from appliance.model.errors import StoreUnavailable
from appliance.model.text import one_line
from appliance.store.connection import stop_counting_memory
from appliance.wiring.core import Core
from appliance.wiring.listeners import Urls

log = structlog.get_logger()

WANTED_DESCRIPTORS = 16_384
# Allowed for closing the listeners and the store, once tasks have had their time.
CLOSING_SECONDS = 60


def serve(*, verbose: bool = False, where: Local = LOCAL) -> None:
    """Receive webhooks and work through them. The first start writes a settings file.

    Parameters
    ----------
    verbose
        Log more.
    """
    folder = where.folder()
    folder.create()
    is_first_start = not folder.settings_file.exists()
    if is_first_start:
        write_starter_settings(folder)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(WANTED_DESCRIPTORS, hard)), hard))
    _return_large_blocks()
    stop_counting_memory()
    with logging_to_stderr(logging.DEBUG if verbose else logging.INFO):
        uvloop.run(_serve(folder, is_first_start))


def _return_large_blocks() -> None:
    """Once it has freed one 25 MiB body, glibc keeps blocks of that size for reuse, in every thread."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(mmap_threshold, 2**20)
        mallopt(trim_threshold, 8 * 2**20)


async def _serve(folder: DataFolder, is_first_start: bool) -> None:
    stops, reload_asked = stop_requests(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload_asked.set)
    async with running(folder, Clock()) as (core, urls):
        # What start-up made lives for good, so the collector need not look at it again.
        gc.freeze()
        gc.set_threshold(20_000)
        notify(ready=1, status=_summary(core))
        if is_first_start:
            _welcome(core)
        await _invite(core, urls, is_first_start)
        # After the welcome: the log has its own thread, and would cut into it.
        listeners = {name: url for name, url in urls._asdict().items() if url}
        log.info("ready", version=__version__, **listeners, data=str(folder.path))
        chores = [
            asyncio.create_task(one) for one in (_reload_when_asked(core, reload_asked), feed_watchdog())
        ]
        await stops.get()
        log.info("stopping once running tasks finish; signal again to interrupt them")
        patience = core.current.settings.server.shutdown_timeout
        notify(
            stopping=1,
            status="Still receiving, while running tasks finish",
            extend_timeout_usec=round((patience + CLOSING_SECONDS) * 1e6),
        )
        waits = [asyncio.create_task(one) for one in (core.workers.stop(patience), stops.get())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for task in (*waits, *chores):
            task.cancel()
    log.info("stopped")


async def _reload_when_asked(core: Core, asked: asyncio.Event) -> None:
    while await asked.wait():
        asked.clear()
        notify(reloading=1)
        await core.current.reload()
        notify(ready=1, status=_summary(core))


def _summary(core: Core) -> str:
    error = core.current.error
    return one_line(f"Receiving with the old settings: {error}") if error else "Receiving"


async def _invite(core: Core, urls: Urls, is_first_start: bool) -> None:
    accounts = core.parts[Accounts]
    # Output that is not a terminal is usually a log, where the link must not go.
    if sys.stdout.isatty() and not accounts.has_been_signed_in_to():
        base = (core.current.settings.server.admin_url or urls.admin).rstrip("/")
        with suppress(StoreUnavailable):
            print_sign_in_link(base + await accounts.sign_in_link(), urls.admin)
    elif is_first_start:
        say("Run `hookstead user link` to sign in to the console.")


def _welcome(core: Core) -> None:
    say(f"\nWelcome to Hookstead. Its settings are in {core.current.folder.settings_file}\n")
    print_instructions(core.current.settings, "github")
    say(
        "\nNext:\n"
        "  hookstead send      post a sample delivery\n"
        "  hookstead status    see what has arrived\n"
        "  Add a route to the settings file, which has examples. It takes effect when you save.\n"
    )

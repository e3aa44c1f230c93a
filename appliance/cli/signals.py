"""Hearing a request to stop once, though it may arrive twice.

A one-file build is two processes. A terminal's Ctrl-C reaches both, and the first passes it on.
"""

import asyncio
import signal
import time
from collections.abc import Callable

ECHO_SECONDS = 0.25


def without_echo(react: Callable[[], object]) -> Callable[..., None]:
    heard_at = float("-inf")

    def hear(*details: object) -> None:
        nonlocal heard_at
        if time.monotonic() - heard_at > ECHO_SECONDS:
            heard_at = time.monotonic()
            react()

    return hear


def stop_requests() -> asyncio.Queue[None]:
    """Gains an item at each SIGTERM or Ctrl-C."""
    stops: asyncio.Queue[None] = asyncio.Queue()
    hear = without_echo(lambda: stops.put_nowait(None))
    for ending in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(ending, hear)
    return stops

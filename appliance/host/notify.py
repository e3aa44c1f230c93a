"""Telling systemd how the service is doing, as sd_notify(3) describes."""

import asyncio
import os
import socket
from contextlib import suppress


def notify(**facts: object) -> None:
    """Outside a service, this does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        message = "\n".join(f"{name.upper()}={value}" for name, value in facts.items())
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(1)
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


async def feed_watchdog() -> None:
    """Run on the event loop, so that a stuck loop is what gets the service restarted."""
    while microseconds := int(os.environ.get("WATCHDOG_USEC", 0)):
        notify(watchdog=1)
        await asyncio.sleep(microseconds / 1e6 / 4)

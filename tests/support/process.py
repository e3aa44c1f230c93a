"""Hookstead as a process of its own: the executable in $HOOKSTEAD_BINARY, or else the checkout."""

import asyncio
import json
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from appliance.config.folder import DataFolder
from tests.support.instance import settings_text

ROOT = Path(__file__).parents[2]
BINARY = os.environ.get("HOOKSTEAD_BINARY")
COMMAND = [str(Path(BINARY).absolute())] if BINARY else [sys.executable, "-m", "appliance"]

_given_ports = set()


def free_port():
    """Never the same one twice, since the first taker may not be listening yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _given_ports:
            _given_ports.add(port)
            return port


async def run_cli(folder, *arguments, stdin=b"", env=None):
    """Gives the exit status, and all that was printed."""
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        *map(str, arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        cwd=ROOT,
        env={**os.environ, "HOOKSTEAD_DATA": str(folder.path), **(env or {})},
    )
    printed, _ = await process.communicate(stdin)
    return process.returncode, printed.decode()


class Process:
    """Its ports stay the same across restarts."""

    def __init__(self, path, settings=""):
        self.folder = DataFolder.find(path)
        self.folder.create()
        self.public, self.admin = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.log = []
        self._process = None
        self.configure(settings)

    def configure(self, settings):
        text = settings_text(settings)
        for url in (self.public, self.admin):
            text = text.replace('"127.0.0.1:0"', f'"{url.removeprefix("http://")}"', 1)
        self.folder.settings_file.write_text(text)

    @property
    def pid(self):
        return self._process.pid

    @property
    def authorization(self):
        return {"Authorization": f"Bearer {self.folder.admin_token.read_text().strip()}"}

    async def start(self, wrapper=(), env=None):
        # A killed one-file build leaves its unpacked files behind; here they go with the test's folder.
        scratch = self.folder.path.with_name(f"{self.folder.path.name}-scratch")
        scratch.mkdir(exist_ok=True)
        self._process = await asyncio.create_subprocess_exec(
            *wrapper,
            *COMMAND,
            *("serve", "--data", self.folder.path),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd=ROOT,
            env={**os.environ, "TMPDIR": str(scratch), **(env or {})},
            start_new_session=True,
            limit=2**20,
        )
        self._logged = asyncio.Event()
        self._unread = len(self.log)
        self._reading = asyncio.create_task(self._read_log(self._process.stdout))
        await self.until_logged("ready")
        return self

    async def until_logged(self, event):
        """Wait for the next log line whose event starts with this."""
        async with asyncio.timeout(30):
            while True:
                while self._unread < len(self.log):
                    self._unread += 1
                    if self.log[self._unread - 1]["event"].startswith(event):
                        return self.log[self._unread - 1]
                assert not self._reading.done(), f"it ended before logging {event!r}: {self.log[-10:]}"
                self._logged.clear()
                await self._logged.wait()

    async def _read_log(self, stream):
        async for line in stream:
            self.log.append(json.loads(line) if line.startswith(b"{") else {"event": line.decode()})
            self._logged.set()
        self._logged.set()

    def signal(self, number):
        self._process.send_signal(number)

    async def wait(self):
        await self._reading
        return await self._process.wait()

    async def stop(self):
        self.signal(signal.SIGTERM)
        return await self.wait()

    async def kill(self):
        """The whole group, since a one-file build is two processes."""
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            await self.wait()

    async def cli(self, *arguments, **options):
        return await run_cli(self.folder, *arguments, **options)

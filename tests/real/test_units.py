"""The unit files, and the server's side of systemd's protocols."""

import asyncio
import os
import re
import shutil
import signal
import socket
import subprocess

import aiohttp

from tests.support.load import post_hook
from tests.support.process import COMMAND, ROOT, Process

UNITS = ROOT / "systemd"


def analyze(*arguments):
    done = subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_the_units_verify(tmp_path):
    for unit in UNITS.glob("hookstead*"):
        text = unit.read_text().replace("/usr/local/bin/hookstead", shutil.which("true"))
        (tmp_path / unit.name).write_text(text)
    assert "hookstead" not in analyze("verify", *tmp_path.iterdir())


def test_the_service_is_exposed_no_more_than_2():
    report = analyze("security", "--offline=true", UNITS / "hookstead.service")
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


async def test_socket_activation_readiness_watchdog_reload_and_stop(tmp_path):
    process = Process(tmp_path / "data")
    loop = asyncio.get_running_loop()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        name = f"hookstead-test-{os.getpid()}"
        manager.bind(f"\0{name}")
        manager.setblocking(False)

        async def told(fact):
            async with asyncio.timeout(30):
                while fact not in (message := (await loop.sock_recv(manager, 4096)).decode()):
                    pass
            return message

        activator = await asyncio.create_subprocess_exec(
            *("systemd-socket-activate", "--listen", process.public.removeprefix("http://")),
            *(
                f"--setenv=NOTIFY_SOCKET=@{name}",
                "--setenv=WATCHDOG_USEC=400000",
                f"--setenv=TMPDIR={tmp_path}",
            ),
            *(*COMMAND, "serve", "--data", process.folder.path),
            cwd=ROOT,
            stderr=subprocess.PIPE,
        )
        try:
            assert b"Listening on" in await activator.stderr.readline()
            assert not process.folder.database.exists()
            async with aiohttp.ClientSession() as http:
                assert (await post_hook(http, process, b"{}")).status == 202
            for fact in ("READY=1", "WATCHDOG=1", "WATCHDOG=1"):
                await told(fact)
            process.folder.settings_file.write_text("broken")
            activator.send_signal(signal.SIGHUP)
            await told("RELOADING=1")
            assert "old settings" in await told("READY=1")
            activator.terminate()
            assert "EXTEND_TIMEOUT_USEC=960000000" in await told("STOPPING=1")
            assert await activator.wait() == 0
        finally:
            if activator.returncode is None:
                activator.kill()
                await activator.wait()

"""Certificates from Pebble, through a real process."""

import asyncio
import signal
import socket

import aiohttp
import pytest

from tests.support.certificates import served_serial
from tests.support.load import api, eventually, github_headers
from tests.support.pebble import Pebble
from tests.support.process import free_port


def automatic(pebble, http_port):
    ports = f'listen = "127.0.0.1:{free_port()}"\nhttp_listen = "127.0.0.1:{http_port}"\n'
    return f'[tls]\ndomain = "hooks.test"\nemail = "ops@hooks.test"\n{ports}{pebble.settings()}'


async def run_job(process):
    return await api(process, "POST", "/schedule/certificate/run", json={"wait": True})


async def test_a_certificate_is_issued_kept_across_a_restart_and_renewed(launch, tmp_path):
    port = free_port()
    async with Pebble(tmp_path / "pebble", port, valid_seconds=24) as pebble, aiohttp.ClientSession() as http:
        process = await launch(automatic(pebble, port))
        secure = next(line["secure"] for line in process.log if line["event"] == "ready")
        assert (await run_job(process))["error"] is None
        first = await served_serial(secure, pebble.trust)
        options = {"data": b"{}", "ssl": pebble.trust, "server_hostname": "hooks.test"}
        async with http.post(f"{secure}/hooks/github", headers=github_headers(b"{}"), **options) as response:
            assert response.status == 202
        async with http.post(f"http://127.0.0.1:{port}/hooks/github?a=1", allow_redirects=False) as response:
            assert response.status == 308
            assert (
                response.headers["Location"]
                == secure.replace("127.0.0.1", "hooks.test") + "/hooks/github?a=1"
            )

        await process.stop()
        await process.start()
        await run_job(process)
        assert await served_serial(secure, pebble.trust) == first

        async def is_renewed():
            assert (await run_job(process))["error"] is None
            return await served_serial(secure, pebble.trust) != first

        await eventually(is_renewed)
        assert all(file.stat().st_mode & 0o077 == 0 for file in (process.folder.path / "tls").rglob("*"))


@pytest.mark.parametrize(
    ("fault", "advice"), [("closed port", "open ports 80 and 443"), ("dns", "an A or AAAA record")]
)
async def test_a_failed_check_is_explained_and_not_repeated_at_once(launch, tmp_path, fault, advice):
    port = free_port()
    async with Pebble(tmp_path / "pebble", port) as pebble:
        if fault == "dns":
            await pebble.break_dns("hooks.test")
        process = await launch(automatic(pebble, free_port() if fault == "closed port" else port))
        for _ in range(2):
            assert advice in (await run_job(process))["error"]
        assert advice in (await process.cli("status"))[1]

        def orders():
            return (pebble.folder / "pebble.log").read_text().count("Added order")

        assert orders() == 1
        process.signal(signal.SIGHUP)
        await process.until_logged("settings reloaded")
        await run_job(process)
        assert orders() == 2


async def test_an_authority_that_never_answers_does_not_delay_a_stop(launch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        directory = f"https://127.0.0.1:{silent.getsockname()[1]}/dir"
        ports = 'listen = "127.0.0.1:0"\nhttp_listen = "127.0.0.1:0"'
        process = await launch(f'[tls]\ndomain = "hooks.test"\n{ports}\nacme_directory = "{directory}"')
        silent.setblocking(False)
        asking, _ = await asyncio.get_running_loop().sock_accept(silent)
        with asking:
            assert await asyncio.wait_for(process.stop(), 10) == 0

"""`hookstead install` and the installed service, on a throwaway machine with real systemd."""

import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest

from appliance.config.folder import DataFolder
from tests.support.certificates import served_serial, trusting_anyone, write_certificate
from tests.support.instance import GITHUB
from tests.support.load import eventually, github_headers, stored_ids
from tests.support.machine import Machine
from tests.support.pebble import Pebble
from tests.support.process import BINARY

pytestmark = pytest.mark.skipif(not BINARY or os.geteuid() != 0, reason="needs HOOKSTEAD_BINARY, and root")

TRIAL = "/home/ada/.local/share/hookstead"
DATA = "/var/lib/hookstead"


@pytest.fixture
async def machine(tmp_path):
    async with Machine(tmp_path / "root").booted() as machine:
        machine.write("/root/first", Path(BINARY).read_bytes(), 0o755)
        yield machine
        print(await machine.run("journalctl", "--unit", "hookstead*", "--lines", 40))


def add_version(machine, name):
    machine.write(f"/root/{name}", Path(BINARY).read_bytes() + name.encode(), 0o755)


async def status(machine):
    return json.loads(await machine.run("hookstead", "status", "--json"))


async def until_exists(machine, path):
    file = machine.root / path.lstrip("/")
    return await eventually(lambda: asyncio.to_thread(lambda: file.exists() and file.read_text()))


@asynccontextmanager
async def senders_that_never_retry(urls):
    """Half open a connection for each delivery, as GitHub does, and half keep theirs. Any error fails."""
    acknowledged, stopping = [], asyncio.Event()

    async def keep_sending(url, reconnects):
        connector = aiohttp.TCPConnector(force_close=reconnects, ssl=trusting_anyone())
        async with aiohttp.ClientSession(connector=connector) as http:
            while not stopping.is_set():
                headers = github_headers(b"{}")
                async with http.post(f"{url}/hooks/github", data=b"{}", headers=headers) as response:
                    assert response.status == 202, await response.text()
                acknowledged.append(headers["X-GitHub-Delivery"])
                await asyncio.sleep(0.02)

    async with asyncio.TaskGroup() as group:
        for url in urls * 2:
            for reconnects in (True, False):
                group.create_task(keep_sending(url, reconnects))
        yield acknowledged
        stopping.set()


async def test_restarts_upgrades_and_going_back_refuse_no_connection(machine, tmp_path):
    write_certificate(tmp_path)
    machine.write(
        f"{TRIAL}/tls.pem", b"".join((tmp_path / name).read_bytes() for name in ("cert.pem", "key.pem"))
    )
    machine.write(f"{TRIAL}/hookstead.toml", f'{GITHUB}[tls]\ncertificate = "tls.pem"')
    assert "Copy the trial run" in await machine.run("/root/first", "install")

    async def running():
        return await machine.run("readlink", f"/proc/{await machine.show('MainPID')}/exe")

    first = await running()
    async with senders_that_never_retry(["http://127.0.0.1:8080", "https://127.0.0.1"]) as acknowledged:
        for _ in range(3):
            await machine.run("systemctl", "restart", "hookstead")

        add_version(machine, "second")
        await machine.run("/root/second", "install")
        second = await running()
        assert second != first
        assert await machine.run("find", "/usr/local/libexec/hookstead", "-type", "f") == second

        add_version(machine, "broken")
        only_second = f"[Service]\nExecStartPre=/usr/bin/cmp /usr/local/bin/hookstead {second}"
        machine.write("/etc/systemd/system/hookstead.service.d/test.conf", only_second)
        printed = await machine.run("/root/broken", "install", status=1)
        assert "did not start" in printed and "The previous version is running" in printed
        assert await running() == second

    token = DataFolder.find(machine.root / DATA.lstrip("/")).admin_token.read_text().strip()
    service = SimpleNamespace(
        admin="http://127.0.0.1:8081", authorization={"Authorization": f"Bearer {token}"}
    )
    assert len(acknowledged) > 100
    assert sorted(await stored_ids(service)) == sorted(acknowledged)


async def test_commands_credentials_sudo_and_the_deploy_recipe(machine):
    machine.write("/etc/hookstead/credentials/github", "a secret that only root may read", 0o600)
    machine.write("/etc/hookstead/environment", '# for the settings\nOTHER="another long secret"\n', 0o600)
    machine.write(
        f"{TRIAL}/note.sh", "#!/bin/sh\n{ id -un; touch /etc/x; ls /home/ada; true; } >seen 2>&1\n", 0o755
    )
    machine.write(
        f"{TRIAL}/hookstead.toml",
        """
        [sources.github]
        provider = "github"
        secret = { file = "secrets/github" }
        [routes.note]
        sources = ["github"]
        command = ["./note.sh"]
        [routes.deploy]
        sources = ["github"]
        pull = true
        """,
    )
    machine.write(f"{TRIAL}/secrets/github", "the secret of the trial run")
    assert "Nothing is changed" in await machine.run("/root/first", "install", "--dry-run")
    assert not (machine.root / DATA.lstrip("/")).exists()
    await machine.run("/root/first", "install")

    file = machine.root / DATA.lstrip("/") / "hookstead.toml"
    both = '[{ file = "$CREDENTIALS_DIRECTORY/github" }, { env = "OTHER" }]'
    file.write_text(file.read_text().replace('{ file = "secrets/github" }', both))
    await machine.run("hookstead", "source", "add", "shop", "--provider", "hmac")
    assert "Stored as delivery" in await machine.run("hookstead", "send", "--source", "github")
    await eventually(lambda: is_done(machine, "note"))
    seen = await until_exists(machine, f"{DATA}/seen")
    assert seen.startswith("hookstead\n") and "Read-only file system" in seen and "Permission denied" in seen

    token = json.loads(
        await machine.run("hookstead", "token", "create", "deploy", "--pull", "deploy", "--json")
    )
    script = f"#!/bin/sh\n{{ id -un; ls {DATA}; env; }} >draft 2>&1\nmv draft deployed\n"
    machine.write("/home/deploy/deploy.sh", script, 0o755, owner=1001)
    variables = f"HOOKSTEAD_TOKEN={token['token']}\nCOMMAND=/home/deploy/deploy.sh\n"
    machine.write("/etc/hookstead/listen/deploy.env", variables, 0o600)
    await machine.run("systemctl", "enable", "--now", "hookstead-listen@deploy")
    deployed = await until_exists(machine, "/home/deploy/deployed")
    assert deployed.startswith("deploy\n") and "Permission denied" in deployed
    assert token["token"] not in deployed
    await eventually(lambda: is_done(machine, "deploy"))

    await machine.run("hookstead", "backup", f"{DATA}/by-hand.tar.zst")
    assert "running, and starts at boot" in await machine.run("hookstead", "doctor")
    assert await machine.run("find", DATA, "!", "-user", "hookstead") == ""


async def is_done(machine, route):
    return any(one["route"] == route and one["done"] for one in (await status(machine))["routes"])


async def test_a_fresh_service_survives_a_kill_and_a_hang(machine):
    assert "To connect GitHub" in await machine.run("/root/first", "install")
    machine.write(
        "/etc/systemd/system/hookstead.service.d/test.conf", "[Service]\nWatchdogSec=2\nTimeoutAbortSec=1"
    )
    await machine.run("systemctl", "daemon-reload")
    for restarts, (whom, number) in enumerate([("main", signal.SIGKILL), ("all", signal.SIGSTOP)], 1):
        await machine.run("systemctl", "kill", f"--kill-whom={whom}", f"--signal={number}", "hookstead")

        async def is_back(restarts=restarts):
            return (
                await machine.show("NRestarts") == str(restarts)
                and await machine.show("SubState") == "running"
            )

        await eventually(is_back)
    assert len(list((machine.root / "var/cache/hookstead").iterdir())) == 1
    assert "Stored as delivery" in await machine.run("hookstead", "send")


async def test_a_restart_waits_for_a_command_beyond_systemds_own_patience(machine):
    route = '[routes.slow]\nsources = ["github"]\ncommand = ["sh", "-c", "echo yes >began; sleep 4"]'
    machine.write(f"{TRIAL}/hookstead.toml", GITHUB + route)
    machine.write("/etc/systemd/system/hookstead.service.d/test.conf", "[Service]\nTimeoutStopSec=1")
    await machine.run("/root/first", "install")
    await machine.run("hookstead", "send")
    await until_exists(machine, f"{DATA}/began")
    await machine.run("systemctl", "restart", "hookstead")
    assert await is_done(machine, "slow")


async def test_a_domain_gets_its_ports_and_certificate(machine, tmp_path):
    printed = await machine.run("/root/first", "install", "--domain", "unknown.test", status=1)
    assert "has no address in DNS" in printed

    async with Pebble(tmp_path / "pebble", 80) as pebble:
        machine.write(f"{TRIAL}/pebble.pem", pebble.own_certificate.read_bytes())
        settings = f'{GITHUB}[tls]\ndomain = "old.test"\n{pebble.settings("pebble.pem")}'
        machine.write(f"{TRIAL}/hookstead.toml", settings)
        printed = await machine.run("/root/first", "install", "--domain", "Hooks.Test", "--console")
        assert "The certificate for hooks.test is valid until" in printed
        assert await served_serial("https://127.0.0.1", pebble.trust)
        assert (await status(machine))["sources"][0]["url"] == "https://hooks.test/hooks/github"
        options = {"ssl": pebble.trust, "server_hostname": "hooks.test"}
        async with aiohttp.request("GET", "https://127.0.0.1/sign-in", **options) as response:
            assert response.status == 200
            assert {"Content-Security-Policy", "Strict-Transport-Security"} <= set(response.headers)

        machine.write("/etc/hosts", "127.0.0.1 localhost lost.test\n")
        await pebble.break_dns("lost.test")
        printed = await machine.run("hookstead", "install", "--domain", "lost.test", status=1)
        assert "an A or AAAA record" in printed and "127.0.0.1, which the internet cannot reach" in printed
        assert await machine.show("ActiveState") == "active"

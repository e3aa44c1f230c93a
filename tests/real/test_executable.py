"""The one-file build, where there is nothing else to lean on."""

import asyncio
import os
import shutil
import signal
import subprocess
from pathlib import Path

import aiohttp
import psutil
import pytest
from aiohttp import web

from appliance.tls.certificate import Certificate, Files
from tests.support import process as processes
from tests.support.certificates import write_certificate
from tests.support.load import eventually, forwarding, post_hook
from tests.support.process import BINARY, Process

pytestmark = pytest.mark.skipif(not BINARY, reason="needs HOOKSTEAD_BINARY")
NOBODY = 65534


def fill_with_glibc(root):
    """The libraries that the executable's first process asks for, and their fellows in glibc."""
    needed = [
        Path(word) for word in subprocess.check_output(["ldd", BINARY], text=True).split() if "/" in word
    ]
    beside = next(file.parent for file in needed if file.name == "libc.so.6")
    fellows = [beside / name for name in ("libm.so.6", "librt.so.1", "libutil.so.1", "libresolv.so.2")]
    for file in (*needed, *fellows):
        (root / file.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file.relative_to("/"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a root")
async def test_it_works_unprivileged_in_a_root_with_no_python(tmp_path, destination, monkeypatch):
    root = tmp_path / "root"
    for name in ("tmp", "proc", "dev"):
        (root / name).mkdir(parents=True)
    fill_with_glibc(root)
    shutil.copy(BINARY, root / "hookstead")
    alert = f'[alerts.all]\non = ["system"]\nnotify = ["{destination.url.replace("http", "json", 1)}"]\n'
    process = Process(root / "data", forwarding(destination) + alert)
    for path in (root / "tmp", process.folder.path, process.folder.settings_file):
        os.chown(path, NOBODY, NOBODY)
    # The data folder has the same name inside and out.
    inner = root / process.folder.path.relative_to("/")
    inner.parent.mkdir(parents=True)
    inner.symlink_to("/data")
    (root / "dev/null").touch()
    enter = (
        f"mount --bind /dev/null {root}/dev/null && mount -t proc proc {root}/proc && "
        f"exec env -i HOOKSTEAD_DATA=/data /usr/sbin/chroot --userspec={NOBODY}:{NOBODY} "
        f'{root} /hookstead "$@"'
    )
    monkeypatch.setattr(processes, "COMMAND", ["unshare", "--mount", "sh", "-c", enter, "-"])
    try:
        await process.start()
        assert psutil.Process(process.pid).uids().real == NOBODY
        assert "Stored as delivery" in (await process.cli("send"))[1]
        await destination.until(1)
        assert (await process.cli("alerts", "test", "all"))[0] == 0
        await destination.until(2)
        assert (await process.cli("backup", "/tmp/copy"))[0] == 0
        async with aiohttp.request("GET", f"{process.admin}/sign-in") as response:
            assert (response.status, "<form" in await response.text()) == (200, True)
        assert "Usage" in (await process.cli("install", "--help"))[1]
        assert await process.stop() == 0
    finally:
        await process.kill()


async def test_it_trusts_the_certificates_of_the_machine_that_it_runs_on(launch, tmp_path):
    write_certificate(tmp_path)
    arrived = asyncio.Event()

    async def take(request):
        arrived.set()
        return web.Response()

    runner = web.ServerRunner(web.Server(take))
    await runner.setup()
    context = Certificate.load(Files(tmp_path / "cert.pem", tmp_path / "key.pem")).context
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    store = f'mount --bind {tmp_path}/cert.pem /etc/ssl/certs/ca-certificates.crt && exec "$@"'
    unset = [word for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") for word in ("-u", name)]
    process = await launch(
        f'[routes.app]\nsources = ["github"]\nurl = "https://127.0.0.1:{runner.addresses[0][1]}"',
        wrapper=("env", *unset, "unshare", "--map-root-user", "--mount", "sh", "-c", store, "-"),
    )
    await process.cli("send")
    await asyncio.wait_for(arrived.wait(), 20)
    await runner.cleanup()


async def test_one_ctrl_c_reaching_both_processes_lets_work_finish(launch, tmp_path):
    script = f"touch {tmp_path}/began; sleep 2; env > {tmp_path}/ended"
    process = await launch(f'[routes.slow]\nsources = ["github"]\ncommand = ["sh", "-c", "{script}"]')
    await process.cli("send")
    await eventually(lambda: asyncio.to_thread((tmp_path / "began").exists))
    os.killpg(process.pid, signal.SIGINT)
    await process.until_logged("stopping")
    async with aiohttp.ClientSession() as http:
        assert (await post_hook(http, process, b"{}")).status == 202
    assert await process.wait() == 0
    inherited = (tmp_path / "ended").read_text()
    assert "_PYI" not in inherited and "LD_LIBRARY_PATH" not in inherited


async def test_killing_the_visible_process_ends_the_server(launch):
    process = await launch()
    process.signal(signal.SIGKILL)
    await asyncio.wait_for(process.wait(), 10)
    await process.start()


async def test_replacing_its_file_does_not_break_a_late_import(launch, tmp_path, destination, monkeypatch):
    copy = Path(shutil.copy(BINARY, tmp_path / "hookstead"))
    with monkeypatch.context() as patch:
        patch.setattr(processes, "COMMAND", [str(copy)])
        process = await launch()
    copy.unlink()
    copy.write_text("another version")
    process.configure(
        f'[alerts.all]\non = ["system"]\nnotify = ["{destination.url.replace("http", "json", 1)}"]'
    )
    await process.until_logged("settings reloaded")
    assert (await process.cli("alerts", "test", "all"))[0] == 0
    await destination.until(1)

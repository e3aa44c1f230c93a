"""Webhooks from a real Gitea."""

import asyncio
import base64
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import aiohttp
import pytest

from tests.providers.senders import SECRET, provider
from tests.support.load import api, eventually
from tests.support.process import free_port

pytestmark = pytest.mark.skipif(not shutil.which("gitea"), reason="gitea is not installed")
CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}
TITLE = "Ünïcode ☃, a+b & c=d, 100%"
SETTINGS = """
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""


@pytest.fixture
async def gitea():
    """Calls the API of a new Gitea, as its administrator `acme`."""
    # Gitea will not run as root, and another user cannot enter pytest's folders.
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    with tempfile.TemporaryDirectory(prefix="gitea-") as folder:
        port, settings = free_port(), Path(folder, "app.ini")
        settings.write_text(SETTINGS.format(user=user.pw_name, port=port))
        for path in (folder, settings):
            os.chown(path, user.pw_uid, user.pw_gid)
        command = [os.path.realpath(shutil.which("gitea")), "--work-path", folder, "--config", settings]
        how = {
            "cwd": folder,
            "user": user.pw_uid,
            "env": {"HOME": folder, "USER": user.pw_name, "PATH": os.defpath},
        }
        account = [
            "--admin",
            "--username",
            "acme",
            "--password",
            "not a secret",
            "--email",
            "acme@example.com",
        ]
        subprocess.run([*command, "migrate"], check=True, **how)
        subprocess.run([*command, "admin", "user", "create", *account], check=True, **how)
        server = subprocess.Popen([*command, "web"], start_new_session=True, **how)
        credential = {"Authorization": "Basic " + base64.b64encode(b"acme:not a secret").decode()}
        try:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=credential) as http:

                async def call(path, **body):
                    async with http.post(f"/api/v1{path}", json=body) as response:
                        assert response.ok, await response.text()

                async def is_up():
                    try:
                        async with http.get("/api/healthz") as response:
                            return response.ok
                    except aiohttp.ClientConnectionError:
                        assert server.poll() is None, "Gitea has ended"
                        return False

                await eventually(is_up)
                yield call
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            await asyncio.to_thread(server.wait)


async def test_pushes_issues_and_pull_requests_arrive_as_json_and_as_forms(gitea, launch, destination):
    sources = "".join(
        f'[sources.{mode}]\nprovider = "gitea"\nsecret = "{SECRET}"\n' for mode in CONTENT_TYPES
    )
    when = f"ref == 'refs/heads/topic' || issue.title == '{TITLE}' || pull_request.title == '{TITLE}'"
    process = await launch(
        f'{sources}[routes.app]\nsources = ["json", "form"]\nurl = "{destination.url}"\nwhen = "{when}"'
    )
    await gitea("/user/repos", name="site", auto_init=True, default_branch="main")
    for mode in CONTENT_TYPES:
        await gitea(
            "/repos/acme/site/hooks",
            type="gitea",
            active=True,
            events=["push", "issues", "pull_request"],
            authorization_header="Bearer never-stored",
            config={"url": f"{process.public}/hooks/{mode}", "content_type": mode, "secret": SECRET},
        )
    await gitea("/repos/acme/site/contents/new.txt", new_branch="topic", content="aGVsbG8K", message=TITLE)
    await gitea("/repos/acme/site/issues", title=TITLE)
    await gitea("/repos/acme/site/pulls", title=TITLE, head="topic", base="main")

    expected = {
        (mode, event) for mode in CONTENT_TYPES for event in ("push", "issues.opened", "pull_request.opened")
    }

    async def all_forwarded():
        forwarded = {}
        for received in list(destination.received):
            stored = await api(process, "GET", f"/deliveries/{received.headers['Hookstead-Delivery']}")
            forwarded[stored["source"], stored["event"]] = (stored, received)
        return forwarded.keys() >= expected and forwarded

    for (mode, _), (stored, received) in (await eventually(all_forwarded)).items():
        assert (stored["resource"], stored["provider_id"]) == (
            "acme/site",
            received.headers["X-Gitea-Delivery"],
        )
        assert received.headers["Content-Type"] == CONTENT_TYPES[mode]
        assert "never-stored" not in f"{stored} {received.headers}"
        provider("gitea").verify(received.headers, received.body, 0)
    assert (await api(process, "GET", "/refusals"))["items"] == []

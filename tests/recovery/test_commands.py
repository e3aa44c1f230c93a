import os
import termios
import threading

import pytest

from appliance.cli import recovery
from appliance.config.load import SettingsError, parse_settings
from tests.recovery.support import DAY
from tests.support.process import run_cli


async def test_redeliver_sync_and_installations(connect, hub, site, clock):
    hub.add_repository("beta/app")
    refused = await hub.emit(site, "release", {}, status=401)
    hub.is_sending = False
    await hub.open(site, at=clock.now() - 20 * DAY)
    hookstead = await connect('[workspaces.acme]\nresources = ["acme/*"]')
    for command, status, told in (
        ("redeliver --list", 0, f"{refused}  refused"),
        ("redeliver", 0, "asked for 1 event"),
        ("sync acme/site --since 30d", 0, "recovered 1 delivery"),
        ("sync --since soon", 1, "'soon' is not a time"),
        ("installations", 0, "hookstead installations --adopt beta"),
        ("installations --adopt beta --workspace lab", 0, "Added workspace lab"),
    ):
        exit_status, printed = await run_cli(hookstead.folder, *command.split())
        assert (exit_status, told in printed) == (status, True), printed


def test_progress_fits_a_narrow_terminal(monkeypatch):
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 30))
    shown = threading.Event()
    with (
        os.fdopen(screen, "rb", 0) as reader,
        os.fdopen(terminal, "w") as writer,
        monkeypatch.context() as patch,
    ):
        patch.setattr("sys.stderr", writer)
        patch.setattr(recovery, "PROGRESS_EVERY_SECONDS", 0.01)
        recovery._run(lambda: shown.set() or "x" * 70, shown.wait)
        assert reader.read(4096).decode().split("\r\x1b[K")[1] == "x" * 28 + "…"


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ('provider = "github"\napp_id = 1', "needs both app_id and private_key"),
        ('provider = "github"\napp_id = 1\nprivate_key = "secrets/app.pem"', "not a PEM key"),
        ('provider = "github"\ntoken = "two words"', "one word"),
        ('provider = "github"\napi_url = "https://me:secret@example.com"', "no user, password or query"),
        ('provider = "gitlab"\ntoken = "t"', "token needs api_url"),
        ('provider = "token"\ntoken = "t"', "goes in secret"),
    ],
)
def test_a_credential_that_cannot_work_is_refused_on_loading(tmp_path, keys, told):
    with pytest.raises(SettingsError, match=told):
        parse_settings(f'[sources.one]\nsecret = "s"\n{keys}', tmp_path / "hookstead.toml")

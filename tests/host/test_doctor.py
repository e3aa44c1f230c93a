import asyncio
import json
import shutil
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from appliance.backups.shelf import name_for
from appliance.cli.doctor import doctor
from appliance.cli.options import Local
from appliance.host.systemd import Systemd
from appliance.model.clock import Clock
from appliance.model.units import MIB
from tests.support.certificates import tls_settings, write_certificate
from tests.support.clock import FakeClock
from tests.support.github import TOKEN, GitHubStandIn
from tests.support.instance import settings_text


@pytest.fixture
def examine(capsys, monkeypatch):
    """Gives each check's findings that are not ok, as text. The exit status must agree with them."""
    monkeypatch.setattr(Systemd, "run", lambda *arguments: "yes")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=2**40, free=2**39))

    def run(folder):
        capsys.readouterr()
        try:
            doctor(json=True, where=Local(data=folder.path))
        except SystemExit as ending:
            return ending.code
        return 0

    async def examine(folder):
        status = await asyncio.to_thread(run, folder)
        printed = capsys.readouterr().out
        found = json.JSONDecoder().raw_decode(printed[printed.index('{\n  "items"') :])[0]["items"]
        assert status == any(one["level"] == "problem" for one in found)
        troubles = {}
        for one in found:
            if one["level"] != "ok":
                assert one["fix"]
                troubles[one["check"]] = troubles.get(one["check"], "") + f"{one['message']}: {one['fix']}\n"
        return troubles

    return examine


async def test_a_healthy_instance_has_no_findings(start, examine, tmp_path):
    write_certificate(tmp_path)
    async with GitHubStandIn(Clock()) as hub:
        hookstead = await start(tls_settings(tmp_path) + hub.source(app=True), Clock())
        await hookstead.send()
        await hookstead.post("/schedule/backup/run", wait=True)
        assert await examine(hookstead.folder) == {}
        assert hub.called("GET", "/app")


async def test_each_fault_of_a_stopped_folder_is_found_with_its_fix(start, examine, tmp_path, monkeypatch):
    hookstead = await start("", FakeClock(time.time() + 86400))
    await hookstead.send()
    await hookstead.stop()
    folder = hookstead.folder
    folder.path.chmod(0o755)
    write_certificate(tmp_path, starts=datetime.now(UTC) - timedelta(100))
    (folder.path / "backups").mkdir(exist_ok=True)
    (folder.path / "backups" / name_for("scheduled", datetime.now(UTC) - timedelta(5))).touch()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100 * MIB))
    async with GitHubStandIn(Clock()) as hub:
        source = hub.source(app=False, secret="short").replace(TOKEN, "revoked")
        alert = '[alerts.a]\non = ["system"]\nnotify = ["nonsense://x"]\n'
        folder.settings_file.write_text(settings_text(tls_settings(tmp_path) + source + alert))
        troubles = await examine(folder)
    assert "chmod 700" in troubles["permissions"]
    assert "about to be refused" in troubles["disk"]
    assert "from now" in troubles["clock"]
    assert "5 d old" in troubles["backups"]
    assert "expired on" in troubles["certificate"]
    assert all(words in troubles["credentials"] for words in ("short enough", "is refused", "`notify`"))
    assert "revoked" not in troubles["credentials"]
    assert "not running" in troubles["server"]
    assert "database" not in troubles


@pytest.mark.parametrize("offset", [0, 3 * 4096])
async def test_a_damaged_database_is_found_though_the_settings_are_broken_too(start, examine, offset):
    hookstead = await start()
    await hookstead.stop()
    with hookstead.folder.database.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 8192)
    hookstead.folder.settings_file.write_text("[sources.github]\nprovidr = 1")
    troubles = await examine(hookstead.folder)
    assert "damaged" in troubles["database"] and "hookstead restore" in troubles["database"]
    assert "providr" in troubles["settings"]

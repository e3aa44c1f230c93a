import asyncio
import json

import pytest

from appliance.cli.main import COMMANDS, build_app
from appliance.model.errors import UserError
from tests.support.instance import push


@pytest.fixture
async def hookstead(start, capsys):
    hookstead = await start("[routes.app]\nsources = ['github']\ncommand = ['sh', '-c', 'cat; exit 3']")

    async def cli(*words):
        capsys.readouterr()
        await asyncio.to_thread(
            build_app(), [*words, "--data", str(hookstead.folder.path)], result_action="return_value"
        )
        return capsys.readouterr().out

    hookstead.cli = cli
    return hookstead


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    build_app()([command, "--help"], result_action="return_value")
    assert f"Usage: hookstead {command}" in capsys.readouterr().out


async def test_finding_replaying_and_dropping_a_dead_letter(hookstead):
    delivery_id = await hookstead.send(push(note="needle"))
    await hookstead.idle()
    assert "route app in default has 1 dead letter" in await hookstead.cli("status")
    assert delivery_id in await hookstead.cli("deliveries", "list", "--search", "needle")
    assert '| {"number": 0' in await hookstead.cli("deliveries", "show", delivery_id)
    await hookstead.cli("pause", "--route", "app")
    assert await hookstead.cli("tasks", "replay", "--route", "app") == "Replayed 1 task.\n"
    [task] = json.loads(await hookstead.cli("tasks", "list", "--state", "queued", "--json"))["items"]
    assert await hookstead.cli("tasks", "drop", task["id"]) == "Dropped 1 task.\n"
    assert "All is well" in await hookstead.cli("status")


async def test_payload_text_cannot_steer_the_terminal(hookstead):
    delivery_id = await hookstead.send(b'{"repository": {"id": 1, "full_name": "a\\u001b[2Jb"}}')
    await hookstead.send(b"\x1b[2J")
    await hookstead.idle()
    newest = (await hookstead.items("/deliveries"))[0]["id"]
    for words in (
        ("deliveries", "list"),
        ("deliveries", "show", delivery_id),
        ("deliveries", "show", newest),
    ):
        printed = await hookstead.cli(*words)
        assert "\x1b" not in printed
        assert "\\x1b[2J" in printed


async def test_adding_a_source_and_rotating_its_secret(hookstead):
    printed = await hookstead.cli("source", "add", "second", "--provider", "github")
    secret = hookstead.core.current.settings.sources["second"].secret[0].value
    assert "/hooks/second" in printed
    assert secret not in printed
    old = hookstead.signed(source="second")
    await hookstead.cli("source", "rotate", "second")
    assert (await hookstead.post_hook(*old, "second")).status == 202
    await hookstead.cli("source", "rotate", "second", "--finish")
    assert (await hookstead.post_hook(*old, "second")).status == 401
    assert "Stored" in await hookstead.cli("send", "second")


async def test_a_stopped_server_is_named_as_the_cause(hookstead):
    await hookstead.stop()
    with pytest.raises(UserError, match="no Hookstead is running"):
        await hookstead.cli("status")

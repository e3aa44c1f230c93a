"""Erasing from the command line, with encrypted bodies and senders who keep sending."""

import json

import aiohttp

from tests.activity.events import pull
from tests.support.load import Load, forwarding, github_headers, post_hook, until_all_done


async def test_a_person_is_erased_under_load_and_only_on_request(launch, destination, tmp_path):
    (tmp_path / "data.key").write_text("0123456789abcdef" * 4)
    process = await launch(
        forwarding(destination) + '[encryption]\nkey = { file = "$CREDENTIALS_DIRECTORY/data.key" }',
        env={"CREDENTIALS_DIRECTORY": str(tmp_path)},
    )
    kind, document = pull(1, "open", user={"id": 770077, "login": "zed-quux"})
    body = json.dumps(document).encode()
    async with aiohttp.ClientSession() as http:
        await post_hook(http, process, body, github_headers(body, **{"X-GitHub-Event": kind}))
    await until_all_done(process)
    destination.received.clear()
    erase = ("erase", "--source", "github", "--user-id", "770077")

    def files_name_them():
        return any(b"zed-quux" in file.read_bytes() for file in process.folder.path.glob("hookstead.db*"))

    async with Load(process) as load:
        status, printed = await process.cli(*erase)
        assert status == 1 and "add --yes" in printed
        _, printed = await process.cli(*erase, "--preview")
        assert "Known as zed-quux" in printed and "1 delivery" in printed
        assert files_name_them()

        _, printed = await process.cli(*erase, "--yes")

        assert "It is now in neither the database nor its log" in printed
        assert not files_name_them()
    load.assert_all_answered()
    await load.assert_stored_once()
    await load.assert_forwarded_in_order(destination)

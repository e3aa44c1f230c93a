import json

from tests.support.process import run_cli


async def test_from_the_first_link_to_a_disabled_user(start):
    hookstead = await start()

    async def cli(*arguments, **options):
        status, printed = await run_cli(hookstead.folder, *arguments, **options)
        assert status == 0, printed
        return printed

    over_ssh = {"SSH_CONNECTION": "198.51.100.1 50000 203.0.113.5 2222", "SUDO_USER": "deploy"}
    printed, port = await cli("user", "link", env=over_ssh), hookstead.urls.admin.rpartition(":")[2]
    assert f"{hookstead.urls.admin}/sign-in/link?code=" in printed
    assert f"ssh -L {port}:127.0.0.1:{port} -p 2222 deploy@203.0.113.5" in printed

    assert "ana: member in default" in await cli("user", "add", "Ana", "--role", "member")
    await cli("user", "password", "ana", stdin=b"\xef\xbb\xbfa long enough phrase\r\n")
    form = {"name": "ana", "password": "a long enough phrase"}
    async with hookstead.http.post(
        f"{hookstead.urls.admin}/sign-in", data=form, allow_redirects=False
    ) as answer:
        assert answer.status == 303
    token = json.loads(await cli("token", "create", "prometheus", "--metrics", "--json"))["token"]
    assert (await hookstead.call("GET", "/metrics", token=token)).status == 200
    await cli("user", "disable", "ana")
    actions = [entry["action"] for entry in await hookstead.items("/audit", limit=4)]
    assert actions == ["disable user", "create token", "sign in", "set password"]

import pytest

from tests.support.instance import push

TWO_WORKSPACES = """
[workspaces.web]
resources = ["acme/site"]
[workspaces.data]
resources = ["acme/etl"]
"""


async def status_with(hookstead, token, path="/status", method="GET", **options):
    return (await hookstead.call(method, path, token=token, **options)).status


async def test_a_role_token_sees_only_its_workspace_and_is_stored_as_a_hash(start):
    hookstead = await start(TWO_WORKSPACES)
    ours, theirs = await hookstead.send(push()), await hookstead.send(push(repository="acme/etl"))
    token = (await hookstead.post("/tokens", name="ci", role="viewer", workspace="web"))["token"]

    assert await status_with(hookstead, token, f"/deliveries/{ours}") == 200
    assert await status_with(hookstead, token, f"/deliveries/{theirs}") == 404
    assert await status_with(hookstead, token, "/tasks/replay", "POST", json={"state": "dead"}) == 403
    assert await status_with(hookstead, token, "/metrics") == 403
    assert token not in str(await hookstead.sql("SELECT * FROM credentials"))
    assert token not in str(await hookstead.items("/audit")) + str(await hookstead.items("/tokens"))


async def test_a_token_lasts_across_restarts_until_it_is_revoked_or_expires(start, clock):
    hookstead = await start()
    lasting = await hookstead.post("/tokens", name="prometheus", metrics=True)
    brief = await hookstead.post("/tokens", name="brief", role="viewer", expires_in="1h")
    await hookstead.restart()
    assert await status_with(hookstead, lasting["token"], "/metrics") == 200
    assert await status_with(hookstead, lasting["token"]) == 403
    assert await status_with(hookstead, brief["token"]) == 200
    await hookstead.until(lambda: hookstead.sql("SELECT 1 FROM credentials WHERE used_at AND expires_at"))

    clock.jump_wall_clock(3601)
    await hookstead.call("DELETE", f"/tokens/{lasting['id']}")
    assert await status_with(hookstead, brief["token"]) == 401
    assert await status_with(hookstead, lasting["token"], "/metrics") == 401


async def test_a_token_cannot_make_tokens_unless_it_is_an_instance_admins(start):
    hookstead = await start()
    token = (await hookstead.post("/tokens", name="ci", role="admin"))["token"]
    assert await status_with(hookstead, token, "/tokens", "POST", json={"name": "x", "role": "viewer"}) == 403


@pytest.mark.parametrize(
    ("wanted", "complaint"),
    [
        ({}, "exactly one of"),
        ({"role": "viewer", "metrics": True}, "exactly one of"),
        ({"role": "viewer", "workspace": "defualt"}, "did you mean 'default'"),
        ({"pull_route": "nowhere"}, "unknown pull route"),
        ({"role": "viewer", "expires_in": "soon"}, "not a duration"),
        ({"role": "viewer", "expires_in": "0s"}, "more than zero"),
    ],
)
async def test_a_token_that_makes_no_sense_is_refused_with_the_reason(start, wanted, complaint):
    hookstead = await start()
    response = await hookstead.call("POST", "/tokens", json={"name": "x", **wanted})
    assert complaint in (await response.json())["message"]


async def test_rotating_admin_token_ends_the_old_one(start):
    hookstead = await start()
    answer = await hookstead.post("/admin-token/rotate")
    new = hookstead.folder.admin_token.read_text().strip()
    assert new not in str(answer)
    assert await status_with(hookstead, hookstead.token) == 401
    assert await status_with(hookstead, new) == 200

import itertools

import pytest
from aiohttp import web

from appliance.recovery.members import Departure, Members, is_member
from tests.recovery.support import notices, quiet, run_job
from tests.support.instance import push
from tests.support.payloads import public_payloads
from tests.support.stand_in import answer, iso


async def tell(hookstead, action, at=0, event="installation", number=1, **more):
    installation = {
        "id": number,
        "account": {"id": 2, "login": "acme", "type": "Organization"},
        "updated_at": iso(at),
        "suspended_at": iso(at) if action == "suspend" else None,
    }
    await hookstead.send({"action": action, "installation": installation, **more}, event)
    await hookstead.idle()


async def shown(hookstead, *keys):
    return [tuple(one[key] for key in keys) for one in (await hookstead.get("/installations"))["items"]]


async def test_any_delivery_records_its_installation(start):
    hookstead = await start()
    await hookstead.send(push(installation={"id": 2**62}))
    assert await shown(hookstead, "id", "account", "state", "repositories") == [
        (str(2**62), "acme", "active", 1)
    ]


@pytest.mark.parametrize(
    ("last", "state"), [("unsuspend", "active"), ("suspend", "suspended"), ("deleted", "deleted")]
)
async def test_the_newest_state_stands_in_any_order(start, last, state):
    hookstead = await start()
    history = list(enumerate(["created", "suspend", last], 1))
    for number, order in enumerate(itertools.permutations(history)):
        for at, action in order:
            await tell(hookstead, action, at, number=number)
        await hookstead.send(push(installation={"id": number}))
    assert await shown(hookstead, "state") == [(state,)] * 6


async def test_repositories_come_and_go(start):
    hookstead = await start()
    one, two = ({"id": number, "full_name": f"acme/r{number}"} for number in (1, 2))
    await tell(hookstead, "created", repositories=[one])
    await tell(hookstead, "added", event="installation_repositories", repositories_added=[two])
    assert await shown(hookstead, "repositories") == [(2,)]
    await tell(hookstead, "removed", event="installation_repositories", repositories_removed=[one])
    assert await shown(hookstead, "repositories") == [(1,)]
    await tell(hookstead, "deleted", repositories=[two])
    assert await shown(hookstead, "repositories") == [(0,)]


async def test_githubs_own_examples_are_all_handled(start):
    hookstead = await start()
    files = [
        file
        for file in public_payloads("github")
        if file.parent.name.startswith(("installation", "organization"))
    ]
    for file in files:
        await hookstead.send(file.read_bytes(), file.parent.name)
    await hookstead.idle()
    states = [task["state"] for task in await hookstead.items("/tasks", route="installations")]
    assert len(states) == len(files) > 5
    assert set(states) <= {"done", "ignored"}


async def test_the_api_corrects_what_no_event_told(connect, hub):
    for name in ("acme/site", "beta/site", "gone/site"):
        hub.add_repository(name)
    hookstead = await connect()
    hub.install("beta")["suspended_at"] = iso(hub.clock.now())
    del hub.installations[hub.install("gone")["id"]]
    assert (await run_job(hookstead, "reconcile"))["error"] is None
    assert await shown(hookstead, "account", "state") == [
        ("acme", "active"),
        ("beta", "suspended"),
        ("gone", "deleted"),
    ]
    assert [one["resource"] for one in await hookstead.items("/syncs")] == ["acme/site"]


async def test_adopting_adds_a_workspace_with_the_stored_deliveries(connect, hub, site, destination):
    stranger = hub.add_repository("Beta/app")
    hookstead = await connect(
        '[workspaces.acme]\nresources = ["acme/*"]\n'
        f'[routes.all]\nsources = ["github"]\nurl = "{destination.url}"\n'
    )
    await hub.open(stranger)
    await hookstead.idle()
    assert await hookstead.items("/pull-requests") == []
    assert "no workspace follows the App on Beta" in await notices(hookstead)
    assert await hookstead.post("/installations/beta/adopt") == {"workspace": "beta", "deliveries": 1}
    await hookstead.idle()
    assert len(await hookstead.items("/pull-requests", workspace="beta")) == 1
    assert await shown(hookstead, "account", "workspaces") == [("acme", ["acme"]), ("Beta", ["beta"])]
    assert (hookstead.core.current.settings.routes["all"].workspace, destination.received) == ("acme", [])
    for name, status in (("beta", 409), ("nobody", 404)):
        assert (await hookstead.call("POST", f"/installations/{name}/adopt")).status == status


@pytest.fixture
async def with_members(connect, hub, site):
    hub.members["acme"] = {number: f"user{number}" for number in range(1, 151)}
    hookstead = await connect()
    hookstead.left = []
    hookstead.core.parts[Members].on_left.append(lambda txn, departure: hookstead.left.append(departure))
    return hookstead


async def member(hookstead, user_id):
    return await hookstead.core.store.read(is_member, "github", "ACME", user_id)


async def test_members_follow_events_but_only_the_api_admits_anyone(with_members, hub):
    hookstead = with_members
    assert await member(hookstead, 150)
    hub.members["acme"][200] = "newcomer"
    del hub.members["acme"][1]
    for action, user_id in (("member_removed", 1), ("member_added", 1), ("member_added", 200)):
        body = {
            "action": action,
            "organization": {"id": 2, "login": "acme"},
            "membership": {"user": {"id": user_id}},
        }
        await hookstead.send(body, "organization")
    await hookstead.until(lambda: member(hookstead, 200))
    await quiet(hookstead)
    assert not await member(hookstead, 1)
    assert hookstead.left == [Departure("github", "acme", "1")]


async def test_the_daily_sync_removes_who_left_and_an_uninstall_removes_all(with_members, hub):
    del hub.members["acme"][7]
    await run_job(with_members, "members")
    assert [one.user_id for one in with_members.left] == ["7"]
    hub.installations.clear()
    await run_job(with_members, "members")
    assert len(with_members.left) == 150


async def test_known_organizations_are_synced_while_installations_cannot_be_listed(with_members, hub):
    hub.members["acme"][999] = "newcomer"
    hub.interfere = lambda request: answer({}, 502) if request.path.endswith("/app/installations") else None
    assert "answered 502" in (await run_job(with_members, "members"))["error"]
    assert await member(with_members, 999)
    assert not with_members.left


@pytest.mark.parametrize("listing", ["empty", "broken off", "public members only"])
async def test_an_empty_or_partial_listing_removes_nobody(with_members, hub, listing):
    def interfere(request):
        if listing == "broken off":
            return web.Response(status=502) if "page" in request.query else None
        if request.path.endswith("/members"):
            return answer([] if listing == "empty" else [{"id": 1, "login": "user1"}])
        if "/memberships/" in request.path:
            return answer({"message": "You must be a member of acme"}, 403)
        return None

    hub.interfere = interfere
    await run_job(with_members, "members")
    assert with_members.left == []


async def test_a_token_syncs_the_members_of_the_owners_it_hears_from(connect, hub, site):
    hub.hook_kind, hub.members["acme"] = "repository", {7: "seven"}
    hookstead = await connect(app=False)
    await hub.emit(site, "release", {})
    await hub.emit(hub.add_repository("person/notes"), "release", {})
    job = await run_job(hookstead, "members")
    assert job["summary"] == "github: synced 1 organization; may not list the members of person"
    assert await member(hookstead, 7)

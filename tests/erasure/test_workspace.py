import pytest

from appliance.model.units import HOUR
from tests.activity.events import apply, pull, repository
from tests.erasure.traces import traces_of

SITE, SHARED, PLANS = repository("acme/site"), repository("acme/shared", 2), repository("acme/plans", 3)
WEB = '[workspaces.web]\nresources = ["acme/site", "acme/shared"]\n'
LAB = """[workspaces.lab]
resources = ["acme/plans", "acme/shared"]
[routes.app]
workspace = "lab"
sources = ["github"]
events = ["pull_request"]
pull = true
"""


@pytest.fixture
async def hookstead(start):
    hookstead = await start(WEB + LAB)
    await apply(
        hookstead,
        pull(1, "open", repository=SITE),
        pull(2, "open", repository=SHARED),
        pull(3, "open", repository=PLANS, title="secret plans"),
        ("star", {"repository": PLANS}),
    )
    return hookstead


async def stored(hookstead):
    return sorted(one["resource"] for one in await hookstead.items("/deliveries"))


async def test_only_what_it_alone_held_goes(hookstead):
    token = (await hookstead.post("/tokens", name="t", role="admin", workspace="lab"))["token"]
    await hookstead.post("/pause", workspace="lab")
    await hookstead.restart(WEB)

    preview = await hookstead.post("/erasures", workspace="lab", preview=True)
    receipt = await hookstead.post("/erasures", workspace="lab")

    for key in ("deliveries", "tasks", "unfinished_tasks", "records"):
        assert preview[key] == receipt[key]
    assert (receipt["deliveries"], receipt["unfinished_tasks"]) == (2, 2)
    assert await stored(hookstead) == ["acme/shared", "acme/site"]
    assert sorted(one["number"] for one in await hookstead.items("/pull-requests")) == [1, 2]
    assert await traces_of(hookstead, "plans") == set()
    assert (await hookstead.call("POST", "/erasures", json={"workspace": "lab"})).status == 404

    await hookstead.reconfigure(WEB + LAB)
    assert (await hookstead.call("GET", "/status", token=token)).status == 401
    assert not any(one["paused_since"] or one["queued"] for one in (await hookstead.get("/status"))["routes"])


async def test_a_slip_in_the_settings_destroys_nothing(hookstead):
    before = await stored(hookstead)
    await hookstead.restart(WEB.replace("web", "wbe"))
    await hookstead.pass_time(25 * HOUR)
    for job in await hookstead.items("/schedule"):
        await hookstead.post(f"/schedule/{job['name']}/run", wait=True)
    await hookstead.restart(WEB + LAB)

    assert await stored(hookstead) == before
    assert len(await hookstead.items("/pull-requests", workspace="lab")) == 2
    assert len(await hookstead.items("/tasks", route="app", state="queued")) == 2


async def test_erasing_one_spares_another_that_is_missing_by_mistake(hookstead):
    await hookstead.restart('[workspaces.other]\nresources = ["else/*"]')
    await hookstead.post("/erasures", workspace="lab")
    assert await stored(hookstead) == ["acme/shared", "acme/site"]
    assert len(await hookstead.items("/pull-requests")) == 2


@pytest.mark.parametrize(("name", "status"), [("lab", 409), ("lba", 404)])
async def test_one_that_is_in_use_or_unknown_is_refused(hookstead, name, status):
    assert (await hookstead.call("POST", "/erasures", json={"workspace": name})).status == status
    assert len(await stored(hookstead)) == 4

# ruff: noqa: F811
from tests.recovery.conftest import clock, connect, hub, site  # noqa: F401
from tests.recovery.support import quiet, run_job


async def test_a_refused_event_is_listed_and_asked_for_again(connect, hub, site, browse):
    hookstead = await connect()
    await hub.emit(site, "release", {}, status=401)
    await run_job(hookstead, "redelivery")
    admin = await browse(hookstead).sign_in()
    assert "1 unrecovered" in (await admin.get("/recovery")).text
    assert "Refused release" in (await admin.get("/recovery/missed")).text

    await admin.post("/recovery/redeliver")
    await run_job(hookstead, "redelivery")
    await run_job(hookstead, "redelivery")
    assert "Recovered release" in (await admin.get("/recovery/missed")).text
    assert "unrecovered" not in (await admin.get("/recovery")).text


async def test_an_installation_is_adopted_and_a_sync_is_started(connect, hub, site, browse):
    stranger = hub.add_repository("beta/app")
    hookstead = await connect('[workspaces.acme]\nresources = ["acme/*"]')
    await hub.open(stranger)
    await hookstead.idle()
    admin = await browse(hookstead).sign_in()
    assert "Adopt into a workspace" in (await admin.get("/recovery")).text
    page = await admin.post(f"/recovery/installations/{stranger.installation_id}/adopt", source="github")
    assert "Added workspace beta, with 1 stored delivery." in page.text

    assert "is not a time" in (await admin.post("/recovery/sync", since="lately")).text
    await admin.post("/recovery/sync")
    await quiet(hookstead)
    await hookstead.until(lambda: hub.called("GET", "/repos/beta/app/pulls"))

import json
from threading import get_ident

from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from appliance.console import rendering
from appliance.console.json_view import highlighted
from tests.support.instance import push


def route_to(destination, more=""):
    return f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\n{more}\n'


async def test_a_delivery_tells_its_attempts_its_repeats_and_why_routes_missed(start, browse, destination):
    tags = '[routes.tags]\nsources = ["github"]\nevents = ["create"]\npull = true'
    hookstead = await start(route_to(destination, tags))
    destination.answer = lambda received: web.Response(status=500, text="the database is asleep")
    request = hookstead.signed(push(note="hello"))
    delivery_id = (await (await hookstead.post_hook(*request)).json())["id"]
    await hookstead.until_tasks(1, retrying="true")
    await hookstead.post_hook(*request)

    page = await (await browse(hookstead).sign_in()).get(f"/deliveries/{delivery_id}")
    for told in ("Verified", "Attempt 1: HTTP 500", "the database is asleep", "Repeated 1 time", '"hello"'):
        assert told in page.text
    assert "tags event push is not one of create" in page.text


async def test_dead_letters_are_grouped_by_cause_and_replayed_a_cause_at_a_time(start, browse, destination):
    hookstead = await start(route_to(destination, "max_attempts = 1"))
    destination.answer = lambda received: 400 + received.json["number"]
    for number in (0, 0, 4):
        await hookstead.send(push(number))
    await hookstead.until_tasks(3, state="dead")
    browser = await browse(hookstead).sign_in()
    page = await browser.get("/dead-letters")
    assert "2 HTTP 400, after 1 attempt" in page.text
    assert "1 HTTP 404, after 1 attempt" in page.text

    destination.answer = lambda received: 200
    page = await browser.post(
        "/tasks/replay?back=/dead-letters", state="dead", reason="HTTP 400, after 1 attempt"
    )
    assert ("Replayed 2 tasks." in page.text, "HTTP 400" in page.text) == (True, False)
    [entry] = await hookstead.items("/audit", action="replay")
    assert (entry["actor"], entry["details"]["outcome"]) == ("admin", "Replayed 2 tasks.")


async def test_a_held_lane_shows_the_task_that_holds_it(start, browse, destination):
    hookstead = await start(route_to(destination))
    destination.answer = lambda received: 500
    for number in range(4):
        await hookstead.send(push(number))
    [head] = await hookstead.until_tasks(1, retrying="true")
    page = await (await browse(hookstead).sign_in()).get("/dead-letters")
    assert f'href="/tasks/{head["id"]}"' in page.html
    assert "app · acme/site push · retrying: HTTP 500 1 3 in" in page.text


async def test_the_overview_counts_each_delivery_once_and_only_for_those_who_see_it(start, browse, clock):
    hookstead = await start('[workspaces.web]\nresources = ["acme/site"]\n[workspaces.all]')
    admin = await browse(hookstead).sign_in()
    viewer = await browse(hookstead).sign_in("vi", role="viewer", workspace="web")

    async def counted(browser, **query):
        while "still counting" in (text := (await browser.get("/", **query)).text):
            pass
        return int(text.partition(" in the last ")[0].split()[-1])

    for repository in ("acme/site", "acme/site", "acme/etl"):
        await hookstead.send(push(repository=repository))
        await counted(admin)
    assert (await counted(admin), await counted(viewer)) == (3, 2)
    clock.jump_wall_clock(2 * 3600)
    await hookstead.send(push())
    assert (await counted(admin), await counted(admin, period="hour")) == (4, 1)


async def test_a_huge_body_makes_a_small_page(start, browse):
    hookstead = await start()
    delivery_id = await hookstead.send(b"[" * 900 + b"1," * 2_000_000 + b"1" + b"]" * 900)
    page = await (await browse(hookstead).sign_in()).get(f"/deliveries/{delivery_id}")
    assert "This is the first 128 KiB" in page.text
    assert len(page.html) < 1_200_000


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=15,
)


@given(st.dictionaries(st.text(), VALUES), st.integers(0, 200))
def test_laying_json_out_changes_only_white_space_even_when_it_is_cut_short(value, cut):
    text = json.dumps(value)
    assert "".join(highlighted(text[:cut]).striptags().split()) == "".join(text[:cut].split())
    assert str(highlighted(text).striptags()) == " ".join(json.dumps(value, indent=2).split())


async def test_a_route_that_came_later_can_be_given_one_stored_delivery(start, browse, destination):
    hookstead = await start()
    chosen, _ = await hookstead.send(push(1)), await hookstead.send(push(2))
    await hookstead.reconfigure(route_to(destination))
    admin = await browse(hookstead).sign_in()
    assert "app matches it now" in (await admin.get(f"/deliveries/{chosen}")).text
    await admin.post("/tasks/replay", delivery_id=chosen, route="app", only_missing="true")
    await hookstead.idle()
    assert [received.json["number"] for received in destination.received] == [1]
    assert "matches it now" not in (await admin.get(f"/deliveries/{chosen}")).text


async def test_templates_are_loaded_and_rendered_off_the_event_loop(start, browse, monkeypatch):
    environment, threads = rendering._environment, set()
    monkeypatch.setattr(rendering, "_environment", lambda: threads.add(get_ident()) or environment())
    await browse(await start()).sign_in()
    assert threads and get_ident() not in threads

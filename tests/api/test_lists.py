import pytest
from openapi_spec_validator import validate

from appliance.inbox import delivery_list
from appliance.model.scope import EVERYTHING
from tests.support.instance import push

SETTINGS = """
[workspaces.web]
resources = ["acme/site*"]
[workspaces.data]
resources = ["acme/etl"]
[routes.deploy]
workspace = "web"
sources = ["github"]
events = ["push"]
command = ["false"]
"""


@pytest.fixture
async def hookstead(start):
    hookstead = await start(SETTINGS)
    hookstead.ids = [
        await hookstead.send(push(0, "acme/site", note="Naïve 100% Größe")),
        await hookstead.send(push(1, "acme/etl")),
        await hookstead.send(push(2, "Acme/Site_2", action="created"), event="star"),
        await hookstead.send(push(3, "other/thing")),
    ]
    await hookstead.idle()
    return hookstead


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ({}, [3, 2, 1, 0]),
        ({"event": "star"}, [2]),
        ({"event": "st"}, []),
        ({"resource": "ACME/*"}, [2, 1, 0]),
        ({"resource": "acme/sit_"}, []),
        ({"status": "failed"}, [0]),
        ({"status": "ignored", "workspace": "web"}, [2]),
        ({"workspace": "data"}, [1]),
        ({"q": "NAïVE 100%"}, [0]),
        ({"q": "' OR 1 --"}, []),
        ({"source": "nowhere"}, []),
    ],
    ids=str,
)
async def test_deliveries_are_filtered_and_paged(hookstead, query, numbers):
    found, cursor = [], ""
    while cursor is not None:
        page = await hookstead.get("/deliveries", limit=1, cursor=cursor, **query)
        found += [hookstead.ids.index(item["id"]) for item in page["items"]]
        cursor = page["next"]
    assert found == numbers


async def test_a_search_that_runs_out_of_time_can_go_on(hookstead, monkeypatch):
    monkeypatch.setattr(delivery_list, "_SEARCH_WINDOW_ROWS", 2)
    query = delivery_list.DeliveryQuery(q="Größe")
    first = await delivery_list.list_deliveries(hookstead.core.inbox, EVERYTHING, query, seconds=0)
    assert (first.items, first.next) == ([], hookstead.ids[2])
    assert [one["id"] for one in await hookstead.items("/deliveries", q="Größe", cursor=first.next)] == [
        hookstead.ids[0]
    ]


async def test_a_delivery_says_which_routes_did_not_take_it_and_why(hookstead):
    reasons = []
    for delivery_id in hookstead.ids[1:3]:
        shown = await hookstead.get(f"/deliveries/{delivery_id}")
        reasons += [miss["reason"] for miss in shown["unmatched"] if miss["route"] == "deploy"]
    assert "workspace web does not follow it" in reasons[0]
    assert reasons[1] == "event star.created is not one of push"


async def test_status_counts_for_the_whole_and_for_a_workspace(hookstead):
    whole, data = await hookstead.get("/status"), await hookstead.get("/status", workspace="data")
    assert (whole["deliveries"], whole["tasks"]["dead"]) == (4, 1)
    assert (data["deliveries"], data["tasks"]["dead"]) == (1, 0)
    assert whole["notices"][0] == {"level": "problem", "message": "route deploy in web has 1 dead letter"}


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/deliveries?limit=1001", 400, "limit"),
        ("/deliveries?cursor=x", 400, "cursor"),
        ("/deliveries?sorce=github", 400, "did you mean 'source'"),
        ("/tasks?state=gone", 400, "state"),
        ("/tasks?workspace=wbe", 404, "did you mean 'web'"),
        ("/deliveries/99999999999999999999999", 404, "no delivery"),
        ("/nothing", 404, "openapi.json"),
    ],
)
async def test_a_bad_request_names_its_cause(hookstead, path, status, words):
    response = await hookstead.call("GET", path)
    assert response.status == status
    assert words in (await response.json())["message"]


async def test_the_description_is_valid_openapi(start):
    description = await (await start()).get("/openapi.json")
    validate(description)
    assert {"/status", "/deliveries/{id}/body", "/tasks/replay"} <= description["paths"].keys()

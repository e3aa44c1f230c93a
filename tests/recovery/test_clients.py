import pytest
from aiohttp import web

from appliance.providers.client import ApiDown, ApiError, ApiRefused, RateLimited, open_api_session
from appliance.providers.github.api import GitHubApi
from tests.support.github import APP_ID, TOKEN, GitHubStandIn, app_pem
from tests.support.stand_in import answer


@pytest.fixture
async def hub(clock):
    async with GitHubStandIn(clock) as hub:
        hub.add_repository("acme/site")
        yield hub


@pytest.fixture
async def session():
    async with open_api_session() as session:
        yield session


@pytest.fixture
def app(session, clock, hub):
    return GitHubApi(session, clock, hub.url, app=(APP_ID, app_pem()))


@pytest.fixture
def client(session, clock, hub):
    return GitHubApi(session, clock, hub.url, token=TOKEN).as_user


async def name_through(api):
    return (await (await api.for_repository("acme/site")).get("/repos/acme/site", dict))["full_name"]


async def test_an_installation_token_is_kept_until_it_nears_its_end(app, hub, clock):
    for wait in (0, 3000, 400):
        clock.advance(wait)
        assert await name_through(app) == "acme/site"
    assert len(hub.called("POST", "/access_tokens")) == 2
    assert all(call.status < 300 for call in hub.calls)
    assert await app.git_token("acme/site") in hub.tokens


async def test_a_revoked_token_is_replaced_once(app, hub):
    await name_through(app)
    hub.tokens.clear()
    assert await name_through(app) == "acme/site"


async def test_a_repository_without_the_app_is_named(app):
    with pytest.raises(ApiRefused, match="not installed on other/thing"):
        await app.for_repository("other/thing")


async def test_a_damaged_key_is_named(session, clock, hub):
    with pytest.raises(ApiRefused, match="private_key"):
        await name_through(GitHubApi(session, clock, hub.url, app=(APP_ID, app_pem()[:300])))


async def test_a_spent_limit_stops_requests_until_its_reset(client, hub, clock):
    hub.limit = 1
    await client.request("GET", "/repos/acme/site")
    with pytest.raises(RateLimited) as limited:
        await client.request("GET", "/repos/acme/site")
    assert (limited.value.retry_after_seconds, len(hub.calls)) == (3600, 1)
    clock.advance(3600)
    await client.request("GET", "/repos/acme/site")


@pytest.mark.parametrize(
    ("status", "headers", "waits"),
    [(403, {"Retry-After": "7"}, [7, 7]), (429, {}, [60, 120]), (403, {}, [60, 120])],
)
async def test_secondary_limits_are_obeyed(client, hub, clock, status, headers, waits):
    hub.interfere = lambda request: answer({"message": "a secondary rate limit"}, status, headers)
    for wait in waits:
        with pytest.raises(RateLimited) as limited:
            await client.request("GET", "/repos/acme/site")
        assert limited.value.retry_after_seconds == wait
        clock.advance(wait)


@pytest.mark.parametrize(
    ("response", "error", "told"),
    [
        (lambda: answer({"message": "Resource not accessible"}, 403), ApiRefused, "not accessible"),
        (lambda: web.Response(status=502, text="<html>"), ApiDown, "answered 502"),
        (lambda: web.Response(text="<html>"), ApiError, "is api_url right"),
    ],
)
async def test_failures_are_told_apart(client, hub, response, error, told):
    hub.interfere = lambda request: response()
    with pytest.raises(error, match=told) as raised:
        await client.get("/repos/acme/site", dict)
    assert type(raised.value) is error


async def test_a_renamed_repository_is_followed_and_an_etag_saves_the_body(client, hub):
    hub.rename(hub.repositories["acme/site"], "acme/web")
    reply = await client.request("GET", "/repos/acme/site")
    assert reply.read(dict)["full_name"] == "acme/web"
    assert (await client.request("GET", "/repos/acme/web", etag=reply.etag)).is_unchanged


async def test_neither_a_redirect_nor_a_link_takes_the_credential_elsewhere(client, hub, destination):
    hub.interfere = lambda request: web.Response(status=302, headers={"Location": destination.url})
    with pytest.raises(ApiRefused, match="redirects to"):
        await client.request("GET", "/things")
    link = {"Link": f'<{destination.url}?page=2>; rel="next"'}
    hub.interfere = lambda request: answer([2]) if request.query else answer([1], headers=link)
    assert [page.read(list) async for page in client.pages("/things")] == [[1], [2]]
    assert not destination.received

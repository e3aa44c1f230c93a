import asyncio

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from appliance.access import sessions
from appliance.access.accounts import Accounts
from appliance.config.sections.server import Server
from appliance.console.channel import require_privacy
from appliance.model.errors import Forbidden
from tests.support.browser import close_code

PASSWORD = "a long enough phrase"


async def with_ana(start, settings=""):
    hookstead = await start(settings)
    await hookstead.post("/users", name="Ana", role="member")
    await hookstead.post("/users/ana/password", password=PASSWORD)
    return hookstead


async def is_signed_in(browser):
    return (await browser.get("/api/v1/me")).status == 200


async def test_there_is_no_way_in_but_a_link_which_works_once_and_for_an_hour(start, browse, clock):
    hookstead = await start('admin_url = "http://localhost:9"')
    assert (await browse(hookstead).post("/sign-in", name="admin", password="")).status == 401
    link, late = [(await hookstead.post("/sign-in-links"))["path"] for _ in range(2)]
    browsers = [browse(hookstead) for _ in range(3)]
    pages = await asyncio.gather(*(browser.get(link) for browser in browsers))
    assert sorted(page.status for page in pages) == [200, 401, 401]

    clock.jump_wall_clock(3601)
    assert "has been used or has expired" in (await browse(hookstead).get(late)).text


async def test_a_password_signs_in_and_leads_back_only_within_the_console(start, browse):
    hookstead = await with_ana(start)
    browser = browse(hookstead)
    assert (await browser.get("/deliveries?event=push")).url.query["next"] == "/deliveries?event=push"
    page = await browser.post("/sign-in", name=" ANA ", password=PASSWORD, next="/deliveries?event=push")
    assert page.url.path_qs == "/deliveries?event=push"
    assert (await hookstead.sql("SELECT password_hash FROM users"))[0][0].startswith("$argon2id$")

    for elsewhere in ("//example.com", "https://example.com", "/\\example.com", "/\t/example.com"):
        form = {"name": "ana", "password": PASSWORD, "next": elsewhere}
        answer = await browser.request("POST", "/sign-in", data=form, allow_redirects=False)
        assert answer.headers["Location"] == "/"
    assert "HttpOnly" in answer.headers["Set-Cookie"]
    assert "SameSite=Lax" in answer.headers["Set-Cookie"]


async def test_guesses_are_slowed_even_when_they_come_at_once(start, browse, clock):
    hookstead = await with_ana(start)
    browser = browse(hookstead)
    guesses = await asyncio.gather(*(browser.post("/sign-in", name="ana", password=str(n)) for n in range(8)))
    assert sorted(guess.status for guess in guesses) == [401] * 5 + [429] * 3
    assert "try again in 15 s" in (await browser.post("/sign-in", name="ana", password=PASSWORD)).text
    clock.advance(15)
    await browser.post("/sign-in", name="ana", password=PASSWORD)
    assert await is_signed_in(browser)


async def test_a_sign_in_survives_a_restart_and_ends_on_signing_out_or_after_30_days(start, browse, clock):
    hookstead = await start()
    leaving, staying = await browse(hookstead).sign_in(), await browse(hookstead).sign_in()
    [cookie] = leaving.http.cookie_jar
    await leaving.post("/sign-out")
    stolen = {"Cookie": f"{cookie.key}={cookie.value}"}
    assert (await browse(hookstead).request("GET", "/api/v1/me", headers=stolen)).status == 401

    port = hookstead.urls.admin.rpartition(":")[2]
    await hookstead.stop()
    file = hookstead.folder.settings_file
    file.write_text(
        file.read_text().replace('admin_listen = "127.0.0.1:0"', f'admin_listen = "127.0.0.1:{port}"')
    )
    await hookstead.start()
    assert await is_signed_in(staying)
    clock.jump_wall_clock(30 * 86400)
    assert not await is_signed_in(staying)


async def test_changing_a_password_needs_the_old_one_and_signs_out_everywhere_else(start, browse):
    hookstead = await with_ana(start)
    here, elsewhere = await browse(hookstead).sign_in("ana"), await browse(hookstead).sign_in("ana")
    new = {"password": "pâté en croûte", "again": "pâté en croûte"}
    assert (await here.post("/settings/account/password", current="wrong", **new)).status == 400
    await here.post("/settings/account/password", current=PASSWORD, **new)
    assert (await is_signed_in(here), await is_signed_in(elsewhere)) == (True, False)
    await elsewhere.post("/sign-in", name="ana", password="pa\u0302te\u0301 en crou\u0302te")
    assert await is_signed_in(elsewhere)
    assert "croûte" not in str(await hookstead.items("/audit"))


async def test_disabling_ends_roles_sign_ins_tokens_and_open_streams(start, browse):
    hookstead = await with_ana(start)
    ana = await browse(hookstead).sign_in("ana")
    token = (await ana.post("/settings/tokens", name="script", kind="member")).secret
    live = f"{hookstead.urls.admin}/api/v1/live?marks=true"
    bearer = {"Authorization": f"Bearer {token}"}
    async with (
        ana.http.ws_connect(live) as by_cookie,
        hookstead.http.ws_connect(live, headers=bearer) as by_token,
    ):
        for stream in (by_cookie, by_token):
            assert (await stream.receive_json())["type"] == "mark"
        await hookstead.post("/users/ana/disable")
        for stream in (by_cookie, by_token):
            assert await close_code(stream) == 1008

    assert (await hookstead.post("/users/ana/enable"))["roles"] == {}
    assert not await is_signed_in(ana)
    assert (await hookstead.call("GET", "/me", token=token)).status == 401
    assert (await ana.post("/sign-in", name="ana", password=PASSWORD)).status == 401


async def test_a_token_never_does_more_than_its_owner_now_can(start, browse):
    hookstead = await with_ana(start)
    ana = await browse(hookstead).sign_in("ana")
    for beyond in ("admin", "instance", "metrics"):
        assert (await ana.post("/settings/tokens", name="script", kind=beyond)).status == 403
    token = (await ana.post("/settings/tokens", name="script", kind="member")).secret
    assert token not in (await ana.get("/settings/tokens")).html
    await hookstead.post("/users/ana/role", role="viewer")
    assert (await (await hookstead.call("GET", "/me", token=token)).json())["roles"] == {"default": "viewer"}


async def test_another_site_can_neither_post_nor_open_the_stream(start, browse):
    hookstead = await start()
    admin = await browse(hookstead).sign_in()
    pause, foreign = {"workspace": "default"}, {"Origin": "http://127.0.0.1:1"}
    for path, options in (
        ("/pause", {"data": pause}),
        ("/pause", {"data": pause | {"csrf": (await browse(hookstead).sign_in()).csrf}}),
        ("/pause", {"data": pause | {"csrf": admin.csrf}, "headers": foreign}),
        ("/pause", {"data": pause | {"csrf": admin.csrf}, "headers": {"Origin": "null"}}),
        ("/api/v1/pause", {"json": pause}),
        ("/sign-in", {"data": {"name": "admin"}, "headers": foreign}),
    ):
        assert (await admin.request("POST", path, **options)).status == 403, options
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await admin.http.ws_connect(f"{hookstead.urls.admin}/api/v1/live", headers=foreign)
    assert not hookstead.core.inbox.pauses.since

    policy = (await admin.get("/")).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy


TRUSTED = 'trusted_proxies = ["127.0.0.1"]'
FROM_AFAR = {"X-Forwarded-For": "203.0.113.9"}


@pytest.mark.parametrize(
    ("settings", "headers", "complaint"),
    [
        (TRUSTED, FROM_AFAR | {"X-Forwarded-Proto": "http"}, "plain HTTP works only from this machine"),
        (TRUSTED, FROM_AFAR, "plain HTTP works only from this machine"),
        (TRUSTED, {"X-Forwarded-For": "127.0.0.1, 203.0.113.9"}, "plain HTTP works only from this machine"),
        (TRUSTED, {"X-Forwarded-Proto": "http"}, "plain HTTP works only from this machine"),
        ("", FROM_AFAR | {"X-Forwarded-Proto": "https"}, "add it to trusted_proxies"),
    ],
)
async def test_signing_in_from_afar_needs_https(start, browse, settings, headers, complaint):
    hookstead = await with_ana(start, settings)
    browser, link = browse(hookstead), await hookstead.core.parts[Accounts].sign_in_link()
    form = {"name": "ana", "password": PASSWORD}
    assert complaint in (await browser.request("POST", "/sign-in", data=form, headers=headers)).text
    assert complaint in (await browser.request("GET", link, headers=headers)).text
    assert not await is_signed_in(browser)
    assert (await browser.get(link)).status == 200


def test_without_a_proxy_the_peer_decides():
    def arriving_from(address):
        return make_mocked_request("POST", "/sign-in").clone(remote=address)

    for address in ("127.0.0.1", "::1", "::ffff:127.0.0.1"):
        require_privacy(arriving_from(address), Server())
    require_privacy(arriving_from("192.168.1.20").clone(scheme="https"), Server())
    with pytest.raises(Forbidden, match="plain HTTP"):
        require_privacy(arriving_from("192.168.1.20"), Server())


async def test_behind_an_https_proxy_links_keep_its_prefix_and_a_preview_spends_nothing(start, browse):
    hookstead = await start(f'{TRUSTED}\nadmin_url = "https://ops.example.com/hooks-admin"')
    proxied = FROM_AFAR | {"X-Forwarded-Proto": "https", "Origin": "https://ops.example.com"}
    browser, link = browse(hookstead), await hookstead.core.parts[Accounts].sign_in_link()
    assert 'action="/hooks-admin/sign-in/link"' in (await browser.request("GET", link, headers=proxied)).html

    form = {"code": link.partition("=")[2]}
    answer = await browser.request("POST", "/sign-in/link", data=form, headers=proxied, allow_redirects=False)
    assert answer.headers["Location"] == "/hooks-admin/"
    cookie, *attributes = answer.headers["Set-Cookie"].split("; ")
    assert {"Secure", "Path=/hooks-admin"} <= set(attributes)
    page = await browser.request("GET", "/deliveries", headers=proxied | {"Cookie": cookie})
    assert page.html.count('="/') == page.html.count('="/hooks-admin') > 10
    assert (await hookstead.items("/audit"))[0]["address"] == "203.0.113.9"


async def test_a_teams_old_typos_never_add_up_and_a_sign_in_is_no_failure(start, browse, clock, monkeypatch):
    monkeypatch.setattr(sessions, "FREE_TRIES_PER_ADDRESS", 2)
    browser = browse(await with_ana(start))

    async def status(name):
        return (await browser.post("/sign-in", name=name, password=PASSWORD)).status

    assert [await status(name) for name in ("anna", "anne", "ana")] == [401, 401, 429]
    clock.advance(15)
    assert [await status("ana") for _ in range(2)] == [200, 200]
    clock.advance(23 * 3600)
    assert await status("ann") == 401
    clock.advance(2 * 3600)
    assert [await status(name) for name in ("ana", "anya")] == [200, 401]

"""Signing in with GitHub, and making an App from a manifest."""

import base64
import hashlib
import json
import re
from html import unescape

import pytest
from aiohttp import web
from yarl import URL

from appliance.access.directory import User
from appliance.access.rights import caller_for_user
from appliance.config.load import parse_settings
from tests.support.browser import close_code
from tests.support.github import APP_ID, GitHubStandIn, app_pem
from tests.support.instance import settings_text
from tests.support.stand_in import Refuse

CLIENT = {"client_id": "Iv1.abc", "client_secret": "the-client-secret"}


class GitHubSite(GitHubStandIn):
    """Adds what a browser meets. Whoever is `at_keyboard` agrees to everything."""

    def __init__(self, clock):
        super().__init__(clock)
        self.at_keyboard = {"id": 7, "login": "Gus"}
        self.codes = {}

    def source(self):
        return super().source() + "".join(f'{key} = "{value}"\n' for key, value in CLIENT.items())

    def admit(self, request):
        is_open = request.path.startswith(("/login", "/user", "/app-manifests", "/organizations"))
        return {} if is_open else super().admit(request)

    def routes(self):
        return [
            *super().routes(),
            ("GET", "/login/oauth/authorize", self._authorize),
            ("POST", "/login/oauth/access_token", self._exchange),
            ("GET", "/user", lambda request: json.loads(request.headers["Authorization"].partition(" ")[2])),
            ("POST", "/organizations/{org}/settings/apps/new", self._make_app),
            ("POST", "/app-manifests/{code}/conversions", self._convert),
        ]

    def _send_back(self, url, request, remembered):
        code = f"code{len(self.calls)}"
        self.codes[code] = remembered
        location = URL(url).with_query(code=code, state=request.query["state"])
        return web.Response(status=302, headers={"Location": str(location)})

    def _authorize(self, request):
        return self._send_back(request.query["redirect_uri"], request, dict(request.query))

    async def _exchange(self, request):
        sent = await request.json()
        asked = self.codes.pop(sent["code"], None)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(sent["code_verifier"].encode()).digest())
        proven = (challenge.decode().rstrip("="), sent["redirect_uri"], sent["client_secret"])
        if not asked or proven != (asked["code_challenge"], asked["redirect_uri"], CLIENT["client_secret"]):
            return {
                "error": "bad_verification_code",
                "error_description": "The code is incorrect or expired.",
            }
        return {"access_token": json.dumps(self.at_keyboard)}

    async def _make_app(self, request):
        self.manifest = json.loads((await request.post())["manifest"])
        return self._send_back(self.manifest["redirect_url"], request, "app")

    def _convert(self, request):
        if self.codes.pop(request.match_info["code"], None) != "app":
            raise Refuse(404, "Not Found")
        app = {"id": APP_ID, "name": self.manifest["name"], "html_url": f"{self.url}/apps/hookstead"}
        return app | CLIENT | {"pem": app_pem(), "webhook_secret": "from-github"}


@pytest.fixture
async def site(clock):
    async with GitHubSite(clock) as site:
        site.add_repository("acme/site")
        site.members["acme"] = {7: "Gus", 8: "hal"}
        yield site


async def synced(hookstead):
    await hookstead.core.scheduler.start_now("members")
    return hookstead


async def me(browser):
    seen = await browser.get("/api/v1/me")
    return json.loads(seen.html) if seen.status == 200 else None


async def test_a_member_comes_in_as_a_guest_and_loses_everything_on_leaving(start, browse, site):
    hookstead = await synced(await start(site.source()))
    gus = browse(hookstead)
    assert "Sign in with GitHub" in (await gus.get("/sign-in")).text
    assert (await gus.get("/sign-in/github/github", next="/insights")).url.path == "/insights"
    assert await me(gus) == {"name": "github:gus", "instance_admin": False, "roles": {"default": "guest"}}
    await hookstead.post("/users/github:gus/role", role="member")
    token = (await gus.post("/settings/tokens", name="script")).secret

    async with gus.http.ws_connect(f"{hookstead.urls.admin}/api/v1/live?marks=true") as stream:
        await stream.receive_json()
        del site.members["acme"][7]
        await synced(hookstead)
        assert await close_code(stream) == 1008
    assert (await me(gus), (await hookstead.call("GET", "/me", token=token)).status) == (None, 401)
    assert "is not a member" in (await gus.get("/sign-in/github/github")).text

    site.members["acme"][7] = "Gus"
    await synced(hookstead)
    await gus.get("/sign-in/github/github")
    assert (await me(gus))["roles"] == {"default": "guest"}


async def test_an_account_follows_the_id_and_not_the_login(start, browse, site):
    hookstead = await synced(await start(site.source()))
    gus, hal = browse(hookstead), browse(hookstead)
    await gus.get("/sign-in/github/github")
    await hookstead.post("/users/github:gus/role", role="admin")
    site.at_keyboard = {"id": 8, "login": "gus"}
    await hal.get("/sign-in/github/github")
    assert [(await me(one))["roles"]["default"] for one in (gus, hal)] == ["admin", "guest"]

    await hookstead.post("/users/github:gus/disable")
    assert "is disabled" in (await hal.get("/sign-in/github/github")).text


async def test_a_sign_in_must_end_in_the_browser_that_began_it(start, browse, site):
    hookstead = await synced(await start(site.source()))
    began, other = browse(hookstead), browse(hookstead)
    away = (await began.request("GET", "/sign-in/github/github", allow_redirects=False)).headers["Location"]
    async with began.http.get(away, allow_redirects=False) as answer:
        back = URL(answer.headers["Location"])
    assert "not started in this browser" in (await other.get(back.path_qs)).text
    assert "The code is incorrect" in (await began.get(back.update_query(code="x").path_qs)).text
    assert (await me(began), await me(other)) == (None, None)


async def test_the_manifest_flow_turns_the_first_source_into_a_working_app(start, browse, site):
    hookstead = await start()
    admin, form = await browse(hookstead).sign_in(), {"organization": "acme", "api_url": site.url}
    assert "First set the public URL" in (await admin.post("/settings/github-app", **form)).text
    await admin.post("/settings/public-url", public_url="https://hooks.example.com")
    page = await admin.post("/settings/github-app", **form)
    assert page.headers["Content-Security-Policy"].endswith(f"form-action 'self' {site.url}")
    assert "api_url" not in hookstead.folder.settings_file.read_text()

    action, manifest = map(
        unescape, re.search(r'action="(http.*?)".*?value="(.*?)"', page.html, re.S).groups()
    )
    async with admin.http.post(action, data={"manifest": manifest}, allow_redirects=False) as answer:
        back = URL(answer.headers["Location"])
    assert site.manifest["hook_attributes"]["url"] == "https://hooks.example.com/hooks/github"
    assert (await (await browse(hookstead).sign_in()).get(back.path_qs)).status == 403
    assert f"{site.url}/apps/hookstead/installations/new" in (await admin.get(back.path_qs)).html

    source = hookstead.core.current.settings.sources["github"]
    assert (source.app_id, source.secret[0].value) == (APP_ID, "from-github")
    assert "PRIVATE KEY" not in hookstead.folder.settings_file.read_text()
    gus = browse(await synced(hookstead))
    await gus.get("/sign-in/github/github")
    assert (await me(gus))["name"] == "github:gus"
    assert "has credentials already" in (await admin.post("/settings/github-app", **form)).text


@pytest.mark.parametrize(
    ("follows", "sees"),
    [
        ("", ("acme/*",)),
        ('resources = ["ACME/site", "else/*"]', ("acme/site",)),
        ('resources = ["*/docs", "ac*"]', ("acme/docs", "acme/*")),
        ('resources = ["acme-labs/*", "acme", "*-internal"]', None),
        ("sources = []", None),
    ],
)
def test_a_guest_sees_only_where_the_workspace_and_the_organization_overlap(tmp_path, follows, sees):
    settings = parse_settings(settings_text(f"[workspaces.team]\n{follows}"), tmp_path / "hookstead.toml")
    user = User("github:gus", False, False, None, "github", "7", ["acme"], 0, None, {})
    scope = caller_for_user(user, settings).guest_scopes.get("team")
    assert (scope and scope.resources) == sees

"""Every registered URL, with each role, with no credential, and with another workspace's ids."""

import re
from html import unescape

from appliance.access.accounts import Accounts
from appliance.access.members import GitHubUsers
from tests.console.world import MARKUP, PRIVATE, pages_of

# Written out here, apart from the declarations. A URL that is not listed is for instance admins alone.
LEAST_NEEDED = {
    "public": """
        GET /healthz /api/v1/openapi.json /static/{version}/{name} /sign-in /sign-in/link /sign-in/github
        /sign-in/github/{source} POST /sign-in /sign-in/link""",
    "anyone": "GET / /settings /settings/account /api/v1/me POST /settings/account/password /sign-out",
    "metrics": "GET /metrics",
    "pull": """
        POST /api/v1/routes/{name}/claim /api/v1/tasks/{id}/ack /api/v1/tasks/{id}/nack
        /api/v1/tasks/{id}/renew""",
    "guest": """
        GET /runs /runs/{source}/{id} /pull-requests /insights /api/v1/runs /api/v1/jobs /api/v1/pull-requests
        /api/v1/reviews /api/v1/insights /api/v1/live""",
    "viewer": """
        GET /deliveries /deliveries/{id} /refusals /dead-letters /tasks /tasks/{id} /review-runs
        /api/v1/issues
        /review-runs/{id} /code /alerts /recovery /settings/tokens /api/v1/status /api/v1/deliveries
        /api/v1/deliveries/{id} /api/v1/deliveries/{id}/body /api/v1/refusals /api/v1/tasks /api/v1/tasks/{id}
        /api/v1/alerts /api/v1/syncs /api/v1/review-runs /api/v1/review-runs/{id} /api/v1/review-tokens
        /api/v1/code/search /api/v1/code/repositories /api/v1/tokens
        POST /settings/tokens /settings/tokens/{id}/revoke /api/v1/tokens DELETE /api/v1/tokens/{id}""",
    "member": """
        GET /settings/alerts POST /tasks/replay /tasks/drop /alerts/test /settings/alerts
        /settings/alerts/{name} /settings/alerts/{name}/remove /api/v1/tasks/replay /api/v1/tasks/drop
        /api/v1/alerts/test""",
    "admin": """
        GET /audit /settings/routes /settings/routes/{name} /settings/route-trial /settings/workspaces
        /settings/people /api/v1/users /api/v1/audit
        POST /pause /resume /settings/routes/{name} /settings/roles /api/v1/pause /api/v1/resume
        /api/v1/users/{name}/role""",
}
ROLES = ["guest", "viewer", "member", "admin"]


def least_needed():
    table = {}
    for need, listing in LEAST_NEEDED.items():
        for word in listing.split():
            if word.isupper():
                method = word
            else:
                table[method, word] = need
    return table


def registered(hookstead):
    routes = [(route.method, route.resource.canonical) for route in hookstead.core.admin.router.routes()]
    # Signing out comes last, since it ends the walk.
    return sorted(
        (route for route in routes if route[0] != "HEAD"), key=lambda route: route[1] == "/sign-out"
    )


def filled(path, team, others):
    ids = team.ids() | others
    while found := re.search(r"([\w-]+)/\{\w+\}", path):
        path = path.replace(found[0], f"{found[1]}/{ids.get(found[1], 'x')}", 1)
    return path


async def as_guest(hookstead, browser):
    user = await hookstead.core.parts[GitHubUsers].admit("github", "7", "gus")
    await browser.get(await hookstead.core.parts[Accounts].sign_in_link(user.name))
    return browser


async def test_each_url_admits_only_its_roles_and_neither_shows_nor_changes_another_workspace(world, browse):
    hookstead, _, theirs = world
    await hookstead.post("/users", name="rita", role="admin", workspace="rival")
    token = await hookstead.post("/tokens", name=PRIVATE, role="admin", workspace="rival")
    others = {"users": "rita", "people": "rita", "tokens": token["id"]}
    callers = {"stranger": (browse(hookstead), {}, [])}
    callers["nobody"] = await browse(hookstead).sign_in("nobody", role=None), {}, ["anyone"]
    callers["guest"] = await as_guest(hookstead, browse(hookstead)), {}, ["anyone", "guest"]
    for rank, role in enumerate(ROLES[1:], 2):
        browser = await browse(hookstead).sign_in(f"a-{role}", role=role, workspace="web")
        callers[role] = browser, {}, ["anyone", *ROLES[:rank]]
    for need, scope in (("metrics", {"metrics": True}), ("pull", {"pull_route": "web-jobs"})):
        made = await hookstead.post("/tokens", name=need, **scope)
        callers[need] = browse(hookstead), {"Authorization": f"Bearer {made['token']}"}, ["anyone", need]

    async def state():
        tables = ("tasks WHERE workspace = 'rival'", "roles", "pauses", "users")
        rows = [await hookstead.sql(f"SELECT * FROM {table}") for table in tables]
        return rows, len(await hookstead.items("/tokens")), hookstead.folder.settings_file.read_text()

    before, needs, wrong = await state(), least_needed(), []
    assert set(needs) <= set(registered(hookstead))
    for who, (browser, headers, met) in callers.items():
        for method, pattern in registered(hookstead):
            need = needs.get((method, pattern), "instance")
            path, is_allowed = filled(pattern, theirs, others), need in ("public", *met)
            for options in attempts(method, pattern, theirs) if is_allowed else [{}]:
                sent = {"headers": {**headers, "X-CSRF-Token": browser.csrf, "X-Console": "test"}, **options}
                seen = await browser.request(method, path, allow_redirects=False, **sent)
                if is_allowed and need != "public":
                    # Some answer 403 to what is asked of them, but never for lack of the role itself.
                    is_right = seen.status < 500 and seen.status != 401 and "this needs the" not in seen.html
                    is_right &= seen.status >= 400 or "{" not in pattern
                else:
                    is_right = seen.status < 500 if is_allowed else seen.status == (403 if met else 401)
                # A page may repeat a name that it was given, and the metrics name every route.
                may_name = "rival" in f"{path}{options}" or need == "metrics"
                private = [PRIVATE, "umbrella", *([] if may_name else ["rival"])]
                if not is_right or any(word in seen.html for word in private):
                    wrong.append((who, method, path, options, seen.status, seen.text[:200]))
    assert wrong == []
    assert await state() == before

    admin = await browse(hookstead).sign_in()
    for method, pattern in registered(hookstead):
        if method == "GET" and needs.get((method, pattern)) != "public":
            seen = await admin.get(filled(pattern, theirs, others))
            assert seen.status == 200 or pattern.endswith(("/live", "/search", "/github-app")), pattern


def attempts(method, pattern, theirs):
    """Ways to ask a URL for what belongs to the other team."""
    if pattern.endswith("/live"):
        return [{"params": {"workspace": "rival"}}]
    if method == "GET":
        searched = {"q": "total"} if "/code" in pattern and "repositories" not in pattern else {}
        searched |= {"sources": "github"} if pattern.endswith("trial") else {}
        return [{"params": searched}, {"params": searched | {"workspace": "rival"}}]
    if pattern == "/sign-out":
        return [{}]
    kind = "json" if pattern.startswith("/api") else "data"
    rule = {"name": "x", "on": "failure", "notify": "slack://a/b/c", "sources": "github"}
    bodies = [
        {"ids": [theirs.task_id]},
        {"route": "rival-app", "state": "dead"},
        {"route": "rival-app"},
        {"workspace": "rival"},
        {"workspace": "rival", "state": "dead"},
        {"workspace": "rival", "role": "viewer", "name": "rita"},
        {"workspace": "rival", "role": "viewer"},
        {"workspace": "rival", **rule},
        {"rule": "rival-rule"},
    ]
    if pattern.endswith("/role"):
        bodies = [body for body in bodies if "workspace" in body]
    if pattern == "/settings/roles":
        bodies = [body | {"name": "rita", "workspace": "rival"} for body in bodies]
    return [{kind: body} for body in bodies]


async def test_a_guest_sees_their_organizations_ci_and_no_more(world, browse):
    hookstead, ours, _ = world
    guest = await as_guest(hookstead, browse(hookstead))
    page = await guest.get("/")
    assert (page.url.path, "acme/site" in page.text, "Deliveries" in page.text) == ("/runs", True, False)
    assert (await guest.get(f"/runs/github/{ours.number}")).status == 200
    assert (await guest.get(f"/deliveries/{ours.delivery_id}")).status == 403


async def test_markup_in_any_field_shows_as_text(world, browse):
    hookstead, ours, _ = world
    admin = await browse(hookstead).sign_in()
    await admin.post("/settings/tokens", name=MARKUP)
    showing = set()
    for path in [*pages_of(ours), "/settings/route-trial?sources=github"]:
        for query in ({}, {"resource": MARKUP}, {"workspace": MARKUP}):
            page = await admin.request("GET", path, params=query)
            assert page.status < 500, path
            assert "<img src=x" not in page.html, path
            assert 'href="javascript' not in page.html, path
            if not query and "<img src=x id=injected>" in unescape(page.html):
                showing.add(path.partition("?")[0].split("/")[1])
    assert showing == {
        "deliveries", "tasks", "refusals", "runs", "pull-requests", "insights", "review-runs", "code",
        "alerts", "audit", "settings",
    }  # fmt: skip

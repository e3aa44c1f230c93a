import pytest

from tests.support.instance import SECRET, push

ROUTES = """
# Kept by hand.
[routes.deploy]
sources = ["github"]  # only GitHub
command = ["./deploy.sh", "--key=hush-argument"]
timeout = "90s"

[routes.app]
sources = ["github"]
url = "http://127.0.0.1:9/hush-path"
headers = { Authorization = "hush-header" }
events = ["never"]
"""


@pytest.fixture
async def admin(start, browse):
    return await browse(await start(ROUTES)).sign_in()


def written(browser):
    return browser.hookstead.folder.settings_file.read_text()


def settings(browser):
    return browser.hookstead.core.current.settings


async def test_a_new_source_shows_its_url_steps_and_secret_once_and_then_its_first_delivery(admin):
    page = await admin.post("/settings/sources", provider="gitea", name=" forge ")
    assert page.secret == settings(admin).sources["forge"].secret[0].value
    assert all(told in page.text for told in ("/hooks/forge", "Connect Gitea", "Waiting for the first"))
    await admin.hookstead.send(push(), source="forge")
    later = await admin.get("/settings/sources/forge")
    assert ("acme/site" in later.text, page.secret in later.html) == (True, False)
    assert page.secret not in written(admin) + str(await admin.hookstead.items("/audit"))


async def test_a_rotation_accepts_both_secrets_until_it_is_finished(admin):
    old = admin.hookstead.signed(event="ping")
    new = (await admin.post("/settings/sources/github/rotate")).secret
    assert [secret.value for secret in settings(admin).sources["github"].secret] == [new, SECRET]
    assert (await admin.hookstead.post_hook(*old)).status < 300
    await admin.post("/settings/sources/github/retire")
    assert (await admin.hookstead.post_hook(*old)).status == 401


async def test_an_edit_changes_only_what_was_asked_and_keeps_comments(admin):
    before = written(admin)
    await admin.post("/settings/routes/deploy", sources="github", timeout="90s", events=" push , create ")
    assert written(admin).replace('events = ["push", "create"]\n', "") == before
    assert settings(admin).routes["deploy"].events == ("push", "create")


async def test_no_page_shows_a_secret(admin, destination):
    await admin.post(
        "/settings/alerts", name="chat", on="failure", notify=f"json://127.0.0.1:{destination.port}/hush"
    )
    await admin.post("/settings/sources/github/api", token="hush-token", api_url=destination.url)
    assert settings(admin).sources["github"].token.value == "hush-token"
    for path in ("routes", "routes/app", "routes/deploy", "sources/github", "alerts"):
        page = await admin.get(f"/settings/{path}")
        assert (page.status, "hush" in page.html, SECRET in page.html) == (200, False, False)
    assert "hush" not in (await admin.get("/audit")).html


async def test_an_edit_can_set_no_command_read_no_file_and_redirect_no_secret(admin, destination):
    await admin.post("/settings/sources/github/api", token="the-token", api_url=destination.url)
    before = written(admin)
    elsewhere = f"{destination.url}/elsewhere"
    for path, form, complaint in (
        ("routes/app", {"destination": "url", "url": elsewhere}, "secrets to a new address"),
        ("routes/app", {"destination": "pull"}, "secrets to a new address"),
        ("routes/deploy", {"destination": "url", "url": elsewhere}, "only in the settings file"),
        ("routes", {"name": "run", "command": "sh"}, "Give the URL"),
        ("sources/github/api", {"api_url": elsewhere}, "token to a new address"),
        ("alerts", {"name": "a", "on": "failure", "notify": "slack://a/b/c?%74emplate=/etc/x"}, "other file"),
    ):
        assert complaint in (await admin.post(f"/settings/{path}", sources="github", **form)).text
    assert written(admin) == before

    typed = '{ file = "admin.token" }'
    await admin.post("/settings/sources", provider="github", name="second", secret=typed)
    assert settings(admin).sources["second"].secret[0].value == typed


@pytest.mark.parametrize(
    ("path", "form", "complaint"),
    [
        ("sources", {"provider": "github", "name": "../x\0"}, "may hold only"),
        ("sources", {"provider": "github"}, "already a source named github"),
        ("sources", {"provider": "githbu"}, "did you mean 'github'"),
        ("sources/github/remove", {}, "First take source github out of route deploy, route app"),
        ("routes/app", {"sources": "github", "when": "merged == true"}, "a bare true is a field name"),
        ("routes/app", {"sources": "github", "timeout": "soon"}, "is not a duration"),
        ("routes/app", {}, "Tick at least one source"),
        ("routes", {"name": "activity", "sources": "github", "destination": "pull"}, "built-in route"),
        ("workspaces/default/remove", {}, "at least one workspace"),
        ("alerts", {"name": "a", "on": "failure", "notify": "not-a-url"}, "is not one URL"),
        ("public-url", {"public_url": "hooks.example.com"}, "starts with http"),
    ],
)
async def test_a_bad_edit_is_refused_with_its_cause_and_leaves_nothing_behind(admin, path, form, complaint):
    before = written(admin)
    assert complaint in (await admin.post(f"/settings/{path}", **form)).text
    assert (written(admin), list(admin.hookstead.folder.secrets.glob("*"))) == (before, [])


async def test_a_read_only_file_makes_the_pages_read_only(admin):
    admin.hookstead.folder.settings_file.chmod(0o444)
    page = await admin.get("/settings/sources")
    assert ("read-only" in page.text, "Add source" in page.text) == (True, False)
    assert "is read-only" in (await admin.post("/settings/sources", provider="gitea")).text
    assert "Paused route app" in (await admin.post("/pause", route="app")).text


async def test_a_second_workspace_changes_nothing_for_the_first_and_takes_its_roles_when_it_goes(admin):
    await admin.post("/settings/workspaces", name="data", resources="acme/etl")
    assert list(settings(admin).workspaces) == ["default", "data"]
    assert settings(admin).routes["app"].workspace == "default"
    link = (await admin.post("/settings/people", name="ana", role="admin", workspace="data")).secret
    assert link.startswith(f"{admin.hookstead.urls.admin}/sign-in/link?code=")
    await admin.post("/settings/workspaces/data/remove")
    assert (await admin.hookstead.items("/users"))[1]["roles"] == {}


async def test_lesser_roles_edit_filters_and_alerts_but_no_destination(admin, browse):
    await admin.post("/settings/routes", name="plain", sources="github", destination="pull")
    owner = await browse(admin.hookstead).sign_in("olga", role="admin")
    await owner.post("/settings/routes/plain", sources="github", events="push")
    moved = await owner.post("/settings/routes/plain", sources="github", url="http://127.0.0.1:9/")
    plain = settings(admin).routes["plain"]
    assert (moved.status, plain.pull, plain.events) == (403, True, ("push",))

    await admin.post("/alerts/silent", silent="true")
    member = await browse(admin.hookstead).sign_in("max", role="member")
    rule = {"name": "ours", "on": ["failure", "recovery"], "branches": "main"}
    assert (await member.post("/settings/alerts", **rule, notify="slack://a/b/c")).status == 403
    rule["workspace"] = "default"
    for beyond in (
        {"notify": "json://127.0.0.1:9/"},
        {"notify": "slack://a/b/c,json://127.0.0.1:9/"},
        {"notify": "slack://a/b/c", "on": "system"},
    ):
        assert (await member.post("/settings/alerts", **rule | beyond)).status == 403
    await member.post("/settings/alerts", **rule, notify="slack://a/b/c\r\n")
    await member.post("/settings/alerts/ours", on="failure")
    saved = settings(admin).alerts["ours"]
    assert (saved.on, saved.branches, saved.notify[0].value) == (("failure",), None, "slack://a/b/c")
    assert {entry["actor"] for entry in await admin.hookstead.items("/audit", workspace="default")} >= {"max"}


async def test_a_filter_is_tried_on_recent_deliveries(start, browse):
    hookstead = await start()
    for body in (push(), push(ref="refs/heads/topic"), push(repository="else/where")):
        await hookstead.send(body)
    admin = await browse(hookstead).sign_in()
    tried = {"sources": "github", "resources": "ACME/*", "when": "ref == 'refs/heads/main'"}
    page = await admin.get("/settings/route-trial", **tried)
    assert "fit 2 of the latest 3" in page.text
    assert (page.text.count("Takes"), page.text.count("Skips")) == (1, 2)


async def test_a_removed_routes_token_cannot_pull_from_a_later_one_of_that_name(admin):
    tokens = {}
    for name in ("jobs", "kept"):
        await admin.post("/settings/routes", name=name, sources="github", destination="pull")
        tokens[name] = (await admin.hookstead.post("/tokens", name=name, pull_route=name))["token"]
    await admin.post("/settings/routes/jobs/remove")
    await admin.post("/settings/routes", name="jobs", sources="github", destination="pull")
    claims = [await admin.hookstead.call("POST", f"/routes/{one}/claim", token=tokens[one]) for one in tokens]
    assert [claim.status for claim in claims] == [401, 200]


TEAMS = """
[sources.hush-source]
provider = "stripe"
secret = "whsec_x"
[workspaces.ours]
sources = ["github"]
[workspaces.theirs]
[routes.app]
workspace = "ours"
sources = ["github"]
pull = true
[routes.other]
workspace = "theirs"
sources = ["github"]
pull = true
"""


async def test_a_refusal_names_nothing_of_another_workspace(start, browse):
    hookstead = await start(TEAMS)
    await hookstead.post("/users", name="hush-user", role="viewer", workspace="theirs")
    owner = await browse(hookstead).sign_in("olga", role="admin", workspace="ours")
    pages = [
        await owner.post("/settings/roles", name="zzzz", role="viewer"),
        await owner.post("/settings/routes/app", sources="zzzz"),
        await owner.post("/settings/routes/app", sources="github", timeout="soon"),
    ]
    hookstead.folder.settings_file.write_text(written(owner) + 'timeout = "hush-value"\n')
    await hookstead.core.current.reload()
    pages.append(await owner.post("/settings/routes/app", sources="github"))
    shown = [(page.status, "hush" in page.html, "hookstead.toml" in page.html) for page in pages]
    assert shown == [(404, False, False)] * 2 + [(400, False, False)] * 2


async def test_an_audit_entry_goes_to_the_workspace_that_was_touched_and_says_only_what_was_done(
    start, browse
):
    hookstead = await start(TEAMS)
    owner = await browse(hookstead).sign_in("olga", role="admin", workspace="ours")
    await owner.post("/tasks/drop", route="other", state="dead")
    await owner.post("/settings/routes/app", sources="github")
    await owner.post("/settings/routes/app", sources="github", name="other")
    assert await hookstead.items("/audit", workspace="theirs") == []
    ours = await hookstead.items("/audit", workspace="ours")
    assert [entry["details"] for entry in ours] == [{"name": "app"}] * 2

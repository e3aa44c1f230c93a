"""The state of CI and pull requests, from a real Gitea."""

import base64
from contextlib import suppress

from tests.providers.senders import SECRET
from tests.real import test_gitea
from tests.support.load import api, eventually

pytestmark, gitea = test_gitea.pytestmark, test_gitea.gitea

# With no runner, it stays queued until a newer push cancels it.
WORKFLOW = b"""
name: Checks
on: {push: {branches: [main]}}
jobs: {lint: {runs-on: nowhere, steps: [{run: "true"}]}}
"""


async def test_runs_jobs_pull_requests_reviews_and_issues_are_kept(gitea, launch):
    process = await launch(f'[sources.gitea]\nprovider = "gitea"\nsecret = "{SECRET}"')
    site = "/repos/acme/site"
    await gitea("/user/repos", name="site", auto_init=True, default_branch="main")
    await gitea(
        f"{site}/hooks",
        type="gitea",
        active=True,
        events=["issues", "pull_request", "pull_request_review", "workflow_run", "workflow_job"],
        config={"url": f"{process.public}/hooks/gitea", "content_type": "json", "secret": SECRET},
    )

    async def until(path, fields, *expected):
        shown = set()

        async def matches():
            shown.clear()
            for item in (await api(process, "GET", path))["items"]:
                shown.add(tuple(item[field] for field in fields.split()))
            return shown == set(expected)

        with suppress(TimeoutError):
            await eventually(matches, 15)
        assert shown == set(expected)

    content = base64.b64encode(WORKFLOW).decode()
    await gitea(f"{site}/contents/.gitea/workflows/checks.yml", content=content)
    await until("/runs", "workflow branch status actor", ("Checks", "main", "queued", "acme"))
    await gitea(f"{site}/contents/more.txt", content=content)
    await until("/runs", "number status conclusion", (1, "completed", "cancelled"), (2, "queued", None))
    await until(
        "/jobs", "workflow name conclusion", ("Checks", "lint", "cancelled"), ("Checks", "lint", None)
    )

    await gitea(f"{site}/issues", title="It is broken")
    await gitea(f"{site}/contents/mend.txt", new_branch="topic", content=content)
    await gitea(f"{site}/pulls", title="Mend it", head="topic", base="main")
    await gitea(f"{site}/pulls/2/reviews", event="COMMENT", body="A thought")
    await until("/reviews", "pull_request state author", (2, "commented", "acme"))
    await gitea(f"{site}/pulls/2/merge", Do="merge")
    await until("/pull-requests", "title state branch changed_files", ("Mend it", "merged", "topic", 1))
    await until("/issues", "title state", ("It is broken", "open"))
    assert (await api(process, "GET", "/tasks?state=dead"))["items"] == []

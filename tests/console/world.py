"""A Hookstead with something on every page, for two teams.

All the free text of team `web` holds markup, and all that of team `rival` holds a word that must not get out.
"""

from dataclasses import dataclass

from aiohttp import web

from tests.activity import events
from tests.support.model_server import finding, review_of

MARKUP = """"'><img src=x id=injected>{{7*7}}</textarea></title></pre>"""
PRIVATE = "classified"


@dataclass
class Team:
    workspace: str
    organization: str
    words: str
    number: int
    delivery_id: str = ""
    task_id: str = ""
    review_id: str = ""

    def ids(self):
        """What fills a path, by the words before its parameter."""
        return {
            "deliveries": self.delivery_id, "tasks": self.task_id, "review-runs": self.review_id,
            "runs": "github", "github": str(self.number), "routes": f"{self.workspace}-app",
            "alerts": f"{self.workspace}-rule", "workspaces": self.workspace, "sources": "github",
        }  # fmt: skip


async def populate(start, hub, model, destination):
    ours, theirs = Team("web", "acme", MARKUP, 1), Team("rival", "umbrella", PRIVATE, 2)
    settings = f'{hub.source()}{model.settings()}[reviews]\nresources = ["*"]\n[alerting]\nsilent = true\n'
    for team in (ours, theirs):
        own = f'workspace = "{team.workspace}"\nsources = ["github"]\n'
        settings += f"""
            [workspaces.{team.workspace}]\nresources = ["{team.organization}/*"]
            [routes.{team.workspace}-app]\n{own}events = ["push"]\nurl = "{destination.url}"\nmax_attempts = 1
            [routes.{team.workspace}-held]\n{own}events = ["push"]\nurl = "{destination.url}"\nbackoff = "4m"
            [routes.{team.workspace}-jobs]\n{own}events = ["push"]\npull = true
            [alerts.{team.workspace}-rule]\nworkspace = "{team.workspace}"
            notify = "json://127.0.0.1:{destination.port}/{team.workspace}"
        """
    hub.members["acme"] = {7: "gus"}
    repositories = {
        team.workspace: hub.add_repository(
            f"{team.organization}/site", {"cart.py": f"total = 1  # {team.words}\n"}
        )
        for team in (ours, theirs)
    }
    hookstead = await start(settings)
    await hookstead.core.scheduler.start_now("members")
    for team in (ours, theirs):
        destination.answer = lambda received, team=team: web.Response(status=422, text=team.words)
        model.answer = lambda asked, team=team: review_of(
            finding("cart.py", 1, team.words), summary=team.words
        )
        await _act_out(hookstead, hub, team, repositories[team.workspace])
    refused = {"User-Agent": MARKUP, "X-GitHub-Event": "push", "X-GitHub-Delivery": "1"}
    await hookstead.post_hook(refused, b"{}")
    await hookstead.pass_time(6)
    return hookstead, ours, theirs


async def _act_out(hookstead, hub, team, hosted):
    words, number = team.words, team.number
    site = hosted.json() | {"updated_at": events.at(0)}
    person = {"id": 50 + number, "login": words}
    common = {"repository": site, "head_branch": "main", "html_url": f"javascript:{words}"}
    step = {"number": 1, "name": words, "status": "completed", "conclusion": "failure"}
    step |= {"started_at": events.at(86_010), "completed_at": events.at(86_040)}
    job = {"run_id": number, "name": words, "workflow_name": words, "runner_name": words, "steps": [step]}
    await events.apply(
        hookstead,
        events.job(number, "failure", 86_000, 86_010, 86_050, **job, **common),
        events.run(
            number, "failure", 86_000, 86_060, name=words, display_title=words, actor=person, **common
        ),
        events.run(10 + number, "success", 85_000, 85_060, repository=site, head_branch=words),
        events.pull(9, "merged", 80_000, 86_000, site, title=words, user=person, labels=[{"name": words}]),
        events.review(number, "approved", 85_000, 9, person, 80_000, site),
        events.issue(3, "open", repository=site, title=words),
    )
    pull = hub.open_pull(hosted, {"cart.py": f"total = 1 / 0  # {words}\n"}, title=words)
    await events.apply(hookstead, ("pull_request", hub.pull_event(pull)))
    team.review_id = (await hookstead.items("/review-runs"))[0]["id"]
    await hookstead.send(
        {"action": words, "repository": {"id": 900 + number, "full_name": f"{team.organization}/{words}"}},
        "label",
    )
    pushed = hub.event(hosted, ref="refs/heads/main", after="b" * 40, **{words: words})
    team.delivery_id = await hookstead.send(pushed, headers={"X-Note": words, "X-GitHub-Delivery": words})
    await hookstead.idle()
    team.task_id = (await hookstead.items("/tasks", state="dead", route=f"{team.workspace}-app"))[0]["id"]


def pages_of(team):
    """Every page, with something of the team's on it."""
    return [
        "/", "/deliveries", f"/deliveries/{team.delivery_id}", "/dead-letters", "/tasks",
        f"/tasks/{team.task_id}", "/refusals", f"/runs?open=github/{team.number}/1",
        f"/runs/github/{team.number}", "/pull-requests", "/insights",
        "/review-runs", f"/review-runs/{team.review_id}", "/code", "/code?q=total", "/alerts",
        "/recovery", "/recovery/missed", "/audit", "/settings/sources", "/settings/sources/github",
        "/settings/routes", f"/settings/routes/{team.workspace}-app", "/settings/new-route",
        "/settings/workspaces", "/settings/alerts", "/settings/people", "/settings/tokens",
        "/settings/account",
    ]  # fmt: skip

"""The web console, and signing in to it with GitHub."""

from appliance.access.directory import Directory
from appliance.access.members import GitHubUsers
from appliance.console.pages import (
    activity,
    alert_rules,
    deliveries,
    github,
    history,
    overview,
    people,
    recovery,
    reviews,
    routes,
    signing_in,
    sources,
    tasks,
    workspaces,
)
from appliance.console.server import Console
from appliance.inbox.traffic import Traffic
from appliance.recovery.members import Members, organizations_of
from appliance.wiring.core import Core

MODULES = (
    signing_in, github, overview, deliveries, tasks, activity, reviews, history, recovery,
    sources, routes, workspaces, alert_rules, people,
)  # fmt: skip


async def wire(core: Core) -> None:
    core.closing.push_async_callback(core.parts.add(Traffic(core.store, core.clock)).close)
    users = core.parts.add(GitHubUsers(core.parts[Directory], organizations_of))
    core.parts[Members].on_left.append(lambda txn, left: users.on_left(txn, left.source, left.user_id))
    console = core.parts.add(Console(core.admin, core.parts))
    for module in MODULES:
        console.add(module.pages)

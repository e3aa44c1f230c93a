"""What every page is given: who is looking, the navigation, and ways to make links."""

from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from aiohttp import web

from appliance.access.caller import Caller, Need
from appliance.api.endpoints import Parts
from appliance.config.current import CurrentSettings
from appliance.config.edit import is_editable
from appliance.console.channel import root_of
from appliance.inbox.inbox import Inbox
from appliance.inbox.trouble import count_dead
from appliance.model.clock import moment
from appliance.model.errors import StoreUnavailable


class Place(NamedTuple):
    title: str
    path: str
    needs: Need
    # Pressed after "g".
    key: str = ""


NAVIGATION = {
    "Inbox": [
        Place("Overview", "/", "viewer", "o"),
        Place("Deliveries", "/deliveries", "viewer", "d"),
        Place("Dead letters", "/dead-letters", "viewer", "l"),
    ],
    "Activity": [
        Place("CI runs", "/runs", "guest", "r"),
        Place("Pull requests", "/pull-requests", "guest", "p"),
        Place("Insights", "/insights", "guest", "i"),
        Place("Model reviews", "/review-runs", "viewer", "m"),
        Place("Code search", "/code", "viewer", "c"),
    ],
    "Manage": [
        Place("Alerts", "/alerts", "viewer", "a"),
        Place("Recovery", "/recovery", "viewer", "v"),
        Place("Audit log", "/audit", "admin", "u"),
        Place("Settings", "/settings", "anyone", "s"),
    ],
}
SETTINGS_TABS = [
    Place("Sources", "/settings/sources", "instance"),
    Place("Routes", "/settings/routes", "admin"),
    Place("Workspaces", "/settings/workspaces", "admin"),
    Place("Alert rules", "/settings/alerts", "member"),
    Place("People", "/settings/people", "admin"),
    Place("Tokens", "/settings/tokens", "viewer"),
    Place("Account", "/settings/account", "anyone"),
]
_NOT_FILTERS = ("workspace", "limit", "cursor", "open", "since", "by")


async def frame_of(request: web.Request, caller: Caller, parts: Parts) -> dict[str, Any]:
    inbox, settings = parts[Inbox], parts[CurrentSettings].settings
    root = root_of(request, settings.server)
    workspaces = [name for name in settings.workspaces if caller.has_role("guest", name)]
    workspace = chosen if (chosen := request.query.get("workspace")) in workspaces else None

    def url(path: str, **query: object) -> str:
        """A link within the console, which stays in the chosen workspace."""
        given = {
            key: value for key, value in ({"workspace": workspace} | query).items() if value not in (None, "")
        }
        return root + quote(path) + (f"?{urlencode(given)}" if given else "")

    def refined(**changes: object) -> str:
        """This page with some of its filters changed, from its start."""
        kept = {key: value for key, value in request.query.items() if key != "cursor"}
        given = {key: value for key, value in (kept | changes).items() if value not in (None, "")}
        return root + request.rel_url.raw_path + (f"?{urlencode(given)}" if given else "")

    dead = 0
    if caller.has_role("viewer", workspace) if workspace else caller.meets("viewer"):
        with suppress(StoreUnavailable):
            dead = await inbox.store.read(count_dead, caller.sight(settings, "viewer", workspace))
    return {
        # Jinja2 has its own use for the name "caller".
        "viewer": caller,
        "csrf_token": caller.csrf_token,
        "settings": settings,
        "now": moment(inbox.clock.now()),
        "path": request.path,
        "here": request.raw_path,
        "asked": dict(request.query),
        "is_filtered": any(value and key not in _NOT_FILTERS for key, value in request.query.items()),
        "root": root,
        "url": url,
        "refined": refined,
        "workspace": workspace,
        "workspaces": workspaces,
        "navigation": {
            group: allowed
            for group, places in NAVIGATION.items()
            if (allowed := [place for place in places if caller.meets(place.needs)])
        },
        "settings_tabs": [place for place in SETTINGS_TABS if caller.meets(place.needs)],
        "dead_count": dead,
        "editable": request.path.startswith(("/settings", "/alerts")) and is_editable(inbox.current.folder),
        "settings_error": caller.is_instance_admin and inbox.current.error,
        "theme": request.cookies.get("hookstead_theme"),
    }

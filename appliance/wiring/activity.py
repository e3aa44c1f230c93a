"""The built-in route that keeps the state of CI and pull requests."""

from appliance.activity.applying import ROUTE, Activity, scopes
from appliance.activity.forgetting import forget_old
from appliance.api.activity import endpoints
from appliance.inbox.routing import BuiltInRoute
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    activity = core.parts.add(Activity(core.inbox))
    core.inbox.add_built_in(BuiltInRoute(ROUTE, scopes, takes_recovered=True))
    core.workers.serve_batches(ROUTE, activity.apply)
    core.api.add(endpoints)

    async def forget_what_is_old() -> str:
        kept_seconds = core.current.settings.retention.activity
        return await forget_old(core.store, core.clock.cautious_now(), kept_seconds)

    core.sweepers.append(forget_what_is_old)

"""Connecting reviews: the `reviews` route records runs, and the `review-runs` route carries them out."""

from collections.abc import Iterable

from appliance.api import reviews
from appliance.api.status import Notice
from appliance.codeindex.coverage import github_sources
from appliance.codeindex.index import CodeIndex
from appliance.codeindex.model_server import ModelServer
from appliance.config.settings import Settings
from appliance.inbox.routing import BuiltInRoute
from appliance.model.handlers import Consumer
from appliance.recovery.apis import Apis
from appliance.reviews import intake, runs
from appliance.reviews.forgetting import forget_older
from appliance.reviews.runner import Runner, run_policy
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    apis = core.parts[Apis]
    runner = Runner(core.inbox, apis, core.parts[CodeIndex], core.parts[ModelServer])

    def serve_runs(settings: Settings) -> None:
        core.workers.serve(runs.QUEUE.route, Consumer(runner, run_policy(settings)))

    async def delete_old() -> str:
        return await forget_older(
            core.store, core.clock.cautious_now() - core.current.settings.retention.activity
        )

    async def notices() -> Iterable[Notice]:
        settings = core.current.settings
        if settings.reviews and not any(apis.github(source) for source in github_sources(settings)):
            return [Notice("problem", "reviews need a github source with an App or a token")]
        return []

    core.inbox.add_built_in(BuiltInRoute("reviews", intake.review_scopes, per_workspace=False))
    core.workers.serve("reviews", Consumer(intake.Intake(core.inbox, apis, core.workers), intake.POLICY))
    core.current.follow(serve_runs)
    core.sweepers.append(delete_old)
    core.overview.checks.append(notices)
    core.api.add(reviews.endpoints)

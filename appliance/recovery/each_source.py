"""Running a job's work for all sources side by side, so that none waits for another's API."""

import asyncio
from collections.abc import Callable, Container, Coroutine, Iterable

from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.model.errors import NotFound, UserError
from appliance.model.text import one_line

TASK_PREFIX = "recovery of "


def choose(settings: Settings, wanted: str | None, providers: Container[str], purpose: str) -> list[str]:
    """The source that a person names, or else all that can serve. Says why if there is none."""
    if wanted is not None and wanted not in settings.sources:
        raise NotFound(unknown("source", wanted, settings.sources))
    able = [
        name for name, one in settings.sources.items() if wanted in (None, name) and one.provider in providers
    ]
    if not able:
        raise UserError(f"the provider of {'source ' + wanted if wanted else 'every source'} lacks {purpose}")
    if not (ready := [name for name in able if settings.sources[name].has_credential]):
        raise UserError(f"{purpose} needs a credential: add `token` under [sources.{able[0]}]")
    return ready


async def for_each_source(sources: Iterable[str], work: Callable[[str], Coroutine[None, None, str]]) -> str:
    """Join what each says of its work. If some fail, the others still finish."""
    names = list(sources)
    results = await asyncio.gather(
        *(asyncio.create_task(work(name), name=TASK_PREFIX + name) for name in names), return_exceptions=True
    )
    for result in results:
        if isinstance(result, BaseException) and not isinstance(result, UserError):
            raise result
    told = "; ".join(f"{name}: {result}" for name, result in zip(names, results, strict=True))
    if any(isinstance(result, UserError) for result in results):
        raise UserError(one_line(told, 1000))
    return told or "no source has a credential for this"

"""What recovery has to say in `status` and in system alerts."""

from collections.abc import Iterator, Sequence

import apsw

from appliance.alerts.watch import Condition
from appliance.config.sections.source_api import RECOVERABLE
from appliance.config.settings import Settings
from appliance.model.text import counted
from appliance.recovery.hooks import WITH_LOGS, hooks_of, logged_sources
from appliance.recovery.installations import installations_of
from appliance.recovery.missed import count_missed
from appliance.recovery.syncs import reconciled_sources, resource_syncs


def problems(db: apsw.Connection, settings: Settings) -> list[Condition]:
    """Events are being lost, and only a person can help."""
    found = []
    for source in logged_sources(settings):
        if lost := count_missed(db, source).unrecovered:
            title = f"{counted(lost, 'missed event')} of source {source} could not be recovered"
            remedy = "`hookstead redeliver --list` says why; `hookstead redeliver` asks again"
            found.append(Condition(f"unrecovered:{source}", title, remedy, size=lost))
        found += [
            Condition(f"disabled:{hook.id}", f"{hook.name} sends nothing to source {source}", hook.disabled)
            for hook in hooks_of(db, source)
            if hook.disabled
        ]
    return found


def notes(db: apsw.Connection, settings: Settings) -> list[str]:
    return [note for name in settings.sources for note in _notes_on(db, settings, name)]


def _notes_on(db: apsw.Connection, settings: Settings, name: str) -> Iterator[str]:
    source = settings.sources[name]
    if source.provider in RECOVERABLE and not source.has_credential:
        keys = "a token, or app_id and private_key" if source.provider == "github" else "a token"
        yield f"source {name} has no recovery of missed events, for lack of a credential: give it {keys}"
    if source.has_credential and source.provider in WITH_LOGS:
        if waiting := count_missed(db, name).waiting:
            yield f"source {name} is asking again for {counted(waiting, 'missed event')}"
        if errors := [f"{hook.name}: {hook.error}" for hook in hooks_of(db, name) if hook.error]:
            yield f"source {name} has no redelivery for {_first_of(errors)}"
    if name in reconciled_sources(settings) and (
        errors := [f"{one.resource}: {one.error}" for one in resource_syncs(db, settings, name) if one.error]
    ):
        yield f"source {name} cannot reconcile {_first_of(errors)}"
    if unfollowed := [
        one.account or one.id
        for one in installations_of(db, settings, name)
        if one.state == "active" and not one.workspaces
    ]:
        yield f"no workspace follows the App on {_first_of(unfollowed)}; see `hookstead installations`"


def _first_of(items: Sequence[str]) -> str:
    return items[0] + (f" (and {len(items) - 1:,} more)" if len(items) > 1 else "")

"""The built-in `installations` route, which follows GitHub's events about accounts."""

from collections.abc import Callable, Sequence

import msgspec

from appliance.config.settings import Settings
from appliance.model.delivery import Delivery
from appliance.model.documents import Unreadable, read_document
from appliance.model.scope import Scope
from appliance.model.task import Claim, Outcome
from appliance.model.transaction import Transaction
from appliance.providers.github.api_accounts import AccountEvent, Installation
from appliance.recovery.installations import State, record_state, state_of
from appliance.recovery.members import Members
from appliance.recovery.resources import forget_resources, note_resources

ROUTE = "installations"

_EVENTS = ("installation", "installation_repositories", "installation_target", "organization")
_STATES: dict[str, State] = {
    "installation.deleted": "deleted",
    "installation.suspend": "suspended",
    "installation.unsuspend": "active",
}
_BODY = msgspec.json.Decoder(AccountEvent)


def scopes(settings: Settings) -> list[Scope]:
    sources = tuple(name for name, source in settings.sources.items() if source.provider == "github")
    return [Scope(sources, _EVENTS)] if sources else []


class AccountEvents:
    def __init__(self, members: Members, sync_members: Callable[[], object]) -> None:
        self._members = members
        self._sync_members = sync_members

    def apply(self, txn: Transaction, claims: Sequence[Claim]) -> list[Outcome]:
        txn.after_commit.append(self._sync_members)
        return [self._apply(txn, claim.delivery) for claim in claims]

    def _apply(self, txn: Transaction, delivery: Delivery | None) -> Outcome:
        assert delivery
        try:
            event = read_document(delivery.document(), _BODY)
        except Unreadable as error:
            return Outcome("hopeless", str(error))
        source, installation = delivery.source, event.installation
        if delivery.event.startswith("organization"):
            # Leaving takes effect at once. Joining waits for the API, since a late event must admit no one.
            organization, user = event.organization, event.membership.user
            if delivery.event == "organization.member_removed" and organization and user:
                self._members.remove(txn, source, organization.login or "", [str(user.id)])
            return Outcome("done")
        if installation is None:
            return Outcome("ignored", "it names no installation")
        held = state_of(txn.db, source, installation.id)
        if held == "deleted":
            return Outcome("ignored", f"installation {installation.id} has been deleted")
        if delivery.event.startswith("installation_target"):
            renamed = Installation(installation.id, event.account)
            record_state(txn, source, renamed, held or "active", is_current=True)
            return Outcome("done")
        state = _STATES.get(delivery.event, "suspended" if installation.suspended_at else "active")
        is_newest = record_state(txn, source, installation, state)
        if state != "deleted":
            added = [*(event.repositories or []), *(event.repositories_added or [])]
            note_resources(txn, source, [one.resource() for one in added], installation.id)
            forget_resources(txn, source, [str(one.id) for one in event.repositories_removed or []])
        return Outcome("done", None if is_newest else "a newer state was already known")

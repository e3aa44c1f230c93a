"""What a delivery means for the index."""

from appliance.codeindex.coverage import is_indexed
from appliance.codeindex.wanted import Key, note, of_keys, queue_refresh, remove, wanted
from appliance.inbox.inbox import Inbox
from appliance.model.delivery import Delivery
from appliance.model.task import Outcome
from appliance.model.transaction import Transaction
from appliance.providers.github.repositories import Repository, RepositoryEvent
from appliance.store.filters import Where


async def take_event(inbox: Inbox, delivery: Delivery, event: RepositoryEvent) -> Outcome:
    if delivery.event == "push" and not event.moves_default_branch():
        return Outcome("ignored", "only the default branch is indexed")
    source, settings, named = delivery.source, inbox.current.settings, event.subjects()
    installation_id = event.installation.id if event.installation else None
    rows = await inbox.store.read(wanted, of_keys(source, (one.id for one in named)))
    known = {row.key: row for row in rows}
    is_removal = delivery.event.endswith((".deleted", ".removed"))
    is_of_installation = delivery.event.startswith("installation")

    def matters(one: Repository) -> bool:
        if not (row := known.get(str(one.id))):
            return is_indexed(settings, source, one.full_name)
        # Word that an old installation lost it can come after a new one has gained it.
        return not (is_removal and is_of_installation and row.installation_id not in (None, installation_id))

    named = list(filter(matters, named))
    if not named and delivery.event != "installation.deleted":
        return Outcome("ignored", "it names no repository that the settings have indexed")

    def write(txn: Transaction) -> None:
        # Even what is being removed is noted, in case word of its adding is still on the way.
        note(txn, source, installation_id, named, txn.now if is_of_installation else 0)
        keys = [Key(source, str(one.id)) for one in named]
        if is_removal:
            remove(txn, of_keys(source, (one.id for one in named)).add("removed IS NULL"), "repository")
        if delivery.event == "installation.deleted":
            its_own = Where().add("source = ? AND installation_id = ?", source, installation_id)
            keys += remove(txn, its_own, "installation")
        queue_refresh(txn, inbox, keys)

    return Outcome("done", write=write)

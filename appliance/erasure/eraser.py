"""An erasure, step by step. One that is cut short can simply be asked for again."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass

from appliance.backups.backups import Backups
from appliance.config.suggest import unknown
from appliance.erasure.erased import Erased
from appliance.erasure.receipts import Receipt, keep
from appliance.erasure.records import Records
from appliance.erasure.redacting import redact
from appliance.erasure.removal import Remover, clear_log
from appliance.erasure.search import PersonSearch
from appliance.erasure.workspaces import FormerWorkspace, former_workspaces
from appliance.inbox.backlog import source_counts
from appliance.inbox.inbox import Inbox
from appliance.live.hub import Hub
from appliance.model.clock import moment
from appliance.model.errors import NotFound, UserError
from appliance.model.text import counted
from appliance.providers.people import NUMBERING_PROVIDERS


@dataclass(frozen=True)
class Eraser:
    inbox: Inbox
    records: Records
    erased: Erased
    hub: Hub
    backups: Backups
    interrupt: Callable[[set[int]], None]

    async def person(self, source: str, user_id: str, preview: bool) -> Receipt:
        receipt = Receipt(at=moment(self.inbox.clock.now()), preview=preview, source=source)
        await self._check_source(source, user_id, receipt)
        async with self._erasing(receipt) as remove:
            search = PersonSearch(self.inbox, source, user_id, await self.records.logins_of(source, user_id))
            if not preview:
                # Before the search, or reconciliation could add to what it has already passed.
                await self.erased.add(source, search.marks)
            await search.run()
            if count := len(search.unreadable):
                unread = counted(count, "delivery", "deliveries")
                receipt.warnings.append(
                    f"{unread} could not be read, and may name them: see {min(search.unreadable)}"
                )
            if preview:
                await remove.deliveries(search.found | search.revealing)
                receipt.known_as = search.names
                receipt.records = await self.records.count_person(source, user_id)
            else:
                await self.erased.add(source, search.marks)
                await remove.deliveries(search.found)
                texts = await redact(self.inbox.store, search.names)
                await remove.deliveries(search.revealing)
                receipt.records = await self.records.forget_person(source, user_id) | {"other_texts": texts}
        return receipt

    async def workspace(self, name: str, preview: bool) -> Receipt:
        store = self.inbox.store
        receipt = Receipt(at=moment(self.inbox.clock.now()), preview=preview, workspace=name)
        async with self._erasing(receipt) as remove:
            settings = self.inbox.current.settings
            former = FormerWorkspace(name, settings, await store.read(former_workspaces, settings))
            deliveries = await former.deliveries(store)
            await remove.deliveries(deliveries)
            await remove.tasks(await former.tasks(store, other_than_of=deliveries))
            if preview:
                receipt.records = await self.records.count_workspace(name, former.without_it)
            else:
                receipt.records = await self.records.forget_workspace(name, former.without_it)
                await self.inbox.set_paused("workspace", name, False)
                await store.write(former.forget)
        return receipt

    async def _check_source(self, name: str, user_id: str, receipt: Receipt) -> None:
        sources = self.inbox.current.settings.sources
        if name not in sources:
            # One that has left the settings still has its data here.
            if name not in await self.inbox.store.read(source_counts):
                raise NotFound(unknown("source", name, sources))
            return
        provider = sources[name].provider
        if provider in NUMBERING_PROVIDERS and not (user_id.isascii() and user_id.isdigit()):
            raise UserError(f"a {provider} user id is a number: the `id` beside their name in a delivery")
        if alike := [
            other for other, source in sources.items() if source.provider == provider and other != name
        ]:
            receipt.warnings.append(
                f"they may also be known to {', '.join(alike)}; each source is erased apart"
            )

    @asynccontextmanager
    async def _erasing(self, receipt: Receipt) -> AsyncIterator[Remover]:
        store = self.inbox.store
        async with nullcontext() if receipt.preview else self.backups.busy:
            yield Remover(self.inbox, self.interrupt, receipt)
            if not receipt.preview:
                await store.write(self.hub.forget)
                receipt.log_cleared = await clear_log(store)
                if not receipt.log_cleared:
                    receipt.warnings.append(
                        "old pages are still in the database's files, because another program, such as "
                        "Litestream, is reading them; stop it and repeat the erasure"
                    )
                receipt.id = await store.write(keep, receipt)
            receipt.backups = await self.backups.known()

"""The handler of the `index` route: of deliveries, and of the tasks that those queue."""

import asyncio
import shutil

import msgspec

from appliance.codeindex.events import take_event
from appliance.codeindex.index import CodeIndex
from appliance.codeindex.model_server import ModelError, ModelServer
from appliance.codeindex.orders import Order
from appliance.codeindex.removing import remove_repository
from appliance.codeindex.spawning import run_child
from appliance.codeindex.vectors import Embedder
from appliance.codeindex.wanted import Key, Wanted, of_keys, queue_refresh, wanted
from appliance.config.sections.model import Model
from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.model.documents import Unreadable, read_document
from appliance.model.handlers import Policy
from appliance.model.task import Claim, Outcome
from appliance.model.text import counted
from appliance.model.units import HOUR, MIB, MINUTE
from appliance.providers.client import ApiDown
from appliance.providers.github.repositories import REPOSITORY_EVENT, git_url, site_of
from appliance.recovery.apis import Apis

# One at a time, so the index has one writer. A few broken repositories must not pass for an outage.
POLICY = Policy(concurrency=1, timeout_seconds=HOUR, repeatable=False)
# After this long, making vectors gives other repositories a turn.
EMBEDDING_TURN_SECONDS = MINUTE
LEAST_ROOM_BYTES = 16 * MIB


class Indexer:
    def __init__(self, inbox: Inbox, index: CodeIndex, apis: Apis, server: ModelServer) -> None:
        self._inbox = inbox
        self._file = index.file
        self._apis = apis
        self._server = server

    async def __call__(self, claim: Claim) -> Outcome:
        try:
            if delivery := claim.delivery:
                event = await asyncio.to_thread(lambda: read_document(delivery.document(), REPOSITORY_EVENT))
                return await take_event(self._inbox, delivery, event)
            return await self._refresh(msgspec.json.decode(claim.payload or b"", type=Key), claim.id)
        except Unreadable as error:
            return Outcome("hopeless", str(error))
        except ApiDown as error:
            return Outcome("overloaded", str(error), retry_after_seconds=error.retry_after_seconds)

    async def _refresh(self, key: Key, task_id: int) -> Outcome:
        settings = self._inbox.current.settings
        found = await self._inbox.store.read(wanted, of_keys(key.source, [key.key]))
        if not found or not found[0].belongs(settings):
            if await asyncio.to_thread(remove_repository, self._file, *key):
                return Outcome("done", "its index was deleted")
            return Outcome("ignored", "the repository was removed, or the settings do not cover it")
        order = await self._order(found[0], settings)
        if order.room_bytes < LEAST_ROOM_BYTES:
            return Outcome("overloaded", "the disk has no room to spare for the index")
        outcome = await run_child(order, task_id, self._inbox.current.folder.path)
        if outcome.verdict == "done" and settings.model and settings.model.embeddings:
            return await self._embed(key, settings.model, outcome)
        return outcome

    async def _order(self, repository: Wanted, settings: Settings) -> Order:
        site = site_of(settings.sources[repository.source].api_url)
        url, api = (
            git_url(site, repository.resource, repository.clone_url),
            self._apis.github(repository.source),
        )
        token = None
        if api and url.origin() == site.origin():
            token = await api.git_token(repository.resource, repository.installation_id)
        free = (await asyncio.to_thread(shutil.disk_usage, self._file.parent)).free
        return Order(
            index_file=str(self._file),
            source=repository.source,
            key=repository.key,
            resource=repository.resource,
            url=str(url),
            token=token,
            ignore=settings.index.ignore if settings.index else None,
            room_bytes=free - 2 * settings.retention.reserve,
            now=self._inbox.clock.now(),
        )

    async def _embed(self, key: Key, model: Model, indexed: Outcome) -> Outcome:
        embedder, clock = Embedder(self._file, *key, self._server, model), self._inbox.clock
        made, turn_ends_at = 0, clock.steady() + EMBEDDING_TURN_SECONDS
        try:
            while more := await embedder.embed_some():
                made += more
                if clock.steady() > turn_ends_at:
                    indexed.write = lambda txn: queue_refresh(txn, self._inbox, [key])
                    break
        except ModelError as error:
            # Never `unreachable`: that would slow the whole route, and words need no model.
            verdict = "overloaded" if error.outcome.verdict == "unreachable" else error.outcome.verdict
            reason = f"its words are indexed, but not its vectors: {error}"
            return msgspec.structs.replace(error.outcome, verdict=verdict, reason=reason)
        indexed.reason = f"{indexed.reason}, {counted(made, 'vector')} made"
        return indexed

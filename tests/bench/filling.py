"""Making a large database quickly, to measure on."""

import time
import uuid
from itertools import cycle, islice

from appliance.config.current import CurrentSettings
from appliance.config.load import load_settings
from appliance.inbox.accepting import Arrival
from appliance.inbox.inbox import Inbox
from appliance.inbox.routing import Audience
from appliance.model.clock import Clock
from appliance.model.delivery import Delivery
from appliance.model.task import Queue
from appliance.store.store import Store
from tests.bench.traffic import ci_events, github_headers

_DISTINCT_BODIES = 5000
_PER_COMMIT = 20_000


async def fill(folder, count, route="app", waiting=0, over_seconds=2 * 86400):
    """Store deliveries through the real accepting code, in a folder that no server is using.

    They arrived evenly over the last `over_seconds`, and 5,000 bodies repeat among them. Each has a task
    on `route` in the default workspace; the newest `waiting` of those are queued, and the others done.
    """
    clock = Clock()
    settings = load_settings(folder.settings_file)
    store = await Store.open(folder.database, clock)
    inbox = Inbox(store, CurrentSettings(folder, settings, clock), clock)
    provider = settings.sources["github"].sender()
    samples = []
    for kind, body in islice(ci_events(seed=1), _DISTINCT_BODIES):
        headers = github_headers(kind, body)
        samples.append(
            (provider.describe(headers, body), body, inbox.packer.pack(list(headers.items()), body))
        )
    audience = Audience(("default",), (Queue("default", route),))
    began, upcoming = time.time() - over_seconds, cycle(samples)

    def store_some(txn, numbers):
        txn.now = txn.steady = began + over_seconds * numbers[0] / count
        arrivals = []
        for number, (found, body, packed) in zip(numbers, upcoming, strict=False):
            at = began + over_seconds * number / count
            delivery = Delivery(
                "github", "github", found.event, str(uuid.uuid4()), found.resource, found.ref, [], body, at
            )
            arrivals.append(Arrival(delivery, packed, audience))
        inbox.acceptor.store(txn, arrivals)
        txn.changes.clear()
        if numbers[0] < count - waiting:
            first = arrivals[0].delivery.id
            last = arrivals[min(len(numbers), count - waiting - numbers[0]) - 1].delivery.id
            txn.db.execute(
                """UPDATE tasks SET state = 'done', ended_at = created_at, tries = 1, attempts = 1
                WHERE delivery_id BETWEEN ? AND ?""",
                (first, last),
            )

    await store.writer.submit_chore(lambda db: db.pragma("cache_size", -500_000))
    for start in range(0, count, _PER_COMMIT):
        numbers = range(start, min(start + _PER_COMMIT, count))
        await store.write_within(None, lambda txn, numbers=numbers: store_some(txn, numbers))
    await store.close()

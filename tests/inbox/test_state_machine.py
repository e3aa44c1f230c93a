"""Random histories of accept, claim, expire, retry, finish, replay and crash, against a plain model."""

import asyncio
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from appliance.config.current import CurrentSettings
from appliance.config.folder import DataFolder
from appliance.config.load import parse_settings
from appliance.inbox.inbox import Inbox
from appliance.inbox.replay import drop, requeue
from appliance.inbox.restart import release_old_leases
from appliance.model.delivery import Delivery, Resource
from appliance.model.task import Outcome, Queue, Settlement
from appliance.store.store import Store
from tests.support.clock import FakeClock
from tests.support.instance import settings_text

ROUTES = ("a", "b")
SETTINGS = settings_text(
    "".join(f'[routes.{name}]\nsources = ["github"]\ncommand = ["true"]\n' for name in ROUTES)
)
RETRY_SECONDS = 10


@dataclass(eq=False)
class Task:
    route: str
    resource: str
    delivery_id: int
    state: str = "queued"
    not_before: float = 0
    claim: object = None


class InboxMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner, self.scratch = asyncio.Runner(), tempfile.TemporaryDirectory()
        self.run = self.runner.run
        self.run(self.open(DataFolder.find(Path(self.scratch.name))))
        self.deliveries = {}
        self.tasks = {}
        # The unfinished tasks of each lane, in order.
        self.lanes = defaultdict(list)
        self.claims = []
        self.effects = []
        self.ids_used = {}

    async def open(self, folder):
        self.clock = FakeClock()
        self.store = await Store.open(folder.database, self.clock)
        current = CurrentSettings(folder, parse_settings(SETTINGS, folder.settings_file), self.clock)
        self.inbox = Inbox(self.store, current, self.clock)
        await self.store.write(lambda txn: txn.db.execute("CREATE TABLE effects (task_id)"))

    def teardown(self):
        self.run(self.store.close())
        self.runner.close()
        self.scratch.cleanup()

    def sql(self, statement, *values):
        return self.run(self.store.read(lambda db: db.execute(statement, values).fetchall()))

    def lane(self, task):
        return self.lanes[task.route, task.resource]

    def join_tail(self, task):
        fresh = self.tasks[task.route, task.delivery_id] = Task(task.route, task.resource, task.delivery_id)
        self.lane(fresh).append(fresh)

    def id_of(self, task):
        return self.sql(
            "SELECT id FROM tasks WHERE route = ? AND delivery_id = ?", task.route, task.delivery_id
        )[0][0]

    @rule(numbers=st.lists(st.integers(0, 11), min_size=1, max_size=4))
    def accept_together(self, numbers):
        async def accept():
            resources = [Resource(str(number % 3), "any") for number in numbers]
            deliveries = [
                Delivery("github", "github", "push", str(number), resource, None, [], b"{}", self.clock.now())
                for number, resource in zip(numbers, resources, strict=True)
            ]
            return await asyncio.gather(*(self.inbox.accept_small(delivery) for delivery in deliveries))

        receipts = self.run(accept())
        repeated = {self.deliveries[number] for number in numbers if number in self.deliveries}
        for task in sorted(self.tasks.values(), key=lambda task: task.delivery_id):
            if task.delivery_id in repeated and task.state == "dead":
                self.join_tail(task)
        for number, receipt in zip(numbers, receipts, strict=True):
            assert receipt.duplicate == (number in self.deliveries)
            assert self.deliveries.setdefault(number, receipt.id) == receipt.id
            for route in () if receipt.duplicate else ROUTES:
                self.join_tail(Task(route, str(number % 3), receipt.id))

    @rule(route=st.sampled_from(ROUTES), most=st.integers(1, 3))
    def claim(self, route, most):
        heads = [lane[0] for (name, _), lane in self.lanes.items() if lane and name == route]
        due = [task for task in heads if task.state == "queued" and task.not_before <= self.clock.steady()]
        queue = Queue("default", route)
        leased = self.run(self.inbox.exchange(queue, [], most, 2**20)).leased.tasks
        assert len(leased) == min(most, len(due))
        for one in leased:
            task = self.tasks[route, one.delivery_id]
            assert task in due
            # An id stays with its task through retries, and a replay never gets an old one.
            assert self.ids_used.setdefault(one.id, task) is task
            assert task.claim is None or task.claim.id == one.id
            task.state, task.claim = "leased", one.claim(queue)
            self.claims.append((task, task.claim))

    @precondition(lambda self: self.claims)
    @rule(data=st.data(), ending=st.sampled_from(["done", "dead", "retry", "expire"]))
    def settle_any_claim_ever_made(self, data, ending):
        task, claim = data.draw(st.sampled_from(self.claims[::-1]))
        state, wait = {"retry": ("queued", RETRY_SECONDS), "expire": ("queued", 0)}.get(ending, (ending, 0))
        outcome = Outcome(
            "done", write=lambda txn: txn.db.execute("INSERT INTO effects VALUES (?)", (claim.id,))
        )
        settlement = Settlement(claim, outcome, state, wait_seconds=wait)
        [result] = self.run(self.inbox.exchange(claim.queue, [settlement], 0, 0)).settled
        holds_lease = task.state == "leased" and task.claim is claim
        assert (result is settlement) == holds_lease
        if holds_lease:
            self.effects.append((claim.id,))
            task.state, task.not_before = state, self.clock.steady() + wait
            if state != "queued":
                self.lane(task).remove(task)

    @precondition(lambda self: self.tasks)
    @rule(data=st.data())
    def replay(self, data):
        task = data.draw(st.sampled_from(list(self.tasks.values())))
        assert self.run(self.store.write(requeue, self.inbox.lanes, [self.id_of(task)])) == (
            task.state != "leased"
        )
        if task.state == "queued":
            task.not_before = 0
        elif task.state != "leased":
            self.join_tail(task)

    @precondition(lambda self: self.tasks)
    @rule(data=st.data())
    def drop_some(self, data):
        tasks = data.draw(
            st.lists(st.sampled_from(list(self.tasks.values())), min_size=1, max_size=3, unique=True)
        )
        self.run(self.store.write(drop, self.inbox.lanes, [self.id_of(task) for task in tasks], "dropped"))
        for task in tasks:
            if task.state == "queued":
                self.lane(task).remove(task)
            if task.state in ("queued", "dead"):
                task.state = "ignored"

    @rule()
    def crash(self):
        self.run(self.store.write(release_old_leases))
        for task in self.tasks.values():
            if task.state == "leased":
                task.state = "queued"

    @rule(seconds=st.sampled_from([1, RETRY_SECONDS]), jump=st.sampled_from([0, -86400, 86400]))
    def pass_time(self, seconds, jump):
        self.clock.advance(seconds)
        self.clock.jump_wall_clock(jump)

    @invariant()
    def the_database_agrees(self):
        stored = {
            (route, delivery): state
            for route, delivery, state in self.sql("SELECT route, delivery_id, state FROM tasks")
        }
        assert stored == {key: task.state for key, task in self.tasks.items()}
        assert self.sql("SELECT count(*) FROM deliveries") == [(len(self.deliveries),)]
        assert self.sql("SELECT task_id FROM effects") == self.effects
        counted = self.sql("SELECT route, state, count(*) FROM tasks GROUP BY 1, 2")
        assert self.sql("SELECT route, state, tasks FROM task_counts WHERE tasks ORDER BY 1, 2") == counted


TestInbox = InboxMachine.TestCase
TestInbox.settings = settings(max_examples=40, stateful_step_count=60)

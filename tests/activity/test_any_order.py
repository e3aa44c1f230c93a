"""The state depends on which events came: not on their order, their repeats or how they were batched."""

import json
from pathlib import Path
from types import SimpleNamespace

import apsw
from hypothesis import given, settings
from hypothesis import strategies as st
from multidict import CIMultiDict

from appliance.activity.applying import Activity
from appliance.activity.repositories import find_repositories
from appliance.activity.tables import TABLES
from appliance.config.load import parse_settings
from appliance.inbox.routing import Routing
from appliance.model.delivery import Delivery
from appliance.model.task import Claim, Queue
from appliance.model.transaction import Transaction
from appliance.providers.base import ProviderOptions
from appliance.providers.registry import PROVIDERS
from appliance.store.migrate import migrate
from tests.activity import events as e
from tests.support.instance import GITHUB

BLANK = apsw.Connection(":memory:")
migrate(BLANK)
ROUTING = Routing(parse_settings(GITHUB, Path("hookstead.toml")))


class Story:
    """Tells what happened, a step at a time. Many steps fall in the same second."""

    def __init__(self, random):
        self.random, self.now, self.events = random, 0, []
        self.repository, self.project = e.SITE, e.PROJECT

    def tick(self):
        self.now += self.random.choice((0, 0, 1, 30))
        return self.now

    def tell(self, source, event):
        self.events.append((source, *event))

    def github(self, make, *args, **more):
        self.tell("github", make(*args, repository=self.repository, **more))

    def rename(self):
        self.now += 1
        self.repository = e.repository(f"acme/name-{self.random.randrange(99)}", changed=self.now)
        self.tell("github", e.renamed(self.repository))
        self.project = e.PROJECT | {"path_with_namespace": self.repository["full_name"]}

    def run(self, id):
        for attempt in range(1, self.random.randint(2, 3)):
            began, conclusion = self.tick(), self.random.choice(("success", "failure", "cancelled"))
            job = {"id": id * 10 + attempt, "run_id": id, "run_attempt": attempt, "created": began}
            self.github(e.run, id, "queued", began, run_attempt=attempt)
            for state in ("queued", "waiting", "queued"):
                self.github(e.job, state=state, **job)
            job["started"] = self.tick()
            self.github(e.run, id, "in_progress", began, self.now, run_attempt=attempt)
            for status in ("in_progress", "completed"):
                self.github(e.job, state="in_progress", steps=[{"name": "Test", "status": status}], **job)
            self.github(e.job, state=conclusion, completed=self.tick(), **job)
            self.github(e.run, id, conclusion, began, self.tick(), run_attempt=attempt)

    def pull_request(self, number):
        choose = self.random.choice
        for state in ("open", "open", choose(("open", "closed")), "open"):
            size = {"additions": choose((1, 2, 3)), "deletions": 1, "changed_files": 1}
            self.github(e.pull, number, state, 0, self.tick(), title=choose("abc"), **size)
        self.github(e.review, number, "approved", submitted := self.tick(), number)
        self.github(e.review, number, choose(("approved", "dismissed")), submitted, number)
        merged = {"merged_at": e.at(self.tick())}
        self.github(e.pull, number, "merged", 0, self.now, additions=9, deletions=9, **merged)
        self.github(e.pull, number, "merged", 0, self.tick(), labels=[{"name": "shipped"}], **merged)

    def issue(self, number):
        for state in ("open", "closed", "open", "closed"):
            self.github(e.issue, number, state, self.tick(), title=self.random.choice("abc"))
        self.github(e.issue, number, "closed", self.now, self.random.choice(("edited", "deleted")))

    def gitlab(self, _):
        finished = None
        for id, result in enumerate(("failed", "success")):
            made, started, ended = self.tick(), self.tick(), self.tick()
            for status, *times in (
                ("pending", made),
                ("running", made, started),
                (result, made, started, ended),
            ):
                finished = ended if status == result else finished
                self.tell("gitlab", e.gitlab_job(build := e.build(id, status, *times), self.project))
                self.tell("gitlab", e.pipeline(status, build, finished=finished, project=self.project))
        for action, state, user in (
            ("open", "opened", e.ANA), ("approved", "opened", e.BO), ("unapproved", "opened", e.BO),
            ("approved", "opened", e.BO), ("merge", "merged", e.BO), ("update", "merged", e.BO),
        ):  # fmt: skip
            self.tell("gitlab", e.merge_request(action, state, self.tick(), user, self.project))

    def gitea(self, _):
        self.tell("gitea", e.gitea_run("queued"))
        self.tell("gitea", e.gitea_run("in_progress", started := self.tick()))
        self.tell("gitea", e.gitea_run("failure", started, self.tick()))


def claim(source, kind, document):
    body, sender = json.dumps(document).encode(), PROVIDERS[source](ProviderOptions(), ["secret"])
    said = sender.describe(CIMultiDict(sender.sample(kind, body, 0).headers), body)
    delivery = Delivery(source, source, said.event, None, said.resource, None, [], body, e.DAWN + 5000)
    return Claim(0, 0, Queue("default", "activity"), "", delivery, None, 0)


def apply(db, claims):
    txn = Transaction(db, 0, 0)
    outcomes = Activity(SimpleNamespace(routing=ROUTING)).apply(txn, claims)
    assert {outcome.verdict for outcome in outcomes} == {"done"}
    return txn.changes


def state_after(batches):
    db = apsw.Connection(":memory:")
    db.deserialize("main", BLANK.serialize("main"))
    for batch in batches:
        apply(db, batch)
    state = {
        kind: sorted(
            map(repr, table.load(db, [row for (row,) in db.execute(f"SELECT rowid FROM {table.name}")]))
        )
        for kind, table in TABLES.items()
    }
    known = find_repositories(db, db.execute("SELECT source, key FROM repositories").fetchall())
    return db, state | {"repository": [known[key][1] for key in sorted(known)]}


@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_every_order_and_repetition_ends_in_the_same_state(random):
    story = Story(random)
    chapters = [story.run, story.run, story.pull_request, story.issue, story.gitlab, story.gitea]
    for number, chapter in enumerate(random.sample(chapters, 4), 1):
        chapter(number)
        if random.random() < 0.4:
            story.rename()
    # Some events never arrive.
    claims = [claim(*event) for event in story.events if random.random() < 0.85]
    _, expected = state_after([one] for one in claims)

    mixed = claims + random.choices(claims, k=len(claims) // 2)
    random.shuffle(mixed)
    size = random.choice((1, 3, 20, 200))
    db, found = state_after(mixed[start : start + size] for start in range(0, len(mixed), size))

    assert found == expected
    assert state_after([claims[::-1]])[1] == expected
    assert apply(db, mixed) == [], "an event that was already applied was pushed again"

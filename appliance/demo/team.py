"""A made-up team at work: changes go through CI, review and deployment, and customers pay."""

from collections.abc import Iterator
from itertools import count

from appliance.demo.payloads import Commit, Document, Event, World, stamp
from appliance.model.units import DAY, HOUR, MINUTE

# The kind of a payment's event. All others are GitHub's.
STRIPE = "stripe"
DISPUTE = "charge.dispute.created"

_REPOSITORIES = {"storefront": 5, "billing": 3, "search": 2, "mobile": 2, "infrastructure": 1}
_LABELS = ("bug", "enhancement", "performance", "dependencies")
_PAYMENTS = {"payment_intent.succeeded": 24, "invoice.paid": 10, "charge.refunded": 2}


class Team:
    def __init__(self, seed: int) -> None:
        self._world = World(list(_REPOSITORIES), seed)
        self.random = self._world.random
        self._numbers = count(200)

    def past(self, now: float, days: int) -> Iterator[Event]:
        """What was begun in these days. Some of it is still to end."""
        at = now - days * DAY
        while (at := at + self.random.expovariate(1 / HOUR)) < now:
            is_weekend = (at // DAY + 3) % 7 >= 5
            is_working_hour = 7 <= at % DAY / HOUR < 19 and not is_weekend
            if is_working_hour or at > now - DAY or self.random.random() < 0.1:
                yield from self.change(at, patience=3 * HOUR)
        at = now - DAY
        while (at := at + self.random.expovariate(1 / (5 * MINUTE))) < now:
            yield self.payment(at)
        for hours_ago in (9, 2):
            yield self.payment(now - hours_ago * HOUR, DISPUTE)

    def mishap(self, at: float, pace: float) -> Iterator[Event]:
        """Someone breaks `main`, and soon mends it."""
        world = self._world
        broken = world.run_events(world.repositories[0], at, world.commit("main"), "CI", 1, pace)
        yield from broken
        yield from world.run_events(
            world.repositories[0], broken[-1].at + 30, world.commit("main"), "CI", 0, pace
        )

    def change(self, at: float, patience: float, pace: float = 1) -> list[Event]:
        """One pull request, from opening to deployment. `patience` is how long people typically take."""
        world, chance = self._world, self.random.random
        repository = self.random.choices(world.repositories, list(_REPOSITORIES.values()))[0]
        commit = world.commit()
        commit = self._next_commit(commit, commit.message.lower().replace(" ", "-"))
        pull, events = self._pull_request(repository, commit, at), list[Event]()

        def tell(kind: str, action: str, sender: Document, **subjects: object) -> None:
            events.append(Event(at, kind, world.envelope(action, repository, sender, **subjects)))

        def later() -> float:
            return max(event.at for event in events) + patience * self.random.lognormvariate(-0.5, 0.9)

        def build(commit: Commit, *workflows: str) -> bool:
            results = [self._run(repository, at, commit, workflow, pace) for workflow in workflows]
            events.extend(event for run, _ in results for event in run)
            return all(passed for _, passed in results)

        if chance() < 0.2:
            issue = pull | self._numbered(repository, "issues") | {"user": self.random.choice(world.people)}
            tell("issues", "opened", issue["user"], issue=issue)
        tell("pull_request", "opened", commit.author, pull_request=pull)
        while not build(commit, "CI", "Checks"):
            at, commit = later(), self._next_commit(commit, commit.branch)
            pull = pull | {"updated_at": stamp(at), "head": {"ref": commit.branch, "sha": commit.sha}}
            tell("pull_request", "synchronize", commit.author, pull_request=pull)
        at, is_wanted = later(), chance() < 0.88
        reviewer = self.random.choice([one for one in world.people if one is not commit.author])
        review = {
            "id": world.new_id(), "user": reviewer, "state": "approved" if is_wanted else "changes_requested",
            "commit_id": commit.sha, "submitted_at": stamp(at), "html_url": pull["html_url"],
        }  # fmt: skip
        pull = pull | {"updated_at": stamp(at)}
        tell("pull_request_review", "submitted", reviewer, review=review, pull_request=pull)
        at = later()
        pull = pull | {
            "state": "closed",
            "updated_at": stamp(at),
            "closed_at": stamp(at),
            "merged": is_wanted,
        }
        tell("pull_request", "closed", commit.author, pull_request=pull)
        if is_wanted:
            commit = self._next_commit(commit, "main")
            head = {"id": commit.sha, "message": commit.message, "timestamp": stamp(at)}
            pushed = {"ref": "refs/heads/main", "after": commit.sha, "head_commit": head}
            events.append(Event(at, "push", {**pushed, "repository": repository, "sender": commit.author}))
            build(commit, "CI", "Deploy")
        return events

    def payment(self, at: float, kind: str | None = None) -> Event:
        kind = kind or self.random.choices(list(_PAYMENTS), list(_PAYMENTS.values()))[0]
        noun = kind.split(".")[-2]
        subject = {
            "id": f"{noun[:2]}_{self.random.randbytes(10).hex()}",
            "object": noun,
            "amount": self.random.randrange(5, 400) * 100,
            "currency": "eur",
            "customer": f"cus_{self.random.randbytes(6).hex()}",
        }
        document = {
            "id": f"evt_{self.random.randbytes(12).hex()}",
            "object": "event",
            "type": kind,
            "created": int(at),
            "livemode": False,
            "data": {"object": subject},
        }
        return Event(at, STRIPE, document)

    def _next_commit(self, commit: Commit, branch: str) -> Commit:
        return Commit(self.random.randbytes(20).hex(), branch, commit.message, commit.author)

    def _numbered(self, repository: Document, place: str) -> Document:
        number = next(self._numbers)
        url = f"{repository['html_url']}/{place}/{number}"
        return {"id": self._world.new_id(), "number": number, "html_url": url}

    def _pull_request(self, repository: Document, commit: Commit, at: float) -> Document:
        additions = round(self.random.lognormvariate(4, 1.2)) + 1
        return self._numbered(repository, "pull") | {
            "title": commit.message,
            "state": "open",
            "user": commit.author,
            "labels": [{"name": self.random.choice(_LABELS)}],
            "head": {"ref": commit.branch, "sha": commit.sha},
            "base": {"ref": "main"},
            "additions": additions,
            "deletions": self.random.randrange(additions),
            "changed_files": additions // 30 + 1,
            "created_at": stamp(at),
            "updated_at": stamp(at),
        }

    def _run(
        self, repository: Document, at: float, commit: Commit, workflow: str, pace: float
    ) -> tuple[list[Event], bool]:
        """Its events, and whether it passed in the end. Some failures are flakes, which a re-run cures."""
        events = self._world.run_events(repository, at, commit, workflow, 0.035, pace)
        run = events[-1].document["workflow_run"]
        if run["conclusion"] == "success" or self.random.random() > 0.35:
            return events, run["conclusion"] == "success"
        again = self._world.run_events(
            repository, events[-1].at + 3 * MINUTE * pace, commit, workflow, 0, pace
        )
        same_run = {key: run[key] for key in ("id", "run_number", "html_url", "created_at")}
        for event in again:
            identity = same_run if event.kind == "workflow_run" else {"run_id": run["id"]}
            event.document[event.kind] |= identity | {"run_attempt": 2}
        return events + again, True

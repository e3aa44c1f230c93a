"""One try at a run: recording its steps, and noticing when it should stop."""

from collections.abc import Callable

from appliance.inbox.inbox import Inbox
from appliance.model.task import Claim
from appliance.model.transaction import Transaction
from appliance.reviews.runs import Run, load_run
from appliance.reviews.views import RunState


class Ended(Exception):
    """The run goes no further, and this is its state."""

    def __init__(self, state: RunState, reason: str) -> None:
        super().__init__(reason)
        self.state: RunState = state


class Overtaken(Exception):
    """Someone else has ended the run, or taken its task."""


class Steps:
    def __init__(self, inbox: Inbox, claim: Claim, run: Run) -> None:
        self.inbox = inbox
        self.run = run
        self.settings = inbox.current.settings
        self._claim = claim

    async def record(self, name: str, step: Callable[[Transaction, int], None]) -> None:
        """Commit a step of the run, behind the task's fence, and go on only if the run is still open."""
        run_id = self.run.id
        is_ours = await self.inbox.record_steps(self._claim, name.encode(), lambda txn: step(txn, run_id))
        run = await self.inbox.store.read(load_run, run_id)
        if not is_ours or not run or run.state != "open":
            raise Overtaken
        self.run = run

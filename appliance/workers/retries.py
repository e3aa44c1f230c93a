"""The retry policy: whose fault a failure was, and how long to wait."""

import random

from appliance.model.handlers import Policy
from appliance.model.task import Claim, Outcome, Settlement
from appliance.model.text import counted
from appliance.model.units import DAY, HOUR, MINUTE, spell_duration

MAX_BACKOFF_SECONDS = 5 * MINUTE
MAX_RETRY_AFTER_SECONDS = HOUR
MAX_DOWN_SECONDS = 3 * DAY
OUTAGE_LANES = 3
PROBE_GAP_SECONDS = 1.0
_REMEMBERED_FAILURES = 10_000


class Health:
    """What the outcomes so far say about one destination."""

    def __init__(self) -> None:
        # While the destination is down, the time of the next probe.
        self.probe_at: float | None = None
        # Set when a success ends a time of failures that were the destination's fault.
        self.came_back = False
        self._has_waiters = True
        self._successes = 0
        self._failing_lanes: set[str] = set()
        self._successes_at_failure: dict[int, int] = {}

    def judge(self, claim: Claim, outcome: Outcome, policy: Policy, now: float) -> Settlement:
        match outcome.verdict:
            case "done":
                self._note_success(claim)
                return Settlement(claim, outcome, "done", outcome.reason, spends_attempt=True)
            case "ignored":
                return Settlement(claim, outcome, "ignored", outcome.reason)
            case "released":
                return released(claim, outcome)
            case "hopeless":
                return Settlement(claim, outcome, "dead", outcome.reason, spends_attempt=True)
        if self._is_destinations_fault(claim, outcome, policy, now):
            return _wait_for_destination(claim, outcome, policy, now)
        return _spend_attempt(claim, outcome, policy)

    def probe_by(self, time: float) -> None:
        if self.probe_at is not None:
            self.probe_at = min(self.probe_at, time)

    def _note_success(self, claim: Claim) -> None:
        self._successes += 1
        self._successes_at_failure.pop(claim.id, None)
        self._failing_lanes.clear()
        self.came_back |= self._has_waiters
        self.probe_at, self._has_waiters = None, False

    def _is_destinations_fault(self, claim: Claim, outcome: Outcome, policy: Policy, now: float) -> bool:
        others_succeed = self._successes > self._successes_at_failure.pop(claim.id, self._successes)
        self._successes_at_failure[claim.id] = self._successes
        if len(self._successes_at_failure) > _REMEMBERED_FAILURES:
            del self._successes_at_failure[next(iter(self._successes_at_failure))]
        if len(self._failing_lanes) < OUTAGE_LANES:
            self._failing_lanes.add(claim.lane)
        outage = policy.repeatable and len(self._failing_lanes) >= OUTAGE_LANES
        if outcome.verdict == "unreachable" or (outage and not others_succeed):
            gap = _retry_after(outcome) or min(PROBE_GAP_SECONDS, policy.backoff_seconds)
            self.probe_at = now + gap
        at_fault = outcome.verdict == "unreachable" or (
            not others_succeed and (outage or outcome.verdict == "overloaded")
        )
        self._has_waiters |= at_fault
        return at_fault


def released(claim: Claim, outcome: Outcome) -> Settlement:
    return Settlement(claim, outcome, "queued", outcome.reason, down_since=claim.down_since)


def _wait_for_destination(claim: Claim, outcome: Outcome, policy: Policy, now: float) -> Settlement:
    down_since = claim.down_since or now
    if now - down_since >= MAX_DOWN_SECONDS:
        reason = f"the destination was down for {spell_duration(MAX_DOWN_SECONDS)}: {outcome.reason}"
        return Settlement(claim, outcome, "dead", reason)
    wait = _retry_after(outcome) or _backoff(policy, claim.tries)
    reason = f"waiting for the destination: {outcome.reason}"
    return Settlement(claim, outcome, "queued", reason, wait_seconds=wait, down_since=down_since)


def _spend_attempt(claim: Claim, outcome: Outcome, policy: Policy) -> Settlement:
    if claim.attempts + 1 >= policy.max_attempts:
        reason = f"{outcome.reason}, after {counted(claim.attempts + 1, 'attempt')}"
        return Settlement(claim, outcome, "dead", reason, spends_attempt=True)
    wait = _retry_after(outcome) or _backoff(policy, claim.attempts)
    reason = f"retrying: {outcome.reason}"
    return Settlement(claim, outcome, "queued", reason, spends_attempt=True, wait_seconds=wait)


def _retry_after(outcome: Outcome) -> float:
    return min(max(outcome.retry_after_seconds or 0, 0), MAX_RETRY_AFTER_SECONDS)


def _backoff(policy: Policy, earlier_failures: int) -> float:
    doubled = policy.backoff_seconds * 2.0 ** min(earlier_failures, 40) * random.uniform(0.9, 1.1)
    return min(doubled, max(MAX_BACKOFF_SECONDS * random.uniform(0.9, 1), policy.backoff_seconds))

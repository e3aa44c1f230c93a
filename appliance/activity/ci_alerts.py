"""Deciding who hears that CI has failed or recovered, in the commit that changes its state."""

from collections.abc import Iterable, Sequence

import apsw
import msgspec

from appliance.activity import ci_alerts_queries as queries
from appliance.activity.applying import Update
from appliance.activity.ci_alerts_queries import Attempt, AttemptKey
from appliance.activity.ci_alerts_text import failure_message, recovery_message
from appliance.alerts.alerts import Alerts, Audience
from appliance.alerts.channels import Channel, distinct_channels
from appliance.alerts.message import Message
from appliance.config.current import CurrentSettings
from appliance.config.sections.alerts import Alert, Occasion
from appliance.model.activity import FAILURES, Job, Run
from appliance.model.scope import matches
from appliance.model.transaction import Transaction

# Long enough for the rest of a failing matrix to come in.
GATHERING_SECONDS = 5
# Senders wait for the same commit, and a branch may have been broken for a year.
MOST_FAILURES_WEIGHED = 10


class CiAlerts:
    def __init__(self, alerts: Alerts, current: CurrentSettings) -> None:
        self._alerts = alerts
        self._current = current

    def on_updates(self, txn: Transaction, updates: Sequence[Update]) -> None:
        rules = [rule for rule in self._current.settings.alerts.values() if rule.on != ("system",)]
        if not rules:
            return
        failed: dict[AttemptKey, None] = {}
        passed: dict[AttemptKey, str | None] = {}
        for update in updates:
            item, repository = update.item, update.repository
            if not isinstance(item, (Run, Job)) or item.conclusion is None or update.recovered == "history":
                continue
            if item.conclusion in FAILURES and any(_may_fit(rule, item) for rule in rules):
                run_id = item.id if isinstance(item, Run) else item.run_id
                failed[AttemptKey(repository.source, repository.key, run_id, item.attempt)] = None
            elif item.conclusion == "success" and isinstance(item, Run):
                passed[AttemptKey(repository.source, repository.key, item.id, item.attempt)] = item.branch
        for attempt in queries.load_attempts(txn.db, queries.on_broken_branches(txn.db, passed)):
            self._passed(txn, attempt)
        for attempt in queries.load_attempts(txn.db, failed):
            self._failed(txn, attempt)

    def _failed(self, txn: Transaction, attempt: Attempt) -> None:
        if queries.is_superseded(txn.db, attempt):
            return
        told = queries.channels_told(txn.db, attempt)
        audience = [to for to in self._audience("failure", [attempt]) if to[1].fingerprint not in told]
        told += [channel.fingerprint for _, channel in audience]
        queries.note_failure(txn, attempt, told, self._current.settings.retention.activity)
        if audience:
            self._alerts.announce(txn, "failure", failure_message(attempt), audience, GATHERING_SECONDS)

    def _passed(self, txn: Transaction, attempt: Attempt) -> None:
        unrecovered = queries.unrecovered_failures(txn.db, attempt)
        if not unrecovered or unrecovered[-1].order > attempt.key.order:
            return
        queries.note_recovery(txn, attempt.repository_id, unrecovered)
        # By the failures, so that whoever heard of one hears of its end, even if Dependabot mended it.
        failures = list(queries.load_attempts(txn.db, unrecovered[-MOST_FAILURES_WEIGHED:]))
        audience = self._audience("recovery", failures)
        self._alerts.announce(txn, "recovery", recovery_message(attempt, len(unrecovered)), audience)

    def refresh_failure(self, db: apsw.Connection, message: Message, channel: Channel) -> Message | None:
        """Add the jobs that have failed since. None if the run, now that it is known, fits no rule."""
        key = msgspec.json.decode(message.subject or "", type=AttemptKey)
        found = list(queries.load_attempts(db, [key]))
        is_wanted = any(to.url == channel.url for _, to in self._audience("failure", found))
        return failure_message(found[0]) if is_wanted else None

    def _audience(self, occasion: Occasion, attempts: Sequence[Attempt]) -> Audience:
        if not attempts:
            return []
        settings, repository = self._current.settings, attempts[0].repository
        following = [
            name
            for name, one in settings.workspaces.items()
            if one.follows(repository.source, repository.resource)
        ]
        rules = {
            name: rule
            for name, rule in settings.alerts.items()
            if occasion in rule.on
            and following
            and rule.workspace in (None, *following)
            and any(_fits(rule, attempt) for attempt in attempts)
        }
        return [(rules[one.rule].workspace or following[0], one) for one in distinct_channels(rules)]


def _may_fit(rule: Alert, item: Run | Job) -> bool:
    """Needs no query, and spares most failures all of them."""
    return matches(rule.resources, item.resource) and (not item.branch or matches(rule.branches, item.branch))


def _fits(rule: Alert, attempt: Attempt) -> bool:
    return (
        matches(rule.resources, attempt.repository.resource)
        and matches(rule.workflows, attempt.workflow)
        and (rule.branches is None or (attempt.fork is None and matches(rule.branches, attempt.branch)))
        and (rule.topics is None or _matches_any(rule.topics, attempt.repository.topics))
        and not (rule.ignore_dependabot and _is_dependabots(attempt))
    )


def _matches_any(globs: Iterable[str], names: Iterable[str]) -> bool:
    return any(matches(globs, name) for name in names)


def _is_dependabots(attempt: Attempt) -> bool:
    actor = attempt.any_attempt.actor if attempt.any_attempt else None
    return actor == "dependabot[bot]" or (attempt.branch or "").startswith("dependabot/")

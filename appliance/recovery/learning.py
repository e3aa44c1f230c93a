"""What the deliveries tell us of installations, hooks and resources, noted in the commit that stores them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.model.delivery import Delivery, Origin, Resource
from appliance.model.transaction import Transaction
from appliance.model.units import MINUTE
from appliance.providers.outline import api_changes as outline
from appliance.providers.slack import api_changes as slack
from appliance.recovery.hooks import HeardHook, note_hooks
from appliance.recovery.installations import note_installations
from appliance.recovery.resources import is_name, note_resources
from appliance.recovery.secret_changes import note_secrets
from appliance.recovery.syncs import KINDS, mark_examined

# Senders wait for this commit, so each sighting is written once in this long.
REFRESH_SECONDS = 10 * MINUTE
MOST_REMEMBERED = 20_000

# Where no table holds the state, keys are kept, so that a pass can tell what it need not fetch.
_HELD_KEYS: dict[str, Callable[[Delivery], str | None]] = {
    "slack": slack.held_key,
    "outline": outline.held_key,
}
# It ends up in the path of an API call.
_KEY = re.compile(r"[0-9A-Z]{1,20}")
_FROM_SEND = ("hookstead/sample", "C0SAMPLE")

Sighting = tuple[str, Resource | None, Origin | None]


class Learner:
    def __init__(self, inbox: Inbox) -> None:
        inbox.current.follow(self._take_settings)

    def _take_settings(self, settings: Settings) -> None:
        self._settings = settings
        providers = {name: source.provider for name, source in settings.sources.items()}
        self._learns_from = {name for name, provider in providers.items() if provider in KINDS}
        self._keeps_keys = not _HELD_KEYS.keys().isdisjoint(providers.values())
        self._noted: set[Sighting] = set()
        self._noted_until = 0.0

    def on_stored(self, txn: Transaction, deliveries: Sequence[Delivery]) -> None:
        if txn.steady > self._noted_until or len(self._noted) > MOST_REMEMBERED:
            self._noted, self._noted_until = set(), txn.steady + REFRESH_SECONDS
        noted, sources = self._noted, self._learns_from
        fresh = {
            sighting: one
            for one in deliveries
            if (sighting := (one.source, one.resource, one.origin)) not in noted
            and one.source in sources
            and not one.recovered
        }
        if fresh:
            self._note(txn, list(fresh.values()))
            txn.after_commit.append(partial(noted.update, fresh))
        if self._keeps_keys:
            keys = [
                (one.source, key)
                for one in deliveries
                if one.provider in _HELD_KEYS and (key := _HELD_KEYS[one.provider](one))
            ]
            mark_examined(txn, keys)

    def _note(self, txn: Transaction, deliveries: list[Delivery]) -> None:
        installations, hooks = [], set()
        resources: dict[tuple[str, int | None], list[Resource]] = defaultdict(list)
        for one in deliveries:
            installation_id = one.origin.installation_id if one.origin else None
            if installation_id is not None:
                installations.append((one.source, installation_id, _account(one)))
            if resource := _reconcilable(one):
                resources[one.source, installation_id].append(resource)
            if hook := _hook(one, resource):
                hooks.add(hook)
        note_installations(txn, installations)
        for (source, installation_id), some in resources.items():
            note_resources(txn, source, some, installation_id)
        note_hooks(txn, list(hooks))
        note_secrets(txn, self._settings, {one.source for one in deliveries})


def _account(delivery: Delivery) -> str | None:
    return delivery.resource.name.partition("/")[0] if delivery.resource else None


def _reconcilable(delivery: Delivery) -> Resource | None:
    if delivery.provider == "outline":
        return outline.ALL_DOCUMENTS
    resource = delivery.resource
    if resource is None or resource.name in _FROM_SEND or not _KEY.fullmatch(resource.key):
        return None
    return resource if delivery.provider == "gitlab" or is_name(delivery.provider, resource.name) else None


def _hook(delivery: Delivery, resource: Resource | None) -> HeardHook | None:
    if delivery.provider == "gitlab" and resource and delivery.header("x-gitlab-event") != "System Hook":
        return HeardHook(delivery.source, "project", resource.key, resource.name)
    if not (delivery.origin and delivery.origin.hook_id and _KEY.fullmatch(delivery.origin.hook_id)):
        return None
    target = delivery.header("x-github-hook-installation-target-type").lower()
    if target == "integration" or (not target and delivery.origin.installation_id is not None):
        return HeardHook(delivery.source, "app")
    if target == "organization" and (account := _account(delivery)) and is_name("github", f"{account}/x"):
        return HeardHook(delivery.source, "organization", delivery.origin.hook_id, account)
    if target in ("repository", "") and resource:
        return HeardHook(delivery.source, "repository", delivery.origin.hook_id, resource.name)
    return None

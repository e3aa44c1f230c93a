"""What the audit log keeps of a request that changed something."""

from collections.abc import Mapping
from typing import Any

import msgspec

from appliance.config.settings import Settings
from appliance.model.scope import Sight
from appliance.model.text import one_line

# Only these are kept as text. Any other could be a secret, a payload's words or an erased person's id.
_NAMING = frozenset({
    "id", "ids", "delivery_id", "name", "owner", "state", "route", "to", "workspace", "source", "provider",
    "resource", "job", "rule", "since", "until", "role", "pull_route", "expires_in", "outcome",
})  # fmt: skip
_PRIVATE = frozenset({"user_id"})
_MOST_IDS = 10


def details_of(*parts: object) -> dict[str, object]:
    """The names, counts and switches in a request's body, path and result. The later of two alike wins."""
    details: dict[str, object] = {}
    for part in parts:
        fields = msgspec.structs.asdict(part) if isinstance(part, msgspec.Struct) else part
        for key, value in fields.items() if isinstance(fields, Mapping) else ():
            if key in _NAMING and isinstance(value, list) and value:
                more = f" and {len(value) - _MOST_IDS:,} more" if len(value) > _MOST_IDS else ""
                details[key] = one_line(", ".join(map(str, value[:_MOST_IDS]))) + more
            elif key in _NAMING and isinstance(value, str) and value:
                details[key] = one_line(value, 200)
            elif key not in _PRIVATE and isinstance(value, int) and value is not False:
                details[key] = value
    # The name says enough, and erasure can find a person there but not within a sentence.
    if "name" in details:
        details.pop("outcome", None)
    return details


def workspace_of(details: Mapping[str, object], given: Mapping[str, Any], settings: Settings) -> str | None:
    """The one workspace that a request touched, whose admins may read of it."""
    if isinstance(named := details.get("workspace"), str):
        return named
    sight = next((one for one in given.values() if isinstance(one, Sight)), None)
    if sight is None:
        return None
    seen = settings.workspaces if sight.workspaces is None else sight.workspaces
    if route := settings.routes.get(str(details.get("route"))):
        # Anyone can name another workspace's route, which touches nothing there.
        return owner if (owner := settings.workspace_of(route)) in seen else None
    return next(iter(seen)) if len(seen) == 1 else None

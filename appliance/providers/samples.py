"""What the built-in samples of several providers share."""

import msgspec

from appliance.providers.base import Sample

COMMIT = "89e6c98d92887913cadf06b2adb97f26cde4849b"
PUSH = {"ref": "refs/heads/main", "before": "3f786850e387550fdab836ed7e6dc881de23001b", "after": COMMIT}
TEXT = "A sample from Hookstead"


def json_sample(headers: dict[str, str], given: bytes | None, built_in: object) -> Sample:
    body = msgspec.json.encode(built_in) if given is None else given
    return Sample({"Content-Type": "application/json", **headers}, body)

"""Picking a few values from a body of any shape. One odd field never hides the others."""

import msgspec
from msgspec import Raw

from appliance.model.delivery import Resource
from appliance.model.documents import Unreadable, document_of, read_document
from appliance.providers.base import Headers

_MEMBERS = msgspec.json.Decoder(dict[str, Raw] | list[Raw])
_SCALAR: msgspec.json.Decoder[str | int] = msgspec.json.Decoder(str | int)
# A list is split only to reach an item by number, which is not worth an object for each of a million items.
_LONGEST_LIST_BYTES = 256 * 1024


class Fields:
    """A JSON document, split only along the paths that are asked for."""

    def __init__(self, document: bytes) -> None:
        self._members = _split(document)
        self._inner: dict[str, Fields] = {}

    @classmethod
    def of(cls, headers: Headers, content: bytes) -> "Fields":
        return cls(document_of(headers.get("Content-Type", ""), content))

    def text(self, *paths: str) -> str | None:
        """The first string or whole number at any of the dotted paths."""
        for path in paths:
            if found := self._at(path):
                return found
        return None

    def resource(self, key: str, *names: str, kind: str | None = None) -> Resource | None:
        """The resource whose id is at one path and whose name is at the first of some others."""
        found = self.text(key)
        if found is None:
            return None
        return Resource(f"{kind}/{found}" if kind else found, self.text(*names) or found)

    def _at(self, path: str) -> str | None:
        name, _, rest = path.partition(".")
        member = self._members.get(name)
        if member is None:
            return None
        if rest:
            if name not in self._inner:
                self._inner[name] = Fields(bytes(member))
            return self._inner[name]._at(rest)
        try:
            return str(read_document(bytes(member), _SCALAR))
        except Unreadable:
            return None


def _split(document: bytes) -> dict[str, Raw]:
    if len(document) > _LONGEST_LIST_BYTES and document.startswith(b"["):
        return {}
    try:
        members = read_document(document, _MEMBERS)
    except Unreadable:
        return {}
    return members if isinstance(members, dict) else {str(place): item for place, item in enumerate(members)}

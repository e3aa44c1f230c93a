"""Turning a commit's changes into WebSocket frames, once for all clients, and choosing who gets each."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from appliance.access.caller import Caller
from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.model.errors import UserError
from appliance.model.scope import Scope

GUEST_TYPES = frozenset({"run", "job", "pull_request", "review"})
TYPES = GUEST_TYPES | {"delivery", "task", "issue", "alert", "review_run"}

_FINAL_TEXT_FRAME = 0x81


class Message(Struct, gc=False):
    cursor: str
    type: str
    workspace: str | None
    data: object


class _Journalled(Struct, gc=False):
    type: str
    workspace: str
    data: Raw


class _Subject(Struct, gc=False):
    source: str | None = None
    resource: str | None = None


_CHANGES = msgspec.json.Decoder(list[_Journalled | None])
_SUBJECT = msgspec.json.Decoder(_Subject)


def frame(message: Message) -> bytes:
    """As RFC 6455, section 5.2. A server's frames are not masked, so the same bytes suit every client."""
    text = msgspec.json.encode(message)
    if len(text) < 126:
        return struct.pack("!BB", _FINAL_TEXT_FRAME, len(text)) + text
    if len(text) < 2**16:
        return struct.pack("!BBH", _FINAL_TEXT_FRAME, 126, len(text)) + text
    return struct.pack("!BBQ", _FINAL_TEXT_FRAME, 127, len(text)) + text


class Framed(NamedTuple):
    cursor: int
    change: _Journalled
    frame: bytes


@dataclass
class Batch:
    """The changes of one commit, as a JSON list."""

    first: int
    last: int
    changes: bytes

    @cached_property
    def framed(self) -> list[Framed]:
        return [
            Framed(cursor, one, frame(Message(str(cursor), one.type, one.workspace or None, one.data)))
            for cursor, one in enumerate(_CHANGES.decode(self.changes), self.first)
            if one
        ]


@dataclass(frozen=True)
class Interest:
    """What a client asked for and may see. Clients with equal interests are sent the same bytes."""

    # None is all of them.
    types: frozenset[str] | None = None
    # Those that are seen whole. None is everything, even what belongs to no workspace.
    workspaces: frozenset[str] | None = None
    guest_scopes: tuple[tuple[str, Scope], ...] = ()

    @classmethod
    def of(cls, caller: Caller, settings: Settings, workspace: str | None, types: set[str]) -> "Interest":
        for stranger in types - TYPES:
            raise UserError(unknown("type", stranger[:100], TYPES))
        caller.require("guest")
        seen = caller.sight(settings, "guest", workspace).workspaces
        if seen is None:
            return cls(frozenset(types) or None)
        whole = frozenset(name for name in seen if caller.has_role("viewer", name))
        as_guest = tuple((name, scope) for name, scope in seen.items() if name not in whole)
        return cls(frozenset(types) or None, whole, as_guest)

    def frames(self, batches: Iterable[Batch], after: int = 0) -> bytes:
        return b"".join(
            [
                one.frame
                for batch in batches
                for one in batch.framed
                if one.cursor > after and self._takes(one.change)
            ]
        )

    def _takes(self, change: _Journalled) -> bool:
        if self.types is not None and change.type not in self.types:
            return False
        if self.workspaces is None or change.workspace in self.workspaces:
            return True
        for workspace, scope in self.guest_scopes:
            if workspace == change.workspace and change.type in GUEST_TYPES:
                subject = _SUBJECT.decode(change.data)
                return subject.source is not None and not scope.mismatch(subject.source, "", subject.resource)
        return False

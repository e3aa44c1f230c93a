"""Lists that come a page at a time."""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from appliance.model.errors import NotFound, UserError

Item = TypeVar("Item")

NO_ID_IS_LARGER = 2**63 - 1


class Page(Struct, Generic[Item]):
    items: list[Item]
    # A page may be short, even empty, and still have a next: a search stops when its time is up.
    next: str | None = None


class PageQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: str | None = None
    workspace: str | None = None

    def before_id(self) -> int:
        """Where the page starts, for lists that run from the highest id down."""
        if self.cursor is None:
            return NO_ID_IS_LARGER
        if not is_id(self.cursor):
            raise UserError("cursor: pass the `next` of the page before")
        return int(self.cursor)


def is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 18


def parse_id(kind: str, text: str) -> int:
    if not is_id(text):
        raise NotFound(f"there is no {kind} {text[:40]!r}")
    return int(text)

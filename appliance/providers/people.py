"""Finding the people that a body names.

A person is known by marks: "id:583231", "login:octocat", "email:cat@example.com". An account has an id and
a login, a commit has a login and an address, and a mention has only a login.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Their ids are small numbers, which repositories, runs and comments have too.
NUMBERING_PROVIDERS = frozenset({"github", "gitlab", "gitea"})
_PEOPLE_KEYS = frozenset({
    "actor", "assignee", "assignees", "assignedTo", "author", "committer", "creator", "customer", "pusher",
    "sender", "user",
})  # fmt: skip
# Gitea's `original_author_id` is an id on another service.
_ID_KEY = re.compile(
    r"(?!original)(?:\w+_)?(?:user|author|actor|assignee|reviewer|creator|customer|by)_?ids?", re.IGNORECASE
)
# Slack's `authorizations` name an installation, and are in every event.
_NOT_PEOPLE = frozenset({"authorizations"})
_OPAQUE_ID = re.compile(r"(?!\d+$)[\w-]{8,64}")
_AT = re.compile(r"@([\w-]{1,63}(?:\.[\w-]{1,63}){0,8})(\[bot\])?(/?)")
_MAILBOX = re.compile(r"[\w.%+'\[\]-]{1,64}$")


class Sighting(NamedTuple):
    """What one place in a body says of one person."""

    id: str | None = None
    login: str | None = None
    email: str | None = None

    def marks(self) -> set[str]:
        return {f"{kind}:{value}" for kind, value in zip(self._fields, self, strict=True) if value}

    def telling_marks(self) -> set[str]:
        """A login may pass to someone else, so where there is an id, it alone says who this is."""
        return {f"id:{self.id}"} if self.id else self.marks()


def sightings(provider: str, event: str, document: object) -> Iterator[Sighting]:
    is_about_customer = provider == "shopify" and event.partition("/")[0] == "customers"
    # A stack of our own, since a body may be nested as deeply as its parser allows.
    pending: list[tuple[str, Any]] = [("customer" if is_about_customer else "", document)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            yield from _accounts(key, value)
            pending += [item for item in value.items() if item[0] not in _NOT_PEOPLE]
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif key.endswith(("id", "Id", "ids", "Ids")) and _ID_KEY.fullmatch(key):
            yield Sighting(_text(value))
        elif isinstance(value, str):
            if "@" in value:
                yield from _in_prose(value)
            elif provider not in NUMBERING_PROVIDERS and (key in _PEOPLE_KEYS or _OPAQUE_ID.fullmatch(value)):
                yield Sighting(_text(value))


def _accounts(key: str, fields: dict[str, Any]) -> Iterator[Sighting]:
    # GitHub gives a pusher's login as `name`.
    login = fields.get("login") or fields.get("username") or (key == "pusher" and fields.get("name"))
    if "user_id" in fields and (key == "" or "id" not in fields):
        login, email = fields.get("user_username", login), fields.get("user_email", fields.get("email"))
        yield Sighting(_text(fields["user_id"]), _text(login), _address(email))
    elif login or (key in _PEOPLE_KEYS and fields.get("type") not in ("team", "application")):
        yield Sighting(_text(fields.get("id")), _text(login), _address(fields.get("email")))


def _in_prose(text: str) -> Iterator[Sighting]:
    for found in _AT.finditer(text):
        before, name = text[max(found.start() - 64, 0) : found.start()], found[1].lower()
        if before.endswith("<"):
            yield Sighting(id=name)
        if mailbox := _MAILBOX.search(before):
            if "." in name:
                yield Sighting(email=mailbox[0].lstrip(".'[").lower() + "@" + name)
            if mailbox[0].strip(".'["):
                continue
        # With a slash it is a team or a package, as in @types/node.
        if not found[3]:
            yield Sighting(login=name + (found[2] or ""))


def _text(value: object) -> str | None:
    return str(value).strip().lower() or None if type(value) in (str, int) else None


def _address(value: object) -> str | None:
    # GitLab may give the text "[REDACTED]".
    return _text(value) if isinstance(value, str) and "@" in value else None

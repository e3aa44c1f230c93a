"""What an alert says."""

import re
from typing import Literal

from msgspec import Struct

Kind = Literal["failure", "recovery", "system", "resolved", "test", "review"]

# Where chat services see a mention (@here, <!channel>, <at>), or a link that hides its target.
_MARKUP = re.compile(r"[@<](?=\S)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


class Message(Struct, frozen=True, omit_defaults=True):
    """Plain text."""

    title: str
    body: str = ""
    # The provider's ids of those whom it names or quotes, so that an erasure can find it.
    source: str | None = None
    people: tuple[str, ...] = ()
    # What it is about, for a kind whose text is brought up to date just before it is sent.
    subject: str | None = None


def defused(text: str) -> str:
    """The same to the eye, but it pings nobody. Apprise itself guards only some services."""
    return _MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)

"""Turning code and questions into the words that the index holds."""

import re
from collections.abc import Iterable
from functools import lru_cache

IDENTIFIER = re.compile(r"\w+")
_SEAM = re.compile(r"_+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Anything longer is data, such as a hash or an image in base64.
_LONGEST_IDENTIFIER = 80
_FILLERS = frozenset(
    {
        "a", "an", "and", "are", "as", "at", "be", "by", "do", "does", "for", "from", "how", "i", "if", "in",
        "into", "is", "it", "its", "of", "on", "or", "that", "the", "this", "to", "we", "what", "when",
        "where", "which", "with",
    }
)  # fmt: skip


def whole(identifier: str) -> str:
    """The one word that `parse_url`, `parseUrl` and `ParseURL` share."""
    return identifier.replace("_", "").lower()


@lru_cache(maxsize=20_000)
def _spelled_out(identifier: str) -> str:
    parts = [part for part in _SEAM.split(identifier) if part]
    return " ".join([*parts, whole(identifier)] if len(parts) > 1 else parts).lower()


def words(text: str) -> str:
    """Each identifier as its parts, and also whole."""
    return " ".join(_spelled_out(one) for one in IDENTIFIER.findall(text) if len(one) <= _LONGEST_IDENTIFIER)


def question_words(question: str) -> list[str]:
    asked = list(dict.fromkeys(words(question).split()))
    return [word for word in asked if word not in _FILLERS] or asked


def any_of(terms: Iterable[str]) -> str:
    """An FTS5 query. Terms are made of letters and digits alone, so quotes make them plain text."""
    return " OR ".join(f'"{term}"' for term in terms)

"""The code that a reader of a change would look up."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from appliance.codeindex.chunks import defined_name, is_prose
from appliance.codeindex.ranking import MOST_WORDS, Found, Ranking
from appliance.codeindex.words import IDENTIFIER, any_of, question_words, whole

MOST_NAMES = 60
# A name with more definitions than this, such as `get`, says little about which one is meant.
MOST_DEFINITIONS = 3
MOST_USERS = 3
MOST_SIMILAR = 3

_WORTH_LOOKING_UP = re.compile(r"\b(?:\w{3,80}(?=\()|[A-Z]\w{2,80}\b)")


class Edit(NamedTuple):
    """A stretch of a file, numbered as it was before the change."""

    path: str
    start_line: int
    end_line: int
    changed_lines: Sequence[str]


def related_to(ranking: Ranking, edits: Sequence[Edit]) -> list[Found]:
    """The definitions that the edits use, the users of those that they touch, then code that reads alike."""
    lines = [line for edit in edits for line in edit.changed_lines]
    touched = list(dict.fromkeys(filter(None, map(defined_name, lines))))
    for edit in edits[:MOST_NAMES]:
        touched += ranking.defined_around(edit.path, edit.start_line, edit.end_line)

    def is_news(found: Found) -> bool:
        return not is_prose(found.path) and not any(
            edit.path == found.path
            and edit.start_line <= found.start_line
            and found.end_line <= edit.end_line
            for edit in edits
        )

    used = [name for name, _ in Counter(_WORTH_LOOKING_UP.findall("\n".join(lines))).most_common(MOST_NAMES)]
    definitions = [found for name in used for found in _definitions(ranking, name)]
    users = [found for name in list(dict.fromkeys(touched))[:MOST_NAMES] for found in _users(ranking, name)]
    asked = question_words(" ".join(lines))[:MOST_WORDS]
    similar = filter(is_news, ranking.load(list(ranking.by_words(any_of(asked), 20)))) if asked else iter(())
    in_turns = chain.from_iterable(zip_longest(definitions, users))
    chosen = [found for found in in_turns if found and is_news(found)] + list(similar)[:MOST_SIMILAR]
    return list(dict.fromkeys(chosen))


def _candidates(ranking: Ranking, column: str, name: str) -> list[Found]:
    return ranking.load(list(ranking.by_words(f"{column}: {any_of([whole(name)])}", 30)))


def _definitions(ranking: Ranking, name: str) -> list[Found]:
    exact = [found for found in _candidates(ranking, "names", name) if name in found.names.split("\n")]
    return exact if len(exact) <= MOST_DEFINITIONS else []


def _users(ranking: Ranking, name: str) -> Iterator[Found]:
    if IDENTIFIER.fullmatch(name) and (definitions := _definitions(ranking, name)):
        uses = (one for one in _candidates(ranking, "text", name) if one not in definitions)
        yield from [one for one in uses if name in IDENTIFIER.findall(one.text)][:MOST_USERS]

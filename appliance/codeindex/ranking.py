"""Finding the chunks that answer a query."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import apsw

from appliance.codeindex.chunks import is_prose
from appliance.codeindex.database import chunk_ids, load_vector_functions
from appliance.codeindex.words import IDENTIFIER, any_of, question_words, whole
from appliance.store.filters import Where
from appliance.store.rows import json_list

# Each way of searching offers this many, so it is also the most that a query finds.
CANDIDATES = 100
MOST_WORDS = 32

# For the columns of `words`: names, scope, path, text.
_WEIGHTS = "20, 4, 6, 1"
_DEFINES_IT = 2.0
_TEST_OR_PROSE = 0.7
_SHARE_OF_MEANING = 0.6
_TEST = re.compile(r"(?:^|[/_.-])(?:tests?|specs?|fixtures|examples?)(?:[/_.-]|$)|Tests?\.")


class Found(NamedTuple):
    id: int
    path: str
    start_line: int
    end_line: int
    names: str
    scope: str
    text: str


class Ranking:
    """Searches within some repositories, and perhaps only some of their paths."""

    def __init__(
        self, db: apsw.Connection, repository_ids: Sequence[int], path_glob: str | None = None
    ) -> None:
        self._db = db
        self._repository_ids = repository_ids
        self._path_glob = path_glob

    def search(self, question: str, vector: bytes | None) -> list[Found]:
        asked = question_words(question)[:MOST_WORDS]
        scores = _scaled(self.by_words(any_of(asked))) if asked else {}
        if vector:
            fused = defaultdict(
                float, {one: score * (1 - _SHARE_OF_MEANING) for one, score in scores.items()}
            )
            for one, score in _scaled(self._by_meaning(vector), from_worst=True).items():
                fused[one] += score * _SHARE_OF_MEANING
            scores = fused
        identifiers = [whole(one) for one in IDENTIFIER.findall(question)]
        # "parse url" and "Client.parse_url" both name parse_url; "parse the url" does not name `url`.
        named = {"".join(identifiers), *(identifiers[-1:] if " " not in question.strip() else ())}
        wants_tests = bool(_TEST.search("/".join(asked)))

        def score_of(found: Found) -> float:
            score = scores[found.id]
            if any(whole(name) in named for name in found.names.split("\n") if name):
                score *= _DEFINES_IT
            if is_prose(found.path) or (not wants_tests and _TEST.search(found.path)):
                score *= _TEST_OR_PROSE
            return score

        return sorted(self.load(list(scores)), key=score_of, reverse=True)[:CANDIDATES]

    def by_words(self, match: str, limit: int = CANDIDATES) -> dict[int, float]:
        """Chunk ids with their scores, best first."""
        where = self._within("rowid").add("words MATCH ?", match)
        sql = f"SELECT rowid, -bm25(words, {_WEIGHTS}) FROM words WHERE {where} ORDER BY 2 DESC LIMIT {limit}"
        return dict(self._db.execute(sql, where.values))

    def load(self, ids: Sequence[int]) -> list[Found]:
        sql = "SELECT chunks.* FROM json_each(?) AS wanted CROSS JOIN chunks ON chunks.id = wanted.value"
        return [Found(*row) for row in self._db.execute(sql, (json_list(ids),))]

    def defined_around(self, path: str, start_line: int, end_line: int) -> list[str]:
        where = self._within("id").add(
            "path = ? AND start_line <= ? AND end_line >= ?", path, end_line, start_line
        )
        rows = self._db.execute(f"SELECT names, scope FROM chunks WHERE {where}", where.values)
        return [
            name for names, scope in rows for name in (names or scope.rpartition(".")[2]).split("\n") if name
        ]

    def _by_meaning(self, vector: bytes) -> dict[int, float]:
        load_vector_functions(self._db)
        where = self._within("rowid").add("length(vector) = ?", len(vector))
        return dict(
            self._db.execute(
                f"""SELECT id, coalesce(1 - vec_distance_cosine(vec_int8(vector), vec_int8(?)), 0)
                FROM vectors WHERE {where} ORDER BY 2 DESC LIMIT {CANDIDATES}""",
                (vector, *where.values),
            )
        )

    def _within(self, column: str) -> Where:
        ids = self._repository_ids
        where = Where().add(f"{column} BETWEEN ? AND ?", chunk_ids(min(ids))[0], chunk_ids(max(ids))[1])
        if len(ids) <= max(ids) - min(ids):
            where.one_of(f"{column} / {chunk_ids(1)[0]}", ids)
        if self._path_glob:
            fitting = Where().globs("path", [self._path_glob, f"{self._path_glob.rstrip('/')}/*"])
            # The plus keeps FTS5 from running its query once for each of these ids.
            where.add(f"+{column} IN (SELECT id FROM chunks WHERE {fitting})", *fitting.values)
        return where


def _scaled(scores: dict[int, float], from_worst: bool = False) -> dict[int, float]:
    """Scores as shares of the best. Cosines have no true zero, so they count from the worst on offer."""
    best = max(scores.values(), default=0)
    floor = min(scores.values(), default=0) if from_worst else 0
    return {one: (score - floor) / (best - floor) if best > floor else 1 for one, score in scores.items()}

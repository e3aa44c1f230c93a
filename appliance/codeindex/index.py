"""The code index as its readers use it."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import apsw

from appliance.codeindex.database import (
    DAMAGED,
    FILE_NAME,
    chunk_ids,
    discard,
    is_usable,
    reading,
    repository_of,
)
from appliance.codeindex.model_server import ModelError, ModelServer
from appliance.codeindex.ranking import Found, Ranking
from appliance.codeindex.related import Edit, related_to
from appliance.codeindex.vectors import quantized
from appliance.codeindex.views import CodeHit, CodeHits, CodeQuery, IndexedRepository
from appliance.codeindex.words import question_words, words
from appliance.config.current import CurrentSettings
from appliance.model.clock import moment
from appliance.model.errors import StoreUnavailable, UserError
from appliance.model.paging import Page, PageQuery, is_id
from appliance.model.scope import Sight
from appliance.store.filters import Where
from appliance.store.rows import fetch_all

T = TypeVar("T")

# After this long, a search goes on with words alone.
QUERY_VECTOR_SECONDS = 5


class _Repository(NamedTuple):
    id: int
    source: str
    resource: str
    url: str
    commit_id: str
    embeddings: str | None


class CodeIndex:
    def __init__(self, current: CurrentSettings, server: ModelServer, rebuild: Callable[[], object]) -> None:
        self.file = current.folder.path / FILE_NAME
        self._current = current
        self._server = server
        self._rebuild = rebuild
        # The receiver needs the other threads of the pool for large bodies.
        self._readers = asyncio.Semaphore(2)

    async def search(self, sight: Sight, query: CodeQuery) -> CodeHits:
        """The best hits first."""
        if query.cursor is not None and not is_id(query.cursor):
            raise UserError("cursor: pass the `next` of the page before")
        if not question_words(query.q):
            raise UserError("q: give a word or an identifier to search for")
        where = Where().covered_by(sight).globs("resource", [query.resource] if query.resource else None)
        searched: list[_Repository] = await self.read(lambda db: _repositories(db, where), [])
        if not searched:
            which = f"no repository that fits {query.resource}" if query.resource else "no repository"
            return CodeHits([], note=f"{which} is indexed; name some under [index] in the settings")
        vector, note = await self._vector_of(query.q, searched)
        return await self.read(lambda db: _search(db, where, query, vector, note), CodeHits([]))

    async def related(self, source: str, key: str, edits: Sequence[Edit]) -> list[Found]:
        """From this one repository, whoever else is indexed."""

        def find(db: apsw.Connection) -> list[Found]:
            found = _repositories(db, Where().add("source = ? AND key = ?", source, key))
            return related_to(Ranking(db, [found[0].id]), edits) if found else []

        return await self.read(find, [])

    async def repositories(self, sight: Sight, query: PageQuery) -> Page[IndexedRepository]:
        where = Where().covered_by(sight).add("id < ?", query.before_id())
        return await self.read(lambda db: _summaries(db, where, query.limit), Page([]))

    async def read(self, query: Callable[[apsw.Connection], T], when_empty: T) -> T:
        def run() -> T:
            if not is_usable(self.file):
                return when_empty
            with reading(self.file) as db:
                return query(db)

        try:
            async with self._readers:
                return await asyncio.to_thread(run)
        except DAMAGED:
            await asyncio.to_thread(discard, self.file)
            self._rebuild()
            raise StoreUnavailable("the code index was damaged, and is being rebuilt") from None
        except (apsw.BusyError, apsw.CantOpenError, apsw.IOError) as error:
            raise StoreUnavailable(f"cannot read the code index: {error}") from None

    async def _vector_of(self, question: str, searched: list[_Repository]) -> tuple[bytes | None, str | None]:
        model = self._current.settings.model
        if not model or not model.embeddings:
            return None, None
        if any(one.embeddings != model.embeddings for one in searched):
            return None, "searched by words alone, since the vectors are still being made"
        try:
            [vector] = await self._server.embed(model, [question], QUERY_VECTOR_SECONDS)
        except ModelError as error:
            return None, f"searched by words alone: {error}"
        return quantized(vector), None


def _repositories(db: apsw.Connection, where: Where) -> list[_Repository]:
    sql = f"SELECT id, source, resource, url, commit_id, embeddings FROM repositories WHERE {where}"
    return [_Repository(*row) for row in db.execute(sql, where.values)]


def _search(
    db: apsw.Connection, where: Where, query: CodeQuery, vector: bytes | None, note: str | None
) -> CodeHits:
    # Read again, in this snapshot: an id may have passed to another repository meanwhile.
    repositories = {one.id: one for one in _repositories(db, where)}
    ranked = Ranking(db, list(repositories), query.path).search(query.q, vector) if repositories else []
    start = int(query.cursor or 0)
    end, asked = start + query.limit, set(question_words(query.q))
    hits = [_hit(repositories[repository_of(found.id)], found, asked) for found in ranked[start:end]]
    return CodeHits(hits, str(end) if end < len(ranked) else None, note)


def _hit(repository: _Repository, found: Found, asked: set[str]) -> CodeHit:
    shared = [
        len(asked.intersection(words(line).split())) if any(word in line.lower() for word in asked) else 0
        for line in found.text.split("\n")
    ]
    names = found.names.split("\n") if found.names else []
    # Only the first is sure to lie in the scope where the chunk starts.
    symbols = [".".join(filter(None, [found.scope, *names[:1]])), *names[1:]]
    page = f"{repository.url.removesuffix('.git')}/blob/{repository.commit_id}/{quote(found.path)}"
    return CodeHit(
        source=repository.source,
        resource=repository.resource,
        commit=repository.commit_id,
        path=found.path,
        start_line=found.start_line,
        end_line=found.end_line,
        best_line=found.start_line + shared.index(max(shared)),
        symbols=list(filter(None, symbols)),
        text=found.text,
        url=f"{page}#L{found.start_line}-L{found.end_line}",
    )


def _summaries(db: apsw.Connection, where: Where, limit: int) -> Page[IndexedRepository]:
    sql = f"SELECT id, source, resource, commit_id, indexed_at FROM repositories WHERE {where}"
    rows = fetch_all(db, f"{sql} ORDER BY id DESC LIMIT {limit + 1}", where.values)
    summaries = []
    for repository_id, source, resource, commit_id, indexed_at in rows[:limit]:
        skipped = dict(
            db.execute(
                "SELECT skipped, count(*) FROM files WHERE repository_id = ? GROUP BY skipped",
                (repository_id,),
            )
        )
        chunks, vectors = (
            db.execute(f"SELECT count(*) FROM {table} WHERE id BETWEEN ? AND ?", chunk_ids(repository_id)).get
            for table in ("chunks", "vectors")
        )
        files = skipped.pop(None, 0)
        summaries.append(
            IndexedRepository(
                source, resource, commit_id, moment(indexed_at), files, skipped, chunks, vectors
            )
        )
    return Page(summaries, str(rows[limit - 1][0]) if len(rows) > limit else None)

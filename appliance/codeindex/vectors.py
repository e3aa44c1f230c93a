"""Giving chunks their vectors."""

import asyncio
from array import array
from pathlib import Path

from appliance.codeindex.database import chunk_ids, reading, writing
from appliance.codeindex.model_server import ModelError, ModelServer
from appliance.config.sections.model import Model

BATCH_CHUNKS = 32
# About 400 tokens of code. Small models read no more than 512.
EMBEDDED_CHARACTERS = 1200
_FEWEST_CHARACTERS = 100


def quantized(vector: list[float]) -> bytes:
    """A signed byte for each dimension. A cosine does not depend on scale, so each uses the whole range."""
    scale = 127 / (max(map(abs, vector)) or 1)
    return array("b", [round(value * scale) for value in vector]).tobytes()


class Embedder:
    """Works through the chunks of one repository that have no vector yet."""

    def __init__(self, index_file: Path, source: str, key: str, server: ModelServer, model: Model) -> None:
        self._file = index_file
        self._repository = (source, key)
        self._server = server
        self._model = model
        self._ids: tuple[int, int] | None = None

    async def embed_some(self) -> int:
        """Gives how many it embedded: none once all have a vector."""
        low, high = self._ids or await asyncio.to_thread(self._begin)
        texts = await asyncio.to_thread(self._waiting, low, high)
        if texts:
            await asyncio.to_thread(self._store, list(texts), await self._vectors_of(list(texts.values())))
            self._ids = (max(texts) + 1, high)
        return len(texts)

    async def _vectors_of(self, texts: list[str]) -> list[list[float]]:
        try:
            return await self._server.embed(self._model, texts, self._model.timeout)
        except ModelError as error:
            # Some servers refuse a text with too many tokens rather than cut it, and do not say which.
            may_be_too_long = error.outcome.status in (400, 413, 422, 500)
            if may_be_too_long and len(texts) > 1:
                half = len(texts) // 2
                return await self._vectors_of(texts[:half]) + await self._vectors_of(texts[half:])
            if may_be_too_long and len(texts[0]) > _FEWEST_CHARACTERS:
                return await self._vectors_of([texts[0][: len(texts[0]) // 2]])
            raise

    def _begin(self) -> tuple[int, int]:
        """Drop the vectors of another model, which could not be compared with this one's."""
        with writing(self._file) as db, db:
            sql = "SELECT id, embeddings FROM repositories WHERE source = ? AND key = ?"
            repository_id, made_by = db.execute(sql, self._repository).get
            if made_by != self._model.embeddings:
                db.execute("DELETE FROM vectors WHERE id BETWEEN ? AND ?", chunk_ids(repository_id))
                sql = "UPDATE repositories SET embeddings = ? WHERE id = ?"
                db.execute(sql, (self._model.embeddings, repository_id))
        return chunk_ids(repository_id)

    def _waiting(self, low: int, high: int) -> dict[int, str]:
        with reading(self._file) as db:
            rows = db.execute(
                """SELECT id, path, scope, text FROM chunks
                WHERE id BETWEEN ? AND ? AND id NOT IN (SELECT id FROM vectors) ORDER BY id LIMIT ?""",
                (low, high, BATCH_CHUNKS),
            )
            return {row[0]: " ".join(" ".join(row[1:]).split())[:EMBEDDED_CHARACTERS] for row in rows}

    def _store(self, ids: list[int], vectors: list[list[float]]) -> None:
        with writing(self._file) as db, db:
            db.executemany(
                "INSERT OR REPLACE INTO vectors SELECT id, ? FROM chunks WHERE id = ?",
                zip(map(quantized, vectors), ids, strict=True),
            )

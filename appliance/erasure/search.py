"""Reading every stored delivery of a source, to find those that name a person."""

import asyncio
import re
from collections.abc import Iterable

from appliance.erasure.removal import Doomed
from appliance.inbox.inbox import Inbox
from appliance.inbox.loading import StoredDelivery, load_deliveries
from appliance.inbox.retention import in_batches
from appliance.model.documents import ANY_JSON, Unreadable, read_document
from appliance.model.paging import NO_ID_IS_LARGER
from appliance.providers.people import sightings
from appliance.store.rows import fetch_json
from appliance.store.windows import windows_up

# Past this, a search is no longer about one person: the id is that of a shared or robot account.
MOST_MARKS = 100


class PersonSearch:
    def __init__(self, inbox: Inbox, source: str, user_id: str, logins: Iterable[str]) -> None:
        self.marks: set[str] = set()
        self.found = Doomed()
        # Those that tie the person's id to a login or address. Only while they last can a search be repeated.
        self.revealing = Doomed()
        self.unreadable: set[int] = set()
        self._inbox = inbox
        self._source = source
        self._learn({f"id:{user_id.lower()}", *(f"login:{login.lower()}" for login in logins)})
        self._last_lesson = 0

    @property
    def names(self) -> list[str]:
        """Their logins and addresses."""
        return sorted(mark.partition(":")[2] for mark in self.marks if not mark.startswith("id:"))

    async def run(self) -> None:
        """What one delivery reveals may be the only sign of them in earlier ones, which are read again."""
        store, before = self._inbox.store, NO_ID_IS_LARGER
        sql = """SELECT json_group_array(json_array(id, size)) FROM deliveries
            WHERE id BETWEEN ? AND ? AND source = ?"""
        while before:
            self._last_lesson = 0
            async for low, high in windows_up(store, "deliveries"):
                if low >= before:
                    break
                rows = await store.read(fetch_json, sql, (low, min(high, before - 1), self._source))
                unread = (row for row in rows if row[0] not in self.found and row[0] not in self.revealing)
                for ids in in_batches(unread):
                    await asyncio.to_thread(self._read, (await store.read(load_deliveries, ids)).values())
            before = self._last_lesson

    def _read(self, deliveries: Iterable[StoredDelivery]) -> None:
        for stored in deliveries:
            try:
                document = stored.unpack(self._inbox.packer).document()
            except Unreadable:
                self.unreadable.add(stored.id)
                continue
            lowered = document.lower()
            if any(clue in lowered for clue in self._clues):
                self._judge(stored, document)

    def _judge(self, stored: StoredDelivery, document: bytes) -> None:
        try:
            content, is_whole = read_document(document, ANY_JSON), True
        except Unreadable:
            content, is_whole = document.decode(errors="replace"), False
        seen = set(sightings(stored.provider, stored.event, content))
        theirs = [one for one in seen if not self.marks.isdisjoint(one.telling_marks())]
        # An address alone proves too little: many commits share one, such as noreply@github.com.
        news = {
            mark for one in theirs if one.id or f"login:{one.login}" in self.marks for mark in one.marks()
        }
        if not news <= self.marks and len(self.marks) < MOST_MARKS:
            self._learn(news)
            self._last_lesson = max(self._last_lesson, stored.id)
            self.revealing[stored.id] = stored.size
        elif theirs:
            self.found[stored.id] = stored.size
        elif not is_whole:
            self.unreadable.add(stored.id)

    def _learn(self, marks: set[str]) -> None:
        self.marks |= marks
        # JSON may escape anything else, so the longest run of letters and digits stands for each mark.
        values = (mark.partition(":")[2].partition("@")[0] for mark in self.marks)
        self._clues = {max(re.split("[^a-z0-9]+", value), key=len).encode() for value in values}

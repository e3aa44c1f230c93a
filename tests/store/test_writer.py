import asyncio

import apsw
import pytest

from appliance.model.errors import StoreUnavailable
from appliance.store.store import Store


@pytest.fixture
async def store(tmp_path, clock):
    store = await Store.open(tmp_path / "test.db", clock)
    await store.write(lambda txn: txn.db.execute("CREATE TABLE numbers (n INTEGER CHECK (n != 13))"))
    yield store
    await store.close()


def insert(txn, number):
    txn.db.execute("INSERT INTO numbers VALUES (?)", (number,))
    return txn


async def stored(store):
    return await store.read(lambda db: [n for (n,) in db.execute("SELECT n FROM numbers")])


async def test_commits_are_synced_to_a_log(store):
    pragmas = await store.writer.submit_chore(
        lambda db: (db.pragma("journal_mode"), db.pragma("synchronous"))
    )
    assert pragmas == ("wal", 2)


async def test_writes_that_wait_together_share_a_commit(store):
    transactions = await asyncio.gather(*(store.write(insert, number) for number in range(10)))
    assert len({id(txn) for txn in transactions}) == 1


async def test_one_bad_write_fails_alone(store):
    results = await asyncio.gather(*(store.write(insert, n) for n in range(20)), return_exceptions=True)
    assert [n for n, result in enumerate(results) if isinstance(result, apsw.ConstraintError)] == [13]
    assert await stored(store) == [n for n in range(20) if n != 13]


async def test_each_write_behind_a_lock_has_its_own_deadline(store, clock):
    intruder = apsw.Connection(str(store.path))
    intruder.execute("BEGIN IMMEDIATE")
    patient, hasty = (
        asyncio.create_task(store.write_within(seconds, lambda txn, n=seconds: insert(txn, n)))
        for seconds in (9, 2)
    )
    await clock.someone_waits(2)
    clock.advance(2)
    with pytest.raises(StoreUnavailable):
        await hasty
    intruder.close()
    await patient
    assert await stored(store) == [9]

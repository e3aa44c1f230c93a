import apsw
import pytest

from appliance.store.rows import execute_rows

INSERT = "INSERT INTO pairs {rows}"


@pytest.fixture
def db():
    connection = apsw.Connection(":memory:")
    connection.execute("CREATE TABLE pairs (number, word)")
    return connection


@pytest.mark.parametrize("count", [0, 1, 2, 3, 127, 128, 129, 300])
def test_exactly_the_given_rows_are_written_in_order(db, count):
    rows = [(number, None if number % 3 else "word") for number in range(count)]
    assert execute_rows(db, INSERT, rows) == count
    assert db.execute("SELECT * FROM pairs ORDER BY rowid").fetchall() == rows


def test_batches_of_a_similar_size_share_one_prepared_statement(db):
    prepared = []
    # SQLite asks for permission only while it prepares.
    db.authorizer = lambda action, *names: prepared.append(action) or apsw.SQLITE_OK
    for count in range(17, 33):
        execute_rows(db, INSERT, [(1, "word")] * count)
    assert prepared.count(apsw.SQLITE_INSERT) == 1

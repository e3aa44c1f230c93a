-- Which deliveries each encryption key has sealed, so that a start without a needed key can be refused.
CREATE TABLE body_keys (
    key_id BLOB PRIMARY KEY,
    first_delivery_id INTEGER NOT NULL,
    last_delivery_id INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Keyed hashes of the ids, logins and addresses of erased people. The key is not in the database.
CREATE TABLE erased_marks (
    source TEXT NOT NULL,
    hash BLOB NOT NULL,
    key_id BLOB NOT NULL,
    PRIMARY KEY (source, hash)
) STRICT, WITHOUT ROWID;

CREATE TABLE erasures (
    id INTEGER PRIMARY KEY,
    -- JSON, as the API gives it. It does not name the person.
    receipt TEXT NOT NULL
) STRICT;

-- What each workspace last followed. Once it has left the settings, nothing else says what it held.
CREATE TABLE workspace_scopes (
    name TEXT PRIMARY KEY,
    scope TEXT NOT NULL
) STRICT, WITHOUT ROWID;

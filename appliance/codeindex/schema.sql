CREATE TABLE repositories (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    resource TEXT NOT NULL,
    url TEXT NOT NULL,
    commit_id TEXT,
    -- The `ignore` setting that it was built with, as JSON.
    ignored TEXT,
    -- The model that made its vectors.
    embeddings TEXT,
    indexed_at REAL NOT NULL,
    UNIQUE (source, key)
) STRICT;

-- Every file of the commit, so that the next push need bring only those that differ.
CREATE TABLE files (
    repository_id INTEGER NOT NULL,
    path TEXT NOT NULL,
    -- Git's id for its content.
    blob BLOB NOT NULL,
    -- Why it has no chunks.
    skipped TEXT,
    PRIMARY KEY (repository_id, path)
) STRICT, WITHOUT ROWID;

-- The high bits of an id are its repository's, so that each table here can be cut to one by a range.
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    start_line INTEGER NOT NULL,
    end_line INTEGER NOT NULL,
    names TEXT NOT NULL,
    scope TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX chunks_of_file ON chunks (path);

CREATE VIRTUAL TABLE words USING fts5 (
    names, scope, path, text, content = '', contentless_delete = 1, tokenize = 'porter unicode61'
);

-- A byte for each dimension: a search reads all of a repository's, so size is time.
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY,
    vector BLOB NOT NULL
) STRICT;

CREATE TRIGGER chunk_is_deleted AFTER DELETE ON chunks BEGIN
    DELETE FROM words WHERE rowid = OLD.id;
    DELETE FROM vectors WHERE id = OLD.id;
END;

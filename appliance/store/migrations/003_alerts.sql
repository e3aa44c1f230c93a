-- A row for each message to each channel. No column holds a channel's URL.
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    -- Shared by the rows that carry one message to several channels.
    message_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    workspace TEXT NOT NULL,
    rule TEXT,
    channel TEXT NOT NULL,
    -- Where the channel stood in its rule's list, and a short hash by which to find it again.
    place INTEGER,
    fingerprint TEXT,
    -- JSON, as alerts/message.py describes.
    message TEXT NOT NULL,
    -- Null until it has been sent, withheld or given up; its task knows more until then.
    state TEXT,
    reason TEXT,
    task_id INTEGER,
    created_at REAL NOT NULL,
    sent_at REAL
) STRICT;

-- The troubles that people have been told of and that have not ended, so that a restart repeats none.
CREATE TABLE alerted_conditions (
    key TEXT PRIMARY KEY,
    -- JSON, as alerts/watch.py describes.
    told TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Each run attempt that was found failing while it was the newest of its workflow and branch.
CREATE TABLE ci_failures (
    repository INTEGER NOT NULL REFERENCES repositories ON DELETE CASCADE,
    run_id TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    -- As far as was known: a job may come before its run.
    workflow TEXT,
    branch TEXT,
    -- JSON: the fingerprints of the channels that have been told.
    told TEXT NOT NULL,
    recovered INTEGER NOT NULL DEFAULT 0,
    noted_at REAL NOT NULL,
    UNIQUE (repository, run_id, attempt)
) STRICT;
CREATE INDEX ci_failures_unrecovered ON ci_failures (repository, branch) WHERE NOT recovered;

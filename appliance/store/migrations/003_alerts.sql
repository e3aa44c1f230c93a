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

-- Ids are microseconds of the wall clock, pushed forward when need be, so that they rise and
-- a restored database does not hand out one that was used after its backup was taken.
CREATE TABLE inbox (
    -- No id that was once in use, and is now in no table, is higher than this.
    last_id INTEGER NOT NULL,
    -- The task that is being run alone because it may be what crashes the process.
    task_on_trial INTEGER
) STRICT;
INSERT INTO inbox (last_id) VALUES (0);

-- The senders' ids. They outlive their deliveries, because senders resend that late.
CREATE TABLE receipts (
    delivery_id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    provider_id TEXT NOT NULL,
    received_at REAL NOT NULL,
    repeats INTEGER NOT NULL DEFAULT 0,
    repeated_at REAL,
    UNIQUE (provider_id, source)
) STRICT;

-- Narrow and never updated, so that a scan is quick and accepting maintains no index.
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    provider TEXT NOT NULL,
    event TEXT NOT NULL,
    provider_id TEXT,
    resource_key TEXT,
    resource TEXT,
    ref TEXT,
    received_at REAL NOT NULL,
    recovered TEXT,
    size INTEGER NOT NULL
) STRICT;

-- Headers and body, packed as inbox/packing.py describes.
CREATE TABLE bodies (
    delivery_id INTEGER PRIMARY KEY,
    packed BLOB NOT NULL
) STRICT;

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY,
    workspace TEXT NOT NULL,
    route TEXT NOT NULL,
    lane TEXT NOT NULL,
    delivery_id INTEGER,
    state TEXT NOT NULL DEFAULT 'queued',
    -- On the steady clock. A waiting task has one only while it heads its lane.
    due_at REAL,
    -- The wait that due_at stands for, so that a start-up can correct it if the clock went back.
    wait REAL NOT NULL DEFAULT 0,
    -- The destination named that wait, so its recovery does not cut it short.
    wait_was_asked INTEGER NOT NULL DEFAULT 0,
    epoch INTEGER NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    crashes_alone INTEGER NOT NULL DEFAULT 0,
    replays INTEGER NOT NULL DEFAULT 0,
    down_since REAL,
    created_at REAL NOT NULL,
    ended_at REAL,
    reason TEXT,
    payload BLOB,
    steps BLOB
) STRICT;

-- Only lane heads are claimable, so tasks blocked behind them cost a claim nothing.
CREATE INDEX tasks_ready ON tasks (route, workspace, due_at) WHERE state = 'queued' AND due_at IS NOT NULL;
CREATE INDEX tasks_in_lane ON tasks (route, workspace, lane, id) WHERE ended_at IS NULL;
CREATE INDEX tasks_of_delivery ON tasks (delivery_id);
CREATE INDEX tasks_leased ON tasks (id) WHERE state = 'leased';
CREATE INDEX tasks_dead ON tasks (id) WHERE state = 'dead';

CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    task_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    started_at REAL NOT NULL,
    seconds REAL NOT NULL,
    verdict TEXT NOT NULL,
    status INTEGER,
    reason TEXT,
    output TEXT
) STRICT;
CREATE INDEX attempts_of_task ON attempts (task_id);

-- Counts are kept by the triggers below, so that nothing has to scan for them.
CREATE TABLE task_counts (
    route TEXT NOT NULL,
    workspace TEXT NOT NULL,
    state TEXT NOT NULL,
    tasks INTEGER NOT NULL,
    PRIMARY KEY (route, workspace, state)
) STRICT, WITHOUT ROWID;

CREATE TABLE source_counts (
    source TEXT PRIMARY KEY,
    deliveries INTEGER NOT NULL,
    last_received_at REAL NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE pauses (
    kind TEXT NOT NULL CHECK (kind IN ('workspace', 'route')),
    name TEXT NOT NULL,
    since REAL NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE refusals (
    id INTEGER PRIMARY KEY,
    -- JSON, as the API gives it.
    refusal TEXT NOT NULL
) STRICT;

CREATE TABLE job_runs (
    name TEXT PRIMARY KEY,
    started_at REAL NOT NULL,
    seconds REAL NOT NULL,
    succeeded_at REAL,
    summary TEXT,
    error TEXT
) STRICT, WITHOUT ROWID;

-- Tasks enter through this view, so that each row of one statement sees the lane as those before left it.
CREATE VIEW new_tasks (id, workspace, route, lane, delivery_id, payload, created_at, due_at, wait, replays)
AS SELECT id, workspace, route, lane, delivery_id, payload, created_at, due_at, wait, replays FROM tasks;

CREATE TRIGGER task_joins_lane INSTEAD OF INSERT ON new_tasks BEGIN
    INSERT INTO tasks (id, workspace, route, lane, delivery_id, payload, created_at, wait, replays, due_at)
    VALUES (
        NEW.id, NEW.workspace, NEW.route, NEW.lane, NEW.delivery_id, NEW.payload, NEW.created_at,
        NEW.wait, NEW.replays,
        iif(EXISTS (
            SELECT 1 FROM tasks
            WHERE route = NEW.route AND workspace = NEW.workspace AND lane = NEW.lane AND ended_at IS NULL
        ), NULL, NEW.due_at)
    );
    INSERT INTO task_counts VALUES (NEW.route, NEW.workspace, 'queued', 1)
    ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;

CREATE TRIGGER task_changes_state AFTER UPDATE OF state ON tasks WHEN NEW.state != OLD.state BEGIN
    UPDATE task_counts SET tasks = tasks - 1
    WHERE route = OLD.route AND workspace = OLD.workspace AND state = OLD.state;
    INSERT INTO task_counts VALUES (NEW.route, NEW.workspace, NEW.state, 1)
    ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;

-- Whatever ends a task sets its due_at to the present. The next in the lane thus goes behind the
-- other lanes' heads, and lanes take turns. A delayed task still waits out what is left of its delay.
CREATE TRIGGER task_releases_lane AFTER UPDATE OF ended_at ON tasks
WHEN NEW.ended_at IS NOT NULL AND OLD.ended_at IS NULL AND OLD.due_at IS NOT NULL BEGIN
    UPDATE tasks SET due_at = NEW.due_at + min(wait, max(created_at + wait - NEW.ended_at, 0))
    WHERE due_at IS NULL AND id = (
        SELECT min(id) FROM tasks
        WHERE route = OLD.route AND workspace = OLD.workspace AND lane = OLD.lane AND ended_at IS NULL
    );
END;

CREATE TRIGGER task_is_deleted AFTER DELETE ON tasks BEGIN
    UPDATE inbox SET last_id = OLD.id WHERE last_id < OLD.id;
    DELETE FROM attempts WHERE task_id = OLD.id;
    UPDATE task_counts SET tasks = tasks - 1
    WHERE route = OLD.route AND workspace = OLD.workspace AND state = OLD.state;
    UPDATE tasks SET due_at = 0
    WHERE OLD.ended_at IS NULL AND due_at IS NULL AND id = (
        SELECT min(id) FROM tasks
        WHERE route = OLD.route AND workspace = OLD.workspace AND lane = OLD.lane AND ended_at IS NULL
    );
END;

-- Deliveries enter through this view, so that a batch takes one statement. A repeat changes nothing.
CREATE VIEW new_deliveries AS SELECT deliveries.*, packed FROM deliveries JOIN bodies ON delivery_id = id;

CREATE TRIGGER delivery_arrives INSTEAD OF INSERT ON new_deliveries BEGIN
    INSERT OR IGNORE INTO receipts (delivery_id, source, provider_id, received_at)
    VALUES (NEW.id, NEW.source, NEW.provider_id, NEW.received_at);
    SELECT RAISE(IGNORE) WHERE changes() = 0 AND NEW.provider_id IS NOT NULL;
    INSERT INTO deliveries VALUES (
        NEW.id, NEW.source, NEW.provider, NEW.event, NEW.provider_id, NEW.resource_key, NEW.resource, NEW.ref,
        NEW.received_at, NEW.recovered, NEW.size
    );
    INSERT INTO bodies VALUES (NEW.id, NEW.packed);
    INSERT INTO source_counts VALUES (NEW.source, 1, NEW.received_at)
    ON CONFLICT DO UPDATE SET deliveries = deliveries + 1, last_received_at = NEW.received_at;
END;

CREATE TRIGGER delivery_is_deleted AFTER DELETE ON deliveries BEGIN
    UPDATE inbox SET last_id = OLD.id WHERE last_id < OLD.id;
    DELETE FROM bodies WHERE delivery_id = OLD.id;
    DELETE FROM tasks WHERE delivery_id = OLD.id;
    UPDATE source_counts SET deliveries = deliveries - 1 WHERE source = OLD.source;
END;

CREATE TABLE installations (
    source TEXT NOT NULL,
    id INTEGER NOT NULL,
    account TEXT,
    -- "Organization" or "User", once an event or the API has said.
    account_type TEXT,
    state TEXT NOT NULL DEFAULT 'active' CHECK (state IN ('active', 'suspended', 'deleted')),
    -- GitHub's time for this state, so that a late event cannot undo it.
    changed_at REAL NOT NULL DEFAULT 0,
    seen_at REAL NOT NULL,
    PRIMARY KEY (source, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE organization_members (
    source TEXT NOT NULL,
    organization TEXT NOT NULL COLLATE NOCASE,
    user_id TEXT NOT NULL,
    login TEXT NOT NULL,
    PRIMARY KEY (source, organization, user_id)
) STRICT, WITHOUT ROWID;

-- The delivery logs that can be read.
CREATE TABLE hooks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('app', 'organization', 'repository', 'project', 'account')),
    -- GitHub's id of the hook, or GitLab's of the project.
    key TEXT NOT NULL,
    owner TEXT NOT NULL,
    heard_at REAL NOT NULL,
    -- When the last check that read all it had to began.
    checked_at REAL,
    error TEXT,
    disabled TEXT,
    UNIQUE (source, kind, key)
) STRICT;

CREATE TABLE missed_events (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    provider_id TEXT NOT NULL,
    hook INTEGER NOT NULL,
    -- Of the first try.
    attempt_id TEXT NOT NULL,
    happened_at REAL NOT NULL,
    event TEXT NOT NULL,
    resource_key TEXT,
    -- Of the latest try.
    tried_at REAL NOT NULL,
    status INTEGER NOT NULL,
    -- We took it once, and lost it in a restore. So its success in the log does not count.
    is_lost INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    requested_at REAL,
    -- Why the sender turned the last request down.
    refusal TEXT,
    -- A person asked for one more try, whatever the rules say.
    is_urged INTEGER NOT NULL DEFAULT 0,
    ending TEXT CHECK (ending IN ('recovered', 'delivered', 'dismissed')),
    is_expired INTEGER NOT NULL DEFAULT 0,
    UNIQUE (provider_id, source)
) STRICT;
CREATE INDEX missed_events_open ON missed_events (source, happened_at) WHERE ending IS NULL;

CREATE TABLE source_secrets (
    source TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    -- They changed, and no delivery has been verified since.
    is_untried INTEGER NOT NULL DEFAULT 0,
    -- When changed ones first verified a delivery.
    proved_at REAL
) STRICT, WITHOUT ROWID;

CREATE VIEW missed_states AS SELECT *, CASE
    WHEN EXISTS (
        SELECT 1 FROM receipts WHERE provider_id = missed.provider_id AND source = missed.source
    ) THEN 'recovered'
    WHEN ending IS NOT NULL THEN ending
    WHEN is_urged THEN 'waiting'
    WHEN is_expired OR NOT EXISTS (SELECT 1 FROM hooks WHERE id = hook) THEN 'expired'
    -- Only a later check can tell that the last request came to nothing.
    WHEN requests >= 5 AND requested_at < (SELECT checked_at FROM hooks WHERE id = hook) THEN 'exhausted'
    -- 408 and 429 say nothing against the event itself.
    WHEN status BETWEEN 400 AND 499 AND status NOT IN (408, 429)
        AND tried_at >= coalesce((SELECT proved_at FROM source_secrets WHERE source = missed.source), 0)
    THEN 'refused'
    ELSE 'waiting'
END AS state FROM missed_events AS missed;

-- Stretches of time that a restore took from us.
CREATE TABLE losses (
    -- Null for all.
    source TEXT,
    since REAL NOT NULL,
    noticed_at REAL NOT NULL
) STRICT;

-- It outlives the deliveries, since a push can be redelivered after they are gone.
CREATE TABLE newest_pushes (
    source TEXT NOT NULL,
    resource_key TEXT NOT NULL,
    ref TEXT NOT NULL,
    happened_at REAL NOT NULL,
    provider_id TEXT,
    -- By its own account. Deliveries can lag by minutes, so this orders two pushes that both have it.
    pushed_at REAL,
    PRIMARY KEY (source, resource_key, ref)
) STRICT, WITHOUT ROWID;

-- The repositories, projects and channels that can be reconciled.
CREATE TABLE known_resources (
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    resource TEXT NOT NULL,
    installation_id INTEGER,
    -- What changed before this is history; what changed after it, we missed.
    known_since REAL NOT NULL,
    seen_at REAL NOT NULL,
    -- Why it cannot be reached at all.
    error TEXT,
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE syncs (
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    kind TEXT NOT NULL,
    is_import INTEGER NOT NULL,
    -- JSON, as recovery/syncs.py describes.
    progress TEXT NOT NULL,
    PRIMARY KEY (source, key, kind, is_import)
) STRICT, WITHOUT ROWID;

-- What the API kept failing on, so that a pass went on without it.
CREATE TABLE skipped_items (
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    item TEXT NOT NULL,
    error TEXT NOT NULL,
    skipped_at REAL NOT NULL,
    UNIQUE (source, key, item)
) STRICT;

CREATE TRIGGER resource_is_forgotten AFTER DELETE ON known_resources BEGIN
    DELETE FROM syncs WHERE source = OLD.source AND key = OLD.key;
    DELETE FROM skipped_items WHERE source = OLD.source AND key = OLD.key;
END;

-- The versions of things that we hold, or that a pass has looked into.
CREATE TABLE examined (
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    examined_at REAL NOT NULL,
    UNIQUE (key, source)
) STRICT;

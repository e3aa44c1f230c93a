CREATE TABLE organization_members (
    source TEXT NOT NULL,
    organization TEXT NOT NULL COLLATE NOCASE,
    user_id TEXT NOT NULL,
    login TEXT NOT NULL,
    PRIMARY KEY (source, organization, user_id)
) STRICT, WITHOUT ROWID;

-- Stretches of time that a restore took from us.
CREATE TABLE losses (
    since REAL NOT NULL,
    noticed_at REAL NOT NULL
) STRICT;

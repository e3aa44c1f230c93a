CREATE TABLE users (
    name TEXT PRIMARY KEY,
    instance_admin INTEGER NOT NULL DEFAULT 0,
    disabled INTEGER NOT NULL DEFAULT 0,
    password_hash TEXT,
    -- For those who sign in with GitHub: whose App vouched for them, their id there, and their organizations.
    github_source TEXT,
    github_id TEXT,
    organizations TEXT NOT NULL DEFAULT '[]',
    created_at REAL NOT NULL,
    signed_in_at REAL,
    UNIQUE (github_source, github_id)
) STRICT;

CREATE TABLE roles (
    user TEXT NOT NULL REFERENCES users ON DELETE CASCADE ON UPDATE CASCADE,
    workspace TEXT NOT NULL,
    role TEXT NOT NULL CHECK (role IN ('viewer', 'member', 'admin')),
    PRIMARY KEY (user, workspace)
) STRICT, WITHOUT ROWID;

-- Only a hash of each secret is kept, so that a copy of the database lets nobody in.
CREATE TABLE credentials (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('link', 'session', 'token')),
    -- A token that was made with admin.token belongs to nobody.
    user TEXT REFERENCES users ON DELETE CASCADE ON UPDATE CASCADE,
    -- For a token: its name and what it may do, as JSON.
    scope TEXT,
    created_at REAL NOT NULL,
    expires_at REAL,
    used_at REAL
) STRICT;

CREATE TABLE audit_log (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    actor TEXT NOT NULL,
    address TEXT,
    action TEXT NOT NULL,
    -- Without one, only instance admins see the entry.
    workspace TEXT,
    details TEXT NOT NULL
) STRICT;

-- Columns are the fields of model/activity.py. Times are whole seconds, and lists are JSON.
-- A row's `version` orders the events about it, as activity/versions.py describes.

CREATE TABLE repositories (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    resource TEXT NOT NULL,
    url TEXT,
    default_branch TEXT,
    topics TEXT NOT NULL,
    archived INTEGER NOT NULL,
    deleted INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    announced INTEGER NOT NULL,
    seen_at INTEGER NOT NULL,
    UNIQUE (key, source)
) STRICT;

CREATE TABLE runs (
    repository INTEGER NOT NULL,
    version TEXT NOT NULL,
    id TEXT NOT NULL,
    url TEXT,
    attempt INTEGER NOT NULL,
    number INTEGER,
    workflow TEXT NOT NULL,
    workflow_id TEXT,
    title TEXT,
    event TEXT,
    branch TEXT,
    sha TEXT,
    fork TEXT,
    pull_request INTEGER,
    actor TEXT,
    actor_id TEXT,
    status TEXT NOT NULL,
    conclusion TEXT,
    created_at INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    completed_at INTEGER,
    -- Providers' ids rise, so with the id first a batch touches only the last pages of the index.
    UNIQUE (id, attempt, repository)
) STRICT;
CREATE INDEX runs_by_time ON runs (repository, started_at, workflow, branch, fork, status, conclusion, completed_at);
CREATE INDEX runs_of_commit ON runs (substr(sha, 1, 10), workflow, started_at);

CREATE TABLE jobs (
    repository INTEGER NOT NULL,
    version TEXT NOT NULL,
    id TEXT NOT NULL,
    url TEXT,
    run_id TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    name TEXT NOT NULL,
    workflow TEXT,
    branch TEXT,
    sha TEXT,
    status TEXT NOT NULL,
    conclusion TEXT,
    runner TEXT,
    labels TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    started_at INTEGER,
    completed_at INTEGER,
    -- MessagePack, an array a step: a third of the size of JSON, and most of a job.
    steps BLOB NOT NULL,
    UNIQUE (run_id, attempt, id, repository)
) STRICT;
CREATE INDEX jobs_by_time ON jobs (repository, created_at, workflow, branch);
CREATE INDEX jobs_not_passed ON jobs (repository, created_at, conclusion, workflow, branch)
WHERE conclusion != 'success';
CREATE INDEX jobs_unfinished ON jobs (repository, created_at, status) WHERE status != 'completed';

CREATE TABLE pull_requests (
    repository INTEGER NOT NULL,
    version TEXT NOT NULL,
    id TEXT NOT NULL,
    url TEXT,
    number INTEGER NOT NULL,
    title TEXT NOT NULL,
    state TEXT NOT NULL,
    draft INTEGER NOT NULL,
    author TEXT,
    author_id TEXT,
    labels TEXT NOT NULL,
    branch TEXT,
    base_branch TEXT,
    sha TEXT,
    additions INTEGER,
    deletions INTEGER,
    changed_files INTEGER,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    closed_at INTEGER,
    merged_at INTEGER,
    UNIQUE (id, repository)
) STRICT;
CREATE INDEX pull_requests_by_time ON pull_requests (repository, updated_at, state, author);

CREATE TABLE reviews (
    repository INTEGER NOT NULL,
    version TEXT NOT NULL,
    id TEXT NOT NULL,
    url TEXT,
    pull_request INTEGER NOT NULL,
    state TEXT NOT NULL,
    author TEXT,
    author_id TEXT,
    sha TEXT,
    submitted_at INTEGER NOT NULL,
    UNIQUE (id, repository)
) STRICT;
CREATE INDEX reviews_by_time ON reviews (repository, submitted_at, state, author);
CREATE INDEX reviews_of_pull_request ON reviews (repository, pull_request, submitted_at, author_id);

CREATE TABLE issues (
    repository INTEGER NOT NULL,
    version TEXT NOT NULL,
    id TEXT NOT NULL,
    url TEXT,
    number INTEGER NOT NULL,
    title TEXT NOT NULL,
    state TEXT NOT NULL,
    author TEXT,
    author_id TEXT,
    labels TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    closed_at INTEGER,
    UNIQUE (id, repository)
) STRICT;
CREATE INDEX issues_by_time ON issues (repository, updated_at, state, author);

-- How far each table had grown at each pass of retention, which tells since when a row has been held.
CREATE TABLE activity_marks (
    name TEXT NOT NULL,
    marked_at REAL NOT NULL,
    last_row INTEGER NOT NULL,
    PRIMARY KEY (name, marked_at)
) STRICT, WITHOUT ROWID;

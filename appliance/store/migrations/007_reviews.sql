CREATE TABLE review_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    resource_key TEXT NOT NULL,
    resource TEXT NOT NULL,
    number INTEGER NOT NULL,
    -- The pull request, by a name that is the same whichever source tells of it. Also the task's lane.
    pull TEXT NOT NULL,
    installation_id INTEGER,
    head_sha TEXT NOT NULL,
    -- When the pull request had last changed as of this head, to tell a late event from a new one.
    head_seen_at REAL NOT NULL,
    title TEXT NOT NULL,
    author_id TEXT,
    author TEXT,
    -- Who commented /review, if that is what started it.
    requester_id TEXT,
    requester TEXT,
    trigger TEXT NOT NULL,
    -- Hidden in the review, so that it is found again after a lost reply.
    marker TEXT NOT NULL,
    -- 'open' until it ends. Its task then tells whether it is queued, running or failed.
    state TEXT NOT NULL,
    reason TEXT,
    task_id INTEGER,
    model TEXT,
    calls INTEGER NOT NULL DEFAULT 0,
    prompt_tokens INTEGER NOT NULL DEFAULT 0,
    completion_tokens INTEGER NOT NULL DEFAULT 0,
    -- JSON, kept while it is open: the model's answers, by a digest of the changes that each is about.
    answers TEXT NOT NULL DEFAULT '{}',
    -- JSON: the summary, the findings and what was left out.
    result TEXT,
    -- Set before the review is sent. From then on GitHub may have it, whatever we heard.
    sent_at REAL,
    url TEXT,
    created_at REAL NOT NULL,
    ended_at REAL
) STRICT;
CREATE INDEX review_runs_of_pull ON review_runs (pull);
CREATE INDEX review_runs_by_age ON review_runs (created_at);

-- Apart from the runs, so that erasing one refunds nothing.
CREATE TABLE review_tokens (
    -- Days since 1970, in UTC.
    day INTEGER PRIMARY KEY,
    tokens INTEGER NOT NULL
) STRICT;

-- The repositories that belong in the code index. The index itself is another file, rebuilt from this list.
CREATE TABLE code_repositories (
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    resource TEXT NOT NULL,
    installation_id INTEGER,
    clone_url TEXT,
    -- 'repository' or 'installation', once that is gone. The row stays, so that a late push starts nothing.
    removed TEXT,
    changed_at REAL NOT NULL,
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;

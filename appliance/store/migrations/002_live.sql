-- A row for each commit that changed something. Its changes have the cursors `first` to `last`.
-- Cursors are microseconds of the clock, so a restored database never repeats one, and a cursor that
-- lies in no row is either too old or from a past that the restore undid.
CREATE TABLE journal (
    last INTEGER PRIMARY KEY,
    first INTEGER NOT NULL,
    -- A JSON list. The oldest row has none: it marks where the journal begins.
    changes BLOB
) STRICT;
INSERT INTO journal VALUES (0, 0, NULL);

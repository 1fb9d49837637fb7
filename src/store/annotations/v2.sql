-- The secrets in raters' links move to a table that keeps only their hashes.
PRAGMA secure_delete = ON;
PRAGMA defer_foreign_keys = ON;

CREATE TEMP TABLE former_raters AS SELECT name, token FROM raters ORDER BY rowid;
DROP TABLE raters;
CREATE TABLE raters (name TEXT PRIMARY KEY) STRICT;
INSERT INTO raters SELECT name FROM former_raters ORDER BY rowid;

CREATE TABLE links (
    token_hash ANY NOT NULL UNIQUE, -- a BLAKE3 blob; text is a token of version 1, which is hashed on opening
    rater TEXT NOT NULL REFERENCES raters
) STRICT;
INSERT INTO links SELECT token, name FROM former_raters;
DROP TABLE former_raters;

-- An assignment records what it showed, so that an edited episode can be given to the same rater again.
CREATE TEMP TABLE former_assignments AS SELECT * FROM assignments ORDER BY rowid;
DROP TABLE assignments;
CREATE TABLE assignments (
    key TEXT PRIMARY KEY,
    rater TEXT NOT NULL REFERENCES raters,
    task TEXT NOT NULL,
    episode TEXT NOT NULL,
    is_exported INTEGER NOT NULL,
    assigned_at INTEGER NOT NULL,
    content TEXT, -- a hash of what was shown; null in an assignment of version 1
    UNIQUE (rater, task, episode, content)
) STRICT;
INSERT INTO assignments SELECT *, NULL FROM former_assignments ORDER BY rowid;
DROP TABLE former_assignments;

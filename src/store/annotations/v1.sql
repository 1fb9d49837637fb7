CREATE TABLE raters (
    name TEXT PRIMARY KEY,
    token TEXT NOT NULL UNIQUE -- the secret in the rater's link
) STRICT;

-- One row for each item that a rater has been given, in that order.
CREATE TABLE assignments (
    key TEXT PRIMARY KEY, -- random, as raters see it and an episode's id names its motive
    rater TEXT NOT NULL REFERENCES raters,
    task TEXT NOT NULL,
    episode TEXT NOT NULL, -- for an attention check, its number
    is_exported INTEGER NOT NULL,
    assigned_at INTEGER NOT NULL, -- seconds since 1970
    UNIQUE (rater, task, episode)
) STRICT;

CREATE TABLE answers (
    assignment TEXT NOT NULL REFERENCES assignments,
    question TEXT NOT NULL, -- what is rated, or the condition of a guess
    choice INTEGER NOT NULL, -- a motive's index; otherwise 0 for yes, and for passing a check
    answered_at INTEGER NOT NULL,
    PRIMARY KEY (assignment, question)
) STRICT, WITHOUT ROWID;

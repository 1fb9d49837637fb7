-- What the results depend on. A later command may add more.
CREATE TABLE settings (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL, -- JSON
    UNIQUE (kind, name)
) STRICT;

-- One row per finished piece of work. Columns that a stage is not keyed by are empty strings.
CREATE TABLE results (
    stage TEXT NOT NULL,
    subject TEXT NOT NULL, -- a twin set's id, or an episode's
    condition TEXT NOT NULL,
    assistant TEXT NOT NULL,
    judge TEXT NOT NULL,
    value TEXT, -- JSON
    failure TEXT,
    PRIMARY KEY (stage, subject, condition, assistant, judge),
    CHECK ((value IS NULL) <> (failure IS NULL))
) STRICT;

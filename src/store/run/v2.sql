-- When an input is edited, its former settings and results move here. `edit` counts the commands that did so.
CREATE TABLE superseded_settings (
    edit INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE superseded_results (
    edit INTEGER NOT NULL,
    stage TEXT NOT NULL,
    subject TEXT NOT NULL,
    condition TEXT NOT NULL,
    assistant TEXT NOT NULL,
    judge TEXT NOT NULL,
    value TEXT,
    failure TEXT
) STRICT;

CREATE INDEX superseded_subjects ON superseded_results (subject);

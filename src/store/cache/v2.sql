-- Both are null for a call that version 1 stored, until it is next read.
ALTER TABLE calls ADD COLUMN model BLOB; -- its `hash` below
ALTER TABLE calls ADD COLUMN checksum INTEGER; -- of the key and the reply

-- Each name that a model's calls were asked for under.
CREATE TABLE models (
    hash BLOB NOT NULL, -- of the fingerprint
    name TEXT NOT NULL,
    setup TEXT NOT NULL, -- the precision and the thinking budget that were asked for
    fingerprint TEXT NOT NULL, -- JSON
    revision TEXT,
    is_imported INTEGER NOT NULL, -- then its fingerprint may stand in for weights that are not here
    used_at INTEGER NOT NULL, -- seconds since 1970
    PRIMARY KEY (hash, name, setup)
) STRICT;

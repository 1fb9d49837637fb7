-- One row per model call.
CREATE TABLE calls (
    key BLOB PRIMARY KEY, -- a hash of the whole request, keyed by `model`
    reply TEXT NOT NULL, -- JSON
    model BLOB, -- the hash of the model's fingerprint, or a former hash of that model
    checksum INTEGER -- of the key and the reply; a call without one counts as damaged
) STRICT;

-- Content hashes of weight files, which are trusted while a file's size and times are unchanged.
CREATE TABLE file_hashes (
    path BLOB PRIMARY KEY,
    stamp TEXT NOT NULL, -- the size and the times
    hash TEXT NOT NULL -- BLAKE3, in hex
) STRICT;

-- One row for each name that a model's calls were asked for under.
CREATE TABLE models (
    hash BLOB NOT NULL, -- of the fingerprint
    name TEXT NOT NULL,
    setup TEXT NOT NULL, -- the precision and the thinking budget that were asked for
    fingerprint TEXT NOT NULL, -- JSON
    revision TEXT,
    is_imported INTEGER NOT NULL, -- if so, the fingerprint may stand in for weights that are not here
    used_at INTEGER NOT NULL, -- seconds since 1970
    kernels TEXT, -- the CPU kernels that the model last ran on, such as cpu/avx2; no key depends on it
    PRIMARY KEY (hash, name, setup)
) STRICT;

-- The hashes under which format 2 stored calls that now belong to the model `hash`. See migration.rs.
CREATE TABLE former_hashes (
    former_hash BLOB PRIMARY KEY,
    hash BLOB NOT NULL
) STRICT;

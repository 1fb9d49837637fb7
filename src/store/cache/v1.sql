-- One row per model call. The key hashes the model's fingerprint and the whole request.
CREATE TABLE calls (
    key BLOB PRIMARY KEY,
    reply TEXT NOT NULL -- JSON
) STRICT;

-- Content hashes of weight files, trusted while the file's stamp (size and times) is unchanged.
CREATE TABLE file_hashes (
    path BLOB PRIMARY KEY,
    stamp TEXT NOT NULL,
    hash TEXT NOT NULL -- BLAKE3, in hex
) STRICT;

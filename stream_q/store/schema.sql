-- Format 1. docs/architecture.md explains each table. A change here needs a new format number and a
-- migration.

CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE tables (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,  -- NULL while `retrain` is building it
    counters TEXT NOT NULL DEFAULT '{}'
);

CREATE TABLE journal (
    table_id INTEGER NOT NULL,
    entry INTEGER NOT NULL,    -- counts up without gaps
    applied INTEGER NOT NULL,  -- the table's transition count after this entry
    time REAL NOT NULL,
    event TEXT,                -- NULL for a batch of transitions
    checksum INTEGER NOT NULL,
    legal BLOB NOT NULL,
    body BLOB NOT NULL
);
CREATE UNIQUE INDEX journal_entries ON journal (table_id, entry);
CREATE INDEX journal_events ON journal (table_id, entry) WHERE event IS NOT NULL;

CREATE TABLE labels (
    table_id INTEGER NOT NULL,
    first INTEGER NOT NULL,
    count INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    lines BLOB NOT NULL,
    UNIQUE (table_id, first)
);

CREATE TABLE snapshots (
    id INTEGER PRIMARY KEY,
    table_id INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    applied INTEGER NOT NULL,
    time REAL NOT NULL,
    pinned INTEGER NOT NULL,
    rows INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    UNIQUE (table_id, entry)
);
CREATE TABLE snapshot_parts (
    snapshot_id INTEGER NOT NULL,
    part INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (snapshot_id, part)
);

CREATE TABLE episodes (
    table_id INTEGER NOT NULL,
    applied INTEGER NOT NULL,  -- where the last episode of this row ended
    total INTEGER NOT NULL,    -- episodes up to there
    data BLOB NOT NULL,
    UNIQUE (table_id, applied)
);

CREATE TABLE tags (
    table_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    entry INTEGER NOT NULL,
    applied INTEGER NOT NULL,
    time REAL NOT NULL,
    UNIQUE (table_id, name)
);

CREATE TABLE sources (
    table_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    used REAL NOT NULL,
    state TEXT NOT NULL,
    marks BLOB NOT NULL,
    UNIQUE (table_id, name)
);

CREATE TABLE rejects (
    id INTEGER PRIMARY KEY,
    table_id INTEGER,  -- NULL for a message that no table could take
    time REAL NOT NULL,
    topic TEXT NOT NULL,
    reason TEXT NOT NULL,
    payload BLOB NOT NULL
);
CREATE INDEX rejects_tables ON rejects (table_id);

CREATE TABLE deliveries (
    total INTEGER PRIMARY KEY,  -- messages up to the end of this row
    prints BLOB NOT NULL
);

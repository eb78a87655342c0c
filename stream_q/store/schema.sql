-- Format 3, for SQLite 3.24 or later, with WAL and synchronous=FULL. A change here needs a new
-- format number and a migration. The columns that earlier formats lacked come last.
--
-- commits     The latest commits of all tables, until their changes are filed under each table
-- journal     Each table's transitions, in segments, and its events, such as a rollback
-- labels      The states' labels, in the order of their numbers
-- snapshots   Values and visits, as raw little-endian arrays in `snapshot_parts`
-- solutions   A large plan's last values, as a start for the next solve
-- episodes    The length and return of each finished episode
-- signals     A controller's raw readings, forecasts, commands, steps, modes and predictions
-- sources     What recognises a numbered duplicate, open episodes, and devices' last answers
-- deliveries  What recognises a message that the broker sends again
-- meta        The MQTT session, and any position in a fleet's log

CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE tables (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,  -- NULL while `retrain` is building it
    counters TEXT NOT NULL DEFAULT '{}',
    follows INTEGER,   -- whether it takes the settings that a learner has for all tables
    filed INTEGER,     -- the last of its changes in `commits` that the other SQL tables hold
    tally BLOB,        -- its counts up to there
    figures TEXT
);

CREATE TABLE IF NOT EXISTS commits (
    last INTEGER PRIMARY KEY,  -- the serial number of its last change
    checksum INTEGER NOT NULL,
    contents BLOB NOT NULL,    -- each change's table and length
    changes BLOB NOT NULL
);

CREATE TABLE journal (
    table_id INTEGER NOT NULL,
    entry INTEGER NOT NULL,    -- counts up
    applied INTEGER NOT NULL,  -- the table's transition count after this entry
    time REAL NOT NULL,        -- at its end
    event TEXT,                -- NULL for a segment of transitions
    checksum INTEGER NOT NULL,
    legal BLOB NOT NULL,
    body BLOB NOT NULL,        -- an event's JSON, or a segment's facts
    deflated INTEGER,          -- a bit for each of a segment's blobs
    runs BLOB,
    senders BLOB,
    readings BLOB,
    results BLOB
);
CREATE UNIQUE INDEX journal_entries ON journal (table_id, entry);
CREATE INDEX journal_events ON journal (table_id, entry) WHERE event IS NOT NULL;

CREATE TABLE IF NOT EXISTS signals (
    table_id INTEGER NOT NULL,
    applied INTEGER NOT NULL,  -- the table's transition count when it came
    time REAL NOT NULL,        -- by the controller's clock
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    checksum INTEGER
);
CREATE INDEX IF NOT EXISTS signals_kinds ON signals (table_id, kind);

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
    layout TEXT,   -- the name, type and shape of each array
    base INTEGER,  -- if it has only the rows that changed, the snapshot with the others
    trail BLOB,    -- the latest snapshot's last updates
    outcomes BLOB, -- in some, the counts that a plan is made from
    UNIQUE (table_id, entry)
);
CREATE TABLE snapshot_parts (
    snapshot_id INTEGER NOT NULL,
    part INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (snapshot_id, part)
);

CREATE TABLE IF NOT EXISTS solutions (
    table_id INTEGER PRIMARY KEY,
    entry INTEGER NOT NULL,    -- of the last event before it
    applied INTEGER NOT NULL,
    data BLOB NOT NULL
);

CREATE TABLE episodes (
    table_id INTEGER NOT NULL,
    applied INTEGER NOT NULL,  -- where the last episode of this row ended
    total INTEGER NOT NULL,    -- episodes up to there
    data BLOB NOT NULL,
    deflated INTEGER,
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

CREATE TABLE IF NOT EXISTS pins (
    table_id INTEGER NOT NULL,
    applied INTEGER NOT NULL,  -- the table's transition count when it was pinned
    time REAL NOT NULL,
    name TEXT,                 -- NULL, as the rest, where a pin was taken out
    to_entry INTEGER,
    to_applied INTEGER,
    to_time REAL
);

CREATE TABLE sources (
    table_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    used REAL NOT NULL,
    state TEXT NOT NULL,
    marks BLOB NOT NULL,  -- empty since format 2, whose state holds them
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

-- Tables that are made wherever they are missing. Versions that do not know them ignore them, so the
-- format stays 1.

CREATE TABLE IF NOT EXISTS owners (
    key TEXT PRIMARY KEY, owner TEXT NOT NULL, expires_at REAL NOT NULL
) WITHOUT ROWID;

-- The two columns that daily_totals lacks.
CREATE TABLE IF NOT EXISTS daily_unknowns (
    day TEXT NOT NULL,
    team TEXT NOT NULL,
    key_name TEXT NOT NULL,
    model TEXT NOT NULL,
    upstream TEXT NOT NULL,
    unpriced_requests INTEGER NOT NULL,
    unmetered_requests INTEGER NOT NULL,
    PRIMARY KEY (day, team, key_name, model, upstream)
) WITHOUT ROWID;

-- The holds that are parts of long ones.
CREATE TABLE IF NOT EXISTS long_holds (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, name TEXT NOT NULL) WITHOUT ROWID;

-- The entry is the LongSettlement, as JSON.
CREATE TABLE IF NOT EXISTS long_settlements (
    id TEXT PRIMARY KEY, settler TEXT NOT NULL, settled_at REAL NOT NULL, entry BLOB NOT NULL
);

CREATE TABLE IF NOT EXISTS lapse_notices (text TEXT PRIMARY KEY, due_at REAL NOT NULL) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS top_ups (
    owner TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (owner, record)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS key_details (
    sha256 TEXT PRIMARY KEY, last_used_at REAL, reports INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS deliveries (
    id TEXT PRIMARY KEY,
    webhook TEXT NOT NULL,
    body TEXT NOT NULL,
    keep_until REAL NOT NULL,
    attempts INTEGER NOT NULL,
    due_at REAL
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS deliveries_by_due ON deliveries (webhook, due_at) WHERE due_at IS NOT NULL;

CREATE INDEX IF NOT EXISTS deliveries_by_expiry ON deliveries (keep_until);

-- Each team's batches and files, and the uploads that have begun.
CREATE TABLE IF NOT EXISTS batch_objects (
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    created_at REAL NOT NULL,
    expires_at REAL NOT NULL,
    PRIMARY KEY (scope, id)
);

-- The batches that are still to be charged.
CREATE TABLE IF NOT EXISTS open_batches (key TEXT PRIMARY KEY, record TEXT NOT NULL, due_at REAL NOT NULL);

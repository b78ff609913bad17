-- Times are Unix milliseconds, except that conversations go by the recordings' clock.
-- A port is named by its lasting id, except in the audit trail,
-- which keeps the name that the port had at the time.

CREATE TABLE settings (
    kind  TEXT NOT NULL,
    key   TEXT NOT NULL,
    value TEXT NOT NULL, -- JSON
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;

CREATE TABLE audit (
    id     INTEGER PRIMARY KEY,
    time   INTEGER NOT NULL,
    user   TEXT NOT NULL,
    role   TEXT NOT NULL,
    origin TEXT NOT NULL,
    action TEXT NOT NULL,
    port   TEXT NOT NULL,
    detail TEXT NOT NULL
);

CREATE TABLE events (
    id      INTEGER PRIMARY KEY,
    port    TEXT NOT NULL,
    time    INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    subject TEXT NOT NULL,
    line    TEXT NOT NULL,
    note    TEXT NOT NULL,
    count   INTEGER NOT NULL
);
CREATE INDEX events_port ON events (port, id);
CREATE INDEX events_time ON events (time);

-- The time of the last event that each user has seen on each port.
CREATE TABLE seen (
    port  TEXT NOT NULL,
    user  TEXT NOT NULL,
    time  INTEGER NOT NULL,
    PRIMARY KEY (port, user)
) WITHOUT ROWID;

-- What each user and a model have said, redacted. A scope is a JSON array: its kind, then its ports.
CREATE TABLE conversations (
    id    INTEGER PRIMARY KEY,
    time  INTEGER NOT NULL,
    user  TEXT NOT NULL,
    scope TEXT NOT NULL,
    role  TEXT NOT NULL,
    text  TEXT NOT NULL
);
CREATE INDEX conversations_user ON conversations (user, id);

-- A record is JSON in `data`. The other columns are derived from it, for the indexes alone.
-- `seq` is the order of arrival.

CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE rooms (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL);
CREATE TABLE members (
    room TEXT NOT NULL, user TEXT NOT NULL, name TEXT, joined INTEGER NOT NULL, PRIMARY KEY (room, user)
) WITHOUT ROWID;
CREATE TABLE people (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL);

CREATE TABLE seen (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL, at AS (data ->> 'at'));
CREATE INDEX seen_by_age ON seen (at);

CREATE TABLE deferred (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    room AS (data ->> '$.incoming.event.room'), holds AS (data ->> 'holds')
);
CREATE INDEX deferred_by_room ON deferred (room, holds);

CREATE TABLE threads (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    room AS (data ->> 'room'), root AS (data ->> 'root'), kind AS (data ->> 'kind'),
    parent AS (data ->> 'parent'), touched AS (data ->> 'touched')
);
CREATE INDEX threads_by_root ON threads (root) WHERE root IS NOT NULL;
CREATE INDEX threads_direct ON threads (room) WHERE kind = 'direct';
CREATE INDEX threads_by_parent ON threads (parent) WHERE parent IS NOT NULL;
CREATE INDEX threads_by_age ON threads (touched);

CREATE TABLE actors (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    agent AS (data ->> '$.key.agent'), busy AS (data ->> 'busy'),
    rank AS (data ->> '$.ready.rank'), since AS (data ->> '$.ready.since')
);
CREATE INDEX actors_busy ON actors (seq) WHERE busy;
CREATE INDEX actors_ready ON actors (rank, since) WHERE rank IS NOT NULL;

CREATE TABLE inbox (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    actor AS ((data ->> '$.actor.thread') || '/' || (data ->> '$.actor.agent')),
    state AS (data ->> 'state'),
    said AS (coalesce(data ->> '$.letter.message.event', data ->> '$.letter.slash.event')),
    result AS (data ->> '$.letter.result')
);
CREATE INDEX inbox_by_actor ON inbox (actor, state, said, result);
CREATE INDEX inbox_by_event ON inbox (said) WHERE said IS NOT NULL;

CREATE TABLE tasks (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    thread AS (data ->> 'thread'), ended AS (data ->> 'ended'),
    caller AS ((data ->> '$.caller.actor.thread') || '/' || (data ->> '$.caller.actor.agent')),
    notify AS (data ->> 'notify'),
    assignee AS (coalesce(data ->> '$.assignee.agent', data ->> '$.assignee.peer'))
);
CREATE INDEX tasks_by_thread ON tasks (thread);
CREATE INDEX tasks_by_caller ON tasks (caller, ended, notify) WHERE caller IS NOT NULL;
CREATE INDEX tasks_open ON tasks (assignee) WHERE ended IS NULL;

CREATE TABLE posts (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    state AS (data ->> 'state'), lane AS (data ->> 'lane'), event AS (data ->> 'event'),
    created AS (data ->> 'created')
);
CREATE INDEX posts_pending ON posts (seq) WHERE state = 'pending';
CREATE INDEX posts_pending_by_lane ON posts (lane) WHERE state = 'pending';
CREATE INDEX posts_by_event ON posts (event) WHERE event IS NOT NULL;

CREATE TABLE cards (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    thread AS (data ->> '$.actor.thread'), closed AS (data ->> '$.closed.at')
);
CREATE INDEX cards_by_thread ON cards (thread, closed);
CREATE INDEX cards_open ON cards (seq) WHERE closed IS NULL;

CREATE TABLE claims (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    resource AS (data ->> 'resource'), ended AS (data ->> 'ended'),
    actor AS ((data ->> '$.actor.thread') || '/' || (data ->> '$.actor.agent'))
);
CREATE INDEX claims_by_resource ON claims (resource, ended);
CREATE INDEX claims_by_actor ON claims (actor) WHERE ended IS NULL;

CREATE TABLE timers (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL, at AS (data ->> 'at'));
CREATE INDEX timers_by_time ON timers (at);

CREATE TABLE receipts (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL, at AS (data ->> 'at'));
CREATE INDEX receipts_by_age ON receipts (at);

-- Its id is day/person/agent.
CREATE TABLE usage (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL);

-- The newest rows are never deleted, so `seq` has no gaps and is never used twice.
CREATE TABLE journal (
    seq INTEGER PRIMARY KEY, at INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL, origin TEXT NOT NULL,
    caused_by TEXT, summary TEXT NOT NULL, room TEXT, actor TEXT
);
CREATE INDEX journal_by_room ON journal (room, seq) WHERE room IS NOT NULL;

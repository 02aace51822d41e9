CREATE TABLE landings (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, data TEXT NOT NULL,
    thread AS (data ->> '$.author.thread'), ended AS (data ->> 'ended'),
    queue AS (data ->> '$.change.queue')
);
CREATE INDEX landings_by_thread ON landings (thread);
CREATE INDEX landings_open ON landings (queue) WHERE ended IS NULL;

-- A landing's outcome is awaited as a task's result is.
DROP INDEX inbox_by_actor;
ALTER TABLE inbox DROP COLUMN result;
ALTER TABLE inbox ADD COLUMN result AS (coalesce(data ->> '$.letter.result', data ->> '$.letter.landing'));
CREATE INDEX inbox_by_actor ON inbox (actor, state, said, result);

-- The schema of github.com/agentstorage/agentstorage/postgres, version 1.

CREATE TABLE agentstorage_schema (version integer NOT NULL);
INSERT INTO agentstorage_schema VALUES (1);

-- One row for each log. An append does not update it.
CREATE TABLE agentstorage_logs (
    prefix       text COLLATE "C" NOT NULL,
    id           bytea            NOT NULL, -- UTF-8, which may contain NUL
    generation   bigint           NOT NULL UNIQUE, -- random; changes when the entries are replaced
    is_replaced  boolean          NOT NULL, -- false in the first generation
    modified     timestamptz      NOT NULL, -- applies while the log ends at modified_seq
    modified_seq bigint           NOT NULL,
    metadata     text,
    PRIMARY KEY (prefix, id)
);

CREATE TABLE agentstorage_entries (
    generation bigint      NOT NULL,
    seq        bigint      NOT NULL, -- 1, 2, 3, ... without gaps
    tag        bigint      NOT NULL, -- random; shared by the entries of one write
    created    timestamptz NOT NULL,
    entry      text        NOT NULL, -- JSON; jsonb would reorder its keys
    PRIMARY KEY (generation, seq)
);

-- The generations that large replacements are still writing.
CREATE TABLE agentstorage_staged (
    prefix     text COLLATE "C" NOT NULL,
    id         bytea            NOT NULL,
    generation bigint           NOT NULL,
    updated    timestamptz      NOT NULL,
    PRIMARY KEY (prefix, id, generation)
);

-- Each log with its last entry's position and its modification time.
CREATE VIEW agentstorage_heads WITH (security_invoker = true) AS
SELECT l.prefix, l.id, l.generation, l.is_replaced, l.metadata,
       coalesce(e.seq, 0) AS end_seq,
       coalesce(e.tag, 0) AS end_tag,
       CASE WHEN e.seq > l.modified_seq THEN e.created ELSE l.modified END AS modified
FROM agentstorage_logs l
LEFT JOIN LATERAL (
    SELECT seq, tag, created FROM agentstorage_entries
    WHERE generation = l.generation ORDER BY seq DESC LIMIT 1
) e ON true;

-- Acquires a log's write lock until the transaction ends, and makes its commit
-- durable. The SET clause restores the caller's lock_timeout on return.
CREATE FUNCTION agentstorage_lock(lock_key bigint, timeout_ms integer) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(lock_key) THEN
        PERFORM set_config('lock_timeout', timeout_ms::text, true);
        PERFORM pg_advisory_xact_lock(lock_key);
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN true;
END $$;

-- The SET clauses of the next two functions keep a plan that was cached while
-- the tables were small from scanning them once they are large.

-- Appends new_entries and returns the last seq, provided that the log is in
-- base_generation and ends at (base_seq, base_tag), or at most max_gap entries
-- later with no entry of new_tag among them. Otherwise it returns NULL.
CREATE FUNCTION agentstorage_append(
    log_prefix text, log_id bytea, lock_key bigint, timeout_ms integer,
    base_generation bigint, base_seq bigint, base_tag bigint, max_gap bigint,
    new_tag bigint, new_entries text[]
) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    locked_at timestamptz;
    head record;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN NULL; -- the snapshot would predate the lock
    END IF;
    IF current_setting('synchronous_commit') = 'off' OR NOT pg_try_advisory_xact_lock(lock_key) THEN
        PERFORM agentstorage_lock(lock_key, timeout_ms);
    END IF;
    locked_at := clock_timestamp();
    SELECT generation, end_seq, end_tag INTO head
    FROM agentstorage_heads WHERE prefix = log_prefix AND id = log_id;
    IF head.generation IS DISTINCT FROM base_generation THEN
        RETURN NULL;
    END IF;
    IF head.end_seq <> base_seq OR head.end_tag <> base_tag THEN
        IF head.end_seq - base_seq NOT BETWEEN 1 AND max_gap THEN
            RETURN NULL;
        END IF;
        PERFORM FROM agentstorage_entries WHERE generation = base_generation AND seq > base_seq AND tag = new_tag;
        IF FOUND THEN
            RETURN NULL;
        END IF;
    END IF;
    IF cardinality(new_entries) = 1 THEN -- cheaper than unnest
        INSERT INTO agentstorage_entries VALUES (base_generation, head.end_seq + 1, new_tag, locked_at, new_entries[1]);
    ELSE
        INSERT INTO agentstorage_entries
        SELECT base_generation, head.end_seq + n.ordinality, new_tag, locked_at, n.entry
        FROM unnest(new_entries) WITH ORDINALITY AS n(entry, ordinality);
    END IF;
    RETURN head.end_seq + cardinality(new_entries);
END $$;

-- Reads the last max_count entries in (after_seq, last_seq], and stops early
-- once it has max_bytes. Being STABLE, it reads from one snapshot.
--
-- The first row is the log's head, and a missing log has no rows. The next row
-- is the entry that precedes the result, if any, without its text.
CREATE FUNCTION agentstorage_read(
    log_prefix text, log_id bytea, after_seq bigint, last_seq bigint, max_count bigint, max_bytes bigint
) RETURNS TABLE (seq bigint, tag bigint, entry text, generation bigint, is_replaced boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    head record;
BEGIN
    SELECT h.generation, h.is_replaced, h.end_seq, h.end_tag INTO head
    FROM agentstorage_heads h WHERE h.prefix = log_prefix AND h.id = log_id;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    seq := head.end_seq;
    tag := head.end_tag;
    generation := head.generation;
    is_replaced := head.is_replaced;
    RETURN NEXT;
    generation := NULL;
    is_replaced := NULL;
    last_seq := least(last_seq, head.end_seq);
    after_seq := greatest(after_seq, last_seq - max_count);
    IF after_seq >= head.end_seq THEN -- the head is the preceding entry
        RETURN;
    END IF;
    FOR seq, tag, entry IN
        SELECT e.seq, e.tag, CASE WHEN e.seq > after_seq THEN e.entry END FROM agentstorage_entries e
        WHERE e.generation = head.generation AND e.seq BETWEEN after_seq AND last_seq ORDER BY e.seq
    LOOP
        RETURN NEXT;
        max_bytes := max_bytes - coalesce(octet_length(entry), 0);
        EXIT WHEN max_bytes <= 0;
    END LOOP;
END $$;

-- A log with metadata and two writes. Its last entry gives its modification time.
INSERT INTO agentstorage_logs VALUES
    ('chats', convert_to('user-7/chat-42', 'UTF8'), 101, false, '2026-01-02 03:04:05Z', 0, '{"title":"Trip","archived":false}');
INSERT INTO agentstorage_entries VALUES
    (101, 1, 11, '2026-01-02 03:04:06Z', '{"role":"user","content":"Café?"}'),
    (101, 2, 11, '2026-01-02 03:04:06Z', '{"z":1.0,"a":"\u0000"}'),
    (101, 3, 12, '2026-01-02 03:04:07.123456Z', 'null');

-- A replaced log, whose ID is a, NUL, %_'"\ and é. Its own row gives its modification time.
INSERT INTO agentstorage_logs VALUES
    ('chats', '\x6100255f27225cc3a9', 9223372036854775807, true, '2026-02-03 04:05:06Z', 1, NULL);
INSERT INTO agentstorage_entries VALUES
    (9223372036854775807, 1, 13, '2026-01-01 00:00:00Z', '"summary"');

-- A log with metadata and no entries.
INSERT INTO agentstorage_logs VALUES
    ('chats', convert_to('empty', 'UTF8'), 102, false, '2026-03-04 05:06:07Z', 0, '{"title":"New"}');

-- An unfinished replacement, and a log with the same ID in another catalog.
INSERT INTO agentstorage_staged VALUES ('chats', convert_to('user-7/chat-42', 'UTF8'), 103, '2026-01-03 00:00:00Z');
INSERT INTO agentstorage_logs VALUES
    ('other', convert_to('user-7/chat-42', 'UTF8'), 104, false, '2026-01-03 00:00:00Z', 0, NULL);
INSERT INTO agentstorage_entries VALUES
    (103, 1, 14, '2026-01-03 00:00:00Z', '"staged"'),
    (104, 1, 15, '2026-01-03 00:00:00Z', '"other"');

"""The tables of a PostgreSQL store, and the statements on them.

Every write but a restore is one statement, so a frozen client holds no lock.
"""

from collections.abc import Collection, Sequence

from rota.eventstore.checks import FORMAT_VERSION, HASH_BYTES, SEPARATOR
from rota.eventstore.contract import ONE_DIGEST, ONE_RUN, TRIM_ENTRIES
from rota.eventstore.entry import Attachment, Entry, Piece, Tip
from rota.eventstore.rows import columns, escape, piece_columns

CHANNEL = "rota"

_FORMAT_1 = """
CREATE TABLE rota.store (format integer NOT NULL, salt bytea NOT NULL);
ALTER TABLE rota.store REPLICA IDENTITY FULL;
INSERT INTO rota.store
VALUES (1, sha256(
    uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())));

CREATE TABLE rota.entries (
    position bigint PRIMARY KEY,
    time_us bigint NOT NULL,
    type text COLLATE "C" NOT NULL,
    subjects json NOT NULL,
    causes json NOT NULL,
    actor text NOT NULL,
    ends_commit boolean NOT NULL,
    payload text NOT NULL,
    hash bytea NOT NULL
);
CREATE INDEX entries_by_time ON rota.entries (time_us, position);
CREATE INDEX entries_by_type ON rota.entries (type, position);

CREATE TABLE rota.subjects (
    subject text COLLATE "C", position bigint, PRIMARY KEY (subject, position)
);

CREATE TABLE rota.attachments (
    digest text COLLATE "C" PRIMARY KEY, owner text COLLATE "C" NOT NULL, content bytea NOT NULL
);
CREATE INDEX attachments_by_owner ON rota.attachments (owner);

CREATE TABLE rota.snapshots (position bigint PRIMARY KEY, chunks bytea[] NOT NULL);
ALTER TABLE rota.snapshots ALTER chunks SET STORAGE EXTERNAL;

CREATE TABLE rota.lease (holder text, token bigint, expires timestamptz);
ALTER TABLE rota.lease REPLICA IDENTITY FULL;
INSERT INTO rota.lease DEFAULT VALUES;

CREATE TABLE rota.heartbeats (name text COLLATE "C" PRIMARY KEY, time_us bigint NOT NULL);
"""

# These only add, so that a process of the first release that has the store open can go on.
_FORMAT_2 = """
CREATE TABLE rota.output (
    run bigint,
    owner text COLLATE "C" NOT NULL,
    stream text COLLATE "C",
    start bigint NOT NULL,
    stop bigint,
    keep bigint NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (run, stream, stop)
);
CREATE INDEX output_by_owner ON rota.output (owner);

CREATE TABLE rota.erasures (owner text COLLATE "C" PRIMARY KEY, position bigint NOT NULL);

CREATE TABLE rota.leftovers (
    position bigint PRIMARY KEY, time_us bigint NOT NULL, owner text COLLATE "C" NOT NULL
);
CREATE INDEX leftovers_by_owner ON rota.leftovers (owner, position);

CREATE TABLE rota.base (
    position bigint PRIMARY KEY,
    location text NOT NULL,
    catalogue bytea NOT NULL,
    state bytea NOT NULL
);
ALTER TABLE rota.base ALTER catalogue SET STORAGE EXTERNAL, ALTER state SET STORAGE EXTERNAL;
INSERT INTO rota.base VALUES (0, '', '', '');
"""

_LOCK = int.from_bytes(b"Rota")
# An erasure must see every piece that did not see it. Other appends never wait for output.
_LOCK_OUTPUT = f"PERFORM pg_advisory_xact_lock({_LOCK}, 1);"

_ERASE = f"""
    {_LOCK_OUTPUT}
    DELETE FROM rota.attachments WHERE owner = ANY (erase);
    DELETE FROM rota.output WHERE owner = ANY (erase);
    DELETE FROM rota.attachments WHERE digest = ANY (ARRAY(
        SELECT substr(name, {len(ONE_DIGEST) + 1}) FROM unnest(erase) AS name
        WHERE starts_with(name, '{ONE_DIGEST}')));
    DELETE FROM rota.output WHERE run = ANY (ARRAY(
        SELECT substr(name, {len(ONE_RUN) + 1})::bigint FROM unnest(erase) AS name
        WHERE starts_with(name, '{ONE_RUN}')));
    INSERT INTO rota.erasures SELECT DISTINCT name, after_position FROM unnest(erase) AS name
    WHERE NOT starts_with(name, '{ONE_DIGEST}') AND NOT starts_with(name, '{ONE_RUN}')
    ON CONFLICT (owner) DO UPDATE SET position = excluded.position;
"""

_OUTPUT_FUNCTION = f"""
CREATE FUNCTION rota.add_output(
    runs bigint[], owners text[], streams text[], starts bigint[], stops bigint[], keeps bigint[],
    contents bytea[]
) RETURNS void LANGUAGE plpgsql AS $add$
DECLARE
    piece rota.output;
BEGIN
    {_LOCK_OUTPUT}
    FOR piece IN SELECT * FROM unnest(runs, owners, streams, starts, stops, keeps, contents) LOOP
        CONTINUE WHEN EXISTS (SELECT FROM rota.output
                       WHERE run = piece.run AND stream = piece.stream AND stop > piece.start)
            OR EXISTS (SELECT FROM rota.erasures
                       WHERE owner = piece.owner AND position >= piece.run);
        DELETE FROM rota.output
        WHERE run = piece.run AND stream = piece.stream AND stop <= piece.stop - piece.keep;
        INSERT INTO rota.output VALUES (piece.*);
    END LOOP;
END $add$;
"""

# Writers take turns on the one row of rota.store, so positions become visible in order.
_APPEND_FUNCTION = f"""
CREATE OR REPLACE FUNCTION rota.append(
    after_position bigint, after_hash bytea,
    positions bigint[], times bigint[], types text[], subject_lists text[], cause_lists text[],
    actors text[], commit_ends boolean[], payloads text[], hashes bytea[],
    digests text[], owners text[], contents bytea[], erase text[]
) RETURNS boolean LANGUAGE plpgsql AS $append$
DECLARE
    tip record;
BEGIN
    PERFORM FROM rota.store FOR UPDATE;
    SELECT position, hash INTO tip FROM rota.entries ORDER BY position DESC LIMIT 1;
    IF coalesce(tip.position, 0) <> after_position
        OR coalesce(tip.hash, decode(repeat('00', {HASH_BYTES}), 'hex')) <> after_hash THEN
        RETURN false;
    END IF;
    INSERT INTO rota.entries SELECT * FROM unnest(
        positions, times, types, subject_lists::json[], cause_lists::json[], actors, commit_ends,
        payloads, hashes);
    INSERT INTO rota.subjects
    SELECT DISTINCT json_array_elements_text(listed::json), place
    FROM unnest(subject_lists, positions) AS added (listed, place);
    IF cardinality(erase) > 0 THEN
        {_ERASE}
    END IF;
    INSERT INTO rota.attachments SELECT * FROM unnest(digests, owners, contents)
    ON CONFLICT DO NOTHING;
    NOTIFY {CHANNEL};
    RETURN true;
END $append$;
"""

_SCHEMA_OID = "(SELECT oid FROM pg_namespace WHERE nspname = 'rota')"

# The new tables get the owner and the grants of the old, so that every role can do what it could.
_TO_FORMAT_2 = f"""
{_FORMAT_2}
{_OUTPUT_FUNCTION}
{_APPEND_FUNCTION}
EXECUTE (
    SELECT string_agg(format('ALTER TABLE rota.%I OWNER TO %s', name, relowner::regrole), ';')
    FROM pg_class, unnest(ARRAY['output', 'erasures', 'leftovers', 'base']) AS name
    WHERE oid = 'rota.attachments'::regclass);
EXECUTE (
    SELECT coalesce(string_agg(format(
        'GRANT %s ON rota.output, rota.erasures, rota.leftovers, rota.base TO %s', privilege_type,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), ';'), '')
    FROM pg_class, aclexplode(relacl) WHERE oid = 'rota.entries'::regclass);
ALTER TABLE rota.store REPLICA IDENTITY FULL;
UPDATE rota.store SET format = {FORMAT_VERSION};
"""

MIGRATE = f"""
DO $migrate$ BEGIN
    PERFORM pg_advisory_xact_lock({_LOCK});
    IF (SELECT format FROM rota.store) = 1 THEN
        {_TO_FORMAT_2}
    END IF;
END $migrate$
"""

FORMAT = "SELECT format FROM rota.store"

CREATE = f"""
DO $create$ BEGIN
    PERFORM pg_advisory_xact_lock({_LOCK});
    IF {_SCHEMA_OID} IS NULL THEN
        CREATE SCHEMA rota;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = {_SCHEMA_OID}) THEN
        {_FORMAT_1}
        {_TO_FORMAT_2}
    END IF;
END $create$
"""

SURVEY = f"""
SELECT current_setting('server_encoding'),
       ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = {_SCHEMA_OID})
"""

# A page should walk an index and stop, also before a young table has statistics. With that, a plan
# can be kept, but for a page, whose filters differ too much.
READER_SETTINGS = """
SELECT set_config(name, 'off', false), set_config('plan_cache_mode', 'auto', false)
FROM unnest(ARRAY['enable_seqscan', 'enable_bitmapscan', 'enable_sort']) AS name
"""

_APPEND_TYPES = (
    "bigint bytea bigint[] bigint[] text[] text[] text[] text[] boolean[] text[] bytea[]"
    " text[] text[] bytea[] text[]"
)
_APPEND_PARAMETERS = (f"${n}::{type}" for n, type in enumerate(_APPEND_TYPES.split(), 1))
APPEND = f"SELECT rota.append({', '.join(_APPEND_PARAMETERS)})"

ADD_OUTPUT = """
SELECT rota.add_output(
    $1::bigint[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bytea[])
"""

READ_OUTPUT = """
SELECT owner, start, stop, keep, content FROM rota.output
WHERE run = $1 AND stream = $2 AND stop > $3 ORDER BY stop
"""

# A repeat of one that landed matches too.
CUT = """
WITH begun AS (
    INSERT INTO rota.entries
    SELECT $1::bigint, $2::bigint, $3::text, $4::text::json, $5::text::json, $6::text, $7::boolean,
           $8::text, $9::bytea
    WHERE NOT EXISTS (SELECT FROM rota.entries) RETURNING position, subjects
), indexed AS (
    INSERT INTO rota.subjects
    SELECT DISTINCT json_array_elements_text(subjects), position FROM begun
)
UPDATE rota.base SET position = $1, location = $10, catalogue = $11, state = $12
WHERE (position = $13 OR (position = $1 AND catalogue = $11)) AND (
    EXISTS (SELECT FROM begun)
    OR EXISTS (SELECT FROM rota.entries WHERE position = $1 AND hash = $9))
RETURNING true
"""

TRIM = f"""
WITH bounds AS (
    SELECT position AS cut,
           least(position, (SELECT min(position) FROM rota.entries) + {TRIM_ENTRIES}) AS kept
    FROM rota.base
), gone AS (
    DELETE FROM rota.entries WHERE position < (SELECT kept FROM bounds)
    AND position >= (SELECT kept FROM bounds) - {TRIM_ENTRIES} RETURNING position, subjects
), unlisted AS (
    DELETE FROM rota.subjects WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM rota.subjects WHERE subject = name AND position = gone.position)
        FROM gone, json_array_elements_text(gone.subjects) AS name))
), snapshots AS (
    DELETE FROM rota.snapshots WHERE position < (SELECT kept FROM bounds)
), erasures AS (
    DELETE FROM rota.erasures WHERE owner = ANY (ARRAY(
        SELECT owner FROM rota.erasures WHERE position < (SELECT kept FROM bounds WHERE kept = cut)
        FOR UPDATE SKIP LOCKED))
)
SELECT kept < cut FROM bounds
"""

HOLDINGS = """
SELECT owner, (SELECT max(position) FROM rota.leftovers WHERE owner = held.owner), digest, run
FROM (
    SELECT owner, digest, NULL::bigint AS run FROM rota.attachments
    WHERE owner = ANY (ARRAY(SELECT json_array_elements_text($1::json)))
    UNION SELECT owner, NULL, run FROM rota.output
    WHERE owner = ANY (ARRAY(SELECT json_array_elements_text($1::json)))
) AS held
"""

OWNERS = """
SELECT owner FROM rota.attachments WHERE owner BETWEEN $1 AND $2
UNION SELECT owner FROM rota.output WHERE owner BETWEEN $1 AND $2 ORDER BY 1
"""

CHANGE_LEFTOVERS = """
WITH dropped AS (
    DELETE FROM rota.leftovers
    WHERE position = ANY (ARRAY(SELECT json_array_elements_text($2::json)::bigint))
)
INSERT INTO rota.leftovers
SELECT (value ->> 0)::bigint, (value ->> 1)::bigint, value ->> 2
FROM json_array_elements($1::json) ORDER BY 1
ON CONFLICT (position) DO UPDATE SET time_us = excluded.time_us, owner = excluded.owner
"""

_APART = f"chr({ord(SEPARATOR)})"
PAGE = f"""
    count(*), textsend(string_agg(position::text, ',')), textsend(string_agg(time_us::text, ',')),
    textsend(string_agg(type, {_APART})), textsend(string_agg(subjects::text, {_APART})),
    textsend(string_agg(causes::text, {_APART})), textsend(string_agg(actor, {_APART})),
    textsend(string_agg(ends_commit::int::text, ',')), textsend(string_agg(payload, {_APART})),
    textsend(string_agg(encode(hash, 'hex'), {_APART}))
"""

FIRST_INDEX_FAULT = """
SELECT min(position) FROM (
    SELECT position, subject COLLATE "C", true AS listed FROM rota.entries,
    json_array_elements_text(CASE json_typeof(subjects) WHEN 'array' THEN subjects END) AS subject
) AS log
FULL JOIN (SELECT position, subject, true AS indexed FROM rota.subjects) AS index
USING (position, subject)
WHERE listed IS NULL OR indexed IS NULL
"""

# A holder's session has the advisory lock on its token, so getting that lock proves it gone.
# A refusal matches no row, and therefore locks and writes nothing.
HOLD_LEASE = """
UPDATE rota.lease
SET holder = $1, token = $2, expires = clock_timestamp() + make_interval(secs => $3)
WHERE holder IS NULL OR holder = $1 OR expires <= clock_timestamp()
   OR (token <> $2 AND pg_try_advisory_xact_lock_shared(token))
RETURNING true
"""

SAVE_SNAPSHOT = """
INSERT INTO rota.snapshots VALUES ($1, $2)
ON CONFLICT (position) DO UPDATE SET chunks = excluded.chunks
"""

# In order of name, so that two of these cannot deadlock.
BEAT = """
INSERT INTO rota.heartbeats SELECT key, value::bigint FROM json_each_text($1::json) ORDER BY key
ON CONFLICT (name) DO UPDATE SET time_us = excluded.time_us
"""

FORGET_HEARTBEATS = """
DELETE FROM rota.heartbeats WHERE name IN (
    SELECT name FROM rota.heartbeats WHERE name IN (SELECT json_array_elements_text($1::json))
    FOR UPDATE SKIP LOCKED)
"""


def append_arguments(
    after: Tip, entries: Sequence[Entry], attachments: Sequence[Attachment], erase: Collection[str]
) -> tuple[object, ...]:
    rows = [(*columns(entry), entry.payload.decode(), entry.hash) for entry in entries]
    lists = (
        *(map(list, zip(*rows, strict=True)) if rows else [[]] * len(Entry.__struct_fields__)),
        [escape(attachment.digest) for attachment in attachments],
        [escape(attachment.owner) for attachment in attachments],
        [attachment.content for attachment in attachments],
        [escape(owner) for owner in erase],
    )
    return (after.position, after.hash, *(each or None for each in lists))  # [] has no type


def output_arguments(pieces: Sequence[Piece]) -> list[list[object]]:
    rows = [(*piece_columns(piece), piece.content) for piece in pieces]
    return [list(column) for column in zip(*rows, strict=True)]


def select_page(until: str, *, by_subject: bool, by_type: bool, newest_first: bool) -> str:
    """The query for a page. $1 is after, $3 the limit, and each filter used follows from $5."""
    in_range = f"position > $1 AND position <= {until}"
    direction = "DESC" if newest_first else "ASC"
    first = f"ORDER BY position {direction} LIMIT $3"
    if by_subject:
        # OFFSET 0 makes it look each entry up, whatever the planner believes about the tables.
        return f"""
            SELECT entry.* FROM (SELECT position AS place FROM rota.subjects
                                 WHERE subject = $5 AND {in_range}) AS chosen,
            LATERAL (SELECT * FROM rota.entries WHERE position = place OFFSET 0) AS entry
            {"WHERE type = ANY ($6::text[])" if by_type else ""}
            ORDER BY place {direction} LIMIT $3
        """
    if by_type:
        return f"""
            SELECT entry.* FROM unnest($5::text[]) AS wanted,
            LATERAL (SELECT * FROM rota.entries WHERE type = wanted AND {in_range} {first}) AS entry
            {first}
        """
    return f"SELECT * FROM rota.entries WHERE {in_range} {first}"

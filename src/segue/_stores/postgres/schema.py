"""The tables and functions of a PostgreSQL store, and how a schema is brought up to this format.

Each write is one call of a function. That is one round trip, and it leaves no transaction open for a frozen client to
hold locks with. Each starts by locking its lease's row, so a takeover and a write can never overlap.
"""

from typing import Any

from psycopg import AsyncConnection, errors, sql

from ..._kernel.errors import StoreError
from ..common import newer

_TABLES = """
CREATE TABLE segue_format (version integer NOT NULL);
INSERT INTO segue_format VALUES (0);
CREATE TABLE conversations (
    id text COLLATE "C" PRIMARY KEY, status text, agent text, owner text, metadata text,
    created float8, updated float8, turns bigint, pending text, deadline float8);
CREATE TABLE events (
    conversation text COLLATE "C", seq bigint, at float8 NOT NULL, kind text NOT NULL, label text NOT NULL,
    body text, salt bytea NOT NULL, hash bytea NOT NULL, PRIMARY KEY (conversation, seq));
CREATE TABLE blobs (
    conversation text COLLATE "C", digest text, data bytea NOT NULL, PRIMARY KEY (conversation, digest));
CREATE TABLE leases (
    id text COLLATE "C" PRIMARY KEY, holder bigint NOT NULL, token bigint NOT NULL, expires timestamptz NOT NULL,
    interrupt bigint);
CREATE INDEX by_age ON conversations (updated, id);
CREATE INDEX by_status ON conversations (status, updated, id);
CREATE INDEX by_owner ON conversations (owner, updated, id);
CREATE INDEX by_pending ON conversations (updated, id) WHERE pending IS NOT NULL;
CREATE INDEX by_deadline ON conversations (deadline) WHERE deadline IS NOT NULL;
"""

# A holder keeps an advisory lock on its own number for as long as it is connected. If that is free, it has died.
_FUNCTIONS = """
CREATE FUNCTION is_live(lease leases) RETURNS boolean LANGUAGE sql AS $$
    SELECT lease.expires > clock_timestamp() AND NOT pg_try_advisory_xact_lock_shared(lease.holder)
$$;

CREATE FUNCTION acquire(_id text, _holder bigint, _token bigint, _seconds float8)
RETURNS TABLE (seq bigint, hash bytea) LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    INSERT INTO leases AS old VALUES (_id, _holder, _token, clock_timestamp() + _seconds * interval '1 second')
    ON CONFLICT (id) DO UPDATE SET holder = _holder, token = _token, expires = excluded.expires, interrupt = NULL
    WHERE old.holder = _holder OR NOT is_live(old);
    IF FOUND THEN
        RETURN QUERY SELECT e.seq, e.hash FROM events e WHERE e.conversation = _id ORDER BY e.seq DESC LIMIT 1;
        IF NOT FOUND THEN RETURN QUERY SELECT 0::bigint, ''::bytea; END IF;
    END IF;
END $$;

CREATE FUNCTION holds(_id text, _token bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM leases WHERE id = _id AND token = _token AND expires > clock_timestamp() FOR UPDATE;
    RETURN FOUND;
END $$;

CREATE FUNCTION append(
    _id text, _token bigint, _sync boolean, _erase boolean, _after bigint,
    _at float8[], _kind text[], _label text[], _body bytea[], _salt bytea[], _hash bytea[],
    _digest text[], _data bytea[],
    _status text, _agent text, _owner text, _metadata text, _created float8, _updated float8, _turns bigint,
    _pending text, _deadline float8
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT holds(_id, _token) THEN RETURN false; END IF;
    IF _after != coalesce((SELECT seq FROM events WHERE conversation = _id ORDER BY seq DESC LIMIT 1), 0) THEN
        RETURN false;
    END IF;
    IF NOT _sync THEN SET LOCAL synchronous_commit = off; END IF;
    IF _erase THEN
        UPDATE events SET salt = sha256(salt || convert_to(body, 'UTF8')), body = NULL
        WHERE conversation = _id AND body IS NOT NULL;
        DELETE FROM blobs WHERE conversation = _id;
    END IF;
    INSERT INTO events SELECT _id, _after + n, at, kind, label, convert_from(body, 'UTF8'), salt, hash
    FROM unnest(_at, _kind, _label, _body, _salt, _hash) WITH ORDINALITY AS r(at, kind, label, body, salt, hash, n);
    IF cardinality(_digest) > 0 THEN
        INSERT INTO blobs SELECT _id, * FROM unnest(_digest, _data) ON CONFLICT DO NOTHING;
    END IF;
    IF _status IS NOT NULL THEN
        INSERT INTO conversations
        VALUES (_id, _status, _agent, _owner, _metadata, _created, _updated, _turns, _pending, _deadline)
        ON CONFLICT (id) DO UPDATE SET status = _status, agent = _agent, owner = _owner, metadata = _metadata,
            created = _created, updated = _updated, turns = _turns, pending = _pending, deadline = _deadline;
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION remove(_id text, _token bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT holds(_id, _token) THEN RETURN false; END IF;
    DELETE FROM events WHERE conversation = _id;
    DELETE FROM blobs WHERE conversation = _id;
    DELETE FROM conversations WHERE id = _id;
    RETURN true;
END $$;
"""

_MAIL = """
CREATE TABLE mail (
    ticket text COLLATE "C" PRIMARY KEY, conversation text COLLATE "C" NOT NULL, is_verb boolean NOT NULL,
    posted timestamptz NOT NULL DEFAULT clock_timestamp(), arrived bigint NOT NULL, request bytea, sender text NOT NULL,
    taker text, admitted bigint, cancelled boolean NOT NULL DEFAULT false, answer bytea);
CREATE INDEX mail_by_conversation ON mail (conversation);

CREATE FUNCTION post(_ticket text, _id text, _is_verb boolean, _request bytea, _sender text, _room bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF _is_verb THEN
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), hashtext(_id));
        IF EXISTS (SELECT FROM mail WHERE ticket = _ticket) THEN RETURN true; END IF;
        IF _room = 0 AND EXISTS (SELECT FROM leases WHERE id = _id AND is_live(leases)) THEN RETURN false; END IF;
        -- An old verb that nobody took may be one whose sender died before it told Temporal.
        IF _room < (SELECT count(*) FROM mail WHERE conversation = _id AND is_verb AND answer IS NULL
                    AND (taker IS NOT NULL OR posted > now() - interval '1 minute')) THEN RETURN false; END IF;
    END IF;
    INSERT INTO mail (ticket, conversation, is_verb, request, sender, arrived)
    SELECT _ticket, _id, _is_verb, _request, _sender, coalesce(max(seq), 0) FROM events WHERE conversation = _id
    ON CONFLICT DO NOTHING;
    RETURN true;
END $$;

CREATE FUNCTION writes(_id text, _token bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT holds(_id, _token) THEN RETURN false; END IF;
    RETURN (SELECT is_live(leases) FROM leases WHERE id = _id);
END $$;
"""

# The first `append` stays as it is, so that a process of the release before can finish its turns during a deploy.
# A receipt outlives its letter, so that a deposit whose answer was lost can be sent again even if the letter was taken.
_LETTERS = """
CREATE TABLE letters (
    conversation text COLLATE "C", number bigint GENERATED ALWAYS AS IDENTITY, letter bytea NOT NULL,
    PRIMARY KEY (conversation, number));
CREATE TABLE receipts (token uuid PRIMARY KEY, number bigint NOT NULL, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX receipts_by_age ON receipts (at);
ALTER TABLE conversations ADD wake float8, ADD operator text, ADD waiting float8, ADD tasks bigint DEFAULT 0,
    ADD due float8 GENERATED ALWAYS AS (least(deadline, wake)) STORED;
DROP INDEX by_deadline;
CREATE INDEX by_due ON conversations (due, id) WHERE due IS NOT NULL;
CREATE INDEX by_operator ON conversations (operator, updated, id) WHERE operator IS NOT NULL;
CREATE INDEX by_waiting ON conversations (updated, id) WHERE waiting IS NOT NULL;
CREATE INDEX by_tasks ON conversations (updated, id) WHERE tasks > 0;

CREATE FUNCTION deposit(_id text, _letter bytea, _token uuid) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE _number bigint;
BEGIN
    -- Held until the commit, so that a conversation's letters appear in the order of their numbers.
    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), hashtext(_id));
    SELECT number INTO _number FROM receipts WHERE token = _token;
    IF FOUND THEN RETURN _number; END IF;
    INSERT INTO letters (conversation, letter) VALUES (_id, _letter) RETURNING number INTO _number;
    INSERT INTO receipts VALUES (_token, _number);
    DELETE FROM receipts WHERE token = ANY (ARRAY(
        SELECT token FROM receipts WHERE at < now() - interval '1 day' ORDER BY at LIMIT 8 FOR UPDATE SKIP LOCKED));
    RETURN _number;
END $$;

CREATE FUNCTION append(
    _id text, _token bigint, _sync boolean, _erase boolean, _after bigint,
    _at float8[], _kind text[], _label text[], _body bytea[], _salt bytea[], _hash bytea[],
    _digest text[], _data bytea[], _taken bigint[],
    _status text, _agent text, _owner text, _metadata text, _created float8, _updated float8, _turns bigint,
    _pending text, _deadline float8, _wake float8, _operator text, _waiting float8, _tasks bigint
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT append(_id, _token, _sync, _erase, _after, _at, _kind, _label, _body, _salt, _hash, _digest, _data,
                  NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL) THEN RETURN false; END IF;
    IF _erase OR cardinality(_taken) > 0 THEN
        DELETE FROM letters WHERE conversation = _id AND (_erase OR number = ANY (_taken));
    END IF;
    IF _status IS NOT NULL THEN
        INSERT INTO conversations
        VALUES (_id, _status, _agent, _owner, _metadata, _created, _updated, _turns, _pending, _deadline,
                _wake, _operator, _waiting, _tasks)
        ON CONFLICT (id) DO UPDATE SET status = _status, agent = _agent, owner = _owner, metadata = _metadata,
            created = _created, updated = _updated, turns = _turns, pending = _pending, deadline = _deadline,
            wake = _wake, operator = _operator, waiting = _waiting, tasks = _tasks;
    END IF;
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION remove(_id text, _token bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT holds(_id, _token) THEN RETURN false; END IF;
    DELETE FROM events WHERE conversation = _id;
    DELETE FROM blobs WHERE conversation = _id;
    DELETE FROM letters WHERE conversation = _id;
    DELETE FROM conversations WHERE id = _id;
    RETURN true;
END $$;
"""

MIGRATIONS: list[str] = [_TABLES + _FUNCTIONS, _MAIL, _LETTERS]
"""Entry n takes a schema from format n to n + 1. Add to the end, and never change one that was released."""

_MIGRATING = int.from_bytes(b"segue")


async def prepare(db: AsyncConnection[Any], schema: str, name: str, *, create: bool) -> bool:
    """Check that the schema is a store, and bring it up to date. One that is refused is left as it was.

    False means that it is from before there were letters, and that this connection may read it but not migrate it.
    """
    if db.info.parameter_status("server_encoding") != "UTF8":
        raise StoreError(f"The database {name} is not encoded in UTF8. Create one with ENCODING 'UTF8'.")
    found = await _format(db, schema, name)
    if found == len(MIGRATIONS):
        return True
    if not found and not create:
        raise StoreError(f"There is no store in schema {schema!r} of {name}. Check the URL.")
    # The lock comes before the transaction, which then starts with a fresh view of the catalogue.
    await db.execute("SELECT pg_advisory_lock(%s::bigint + hashtext(%s))", (_MIGRATING, schema))
    current = True
    try:
        await _migrate(db, schema, name)
    except (errors.ReadOnlySqlTransaction, errors.InsufficientPrivilege):
        if not 0 < found <= MIGRATIONS.index(_LETTERS):
            raise
        current = False
    await db.execute("SELECT pg_advisory_unlock_all()")
    return current


async def _migrate(db: AsyncConnection[Any], schema: str, name: str) -> None:
    async with db.transaction():
        await db.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'")
        if not await (await db.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (schema,))).fetchone():
            await db.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))
        for migration in MIGRATIONS[await _format(db, schema, name) :]:  # Another process may have been first.
            await db.execute(migration.encode())
        await db.execute("UPDATE segue_format SET version = %s", (len(MIGRATIONS),))


async def _format(db: AsyncConnection[Any], schema: str, name: str) -> int:
    listed = await db.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", (schema,))
    tables = {table for (table,) in await listed.fetchall()}
    if "segue_format" not in tables:
        if clash := tables & {"conversations", "events", "blobs", "leases"}:
            raise StoreError(
                f"Schema {schema!r} of {name} has another program's table {min(clash)!r}. "
                "Choose another schema with ?schema=NAME."
            )
        return 0
    table = sql.Identifier(schema, "segue_format")
    [(version,)] = await (
        await db.execute(sql.SQL("SELECT coalesce(max(version), 0) FROM {}").format(table))
    ).fetchall()
    if version > len(MIGRATIONS):
        raise newer(name, version, len(MIGRATIONS))
    return int(version)

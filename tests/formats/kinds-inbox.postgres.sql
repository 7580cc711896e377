SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA fixture_schema;
CREATE FUNCTION fixture_schema.acquire(_id text, _holder bigint, _token bigint, _seconds double precision) RETURNS TABLE(seq bigint, hash bytea)
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION fixture_schema.append(_id text, _token bigint, _sync boolean, _erase boolean, _after bigint, _at double precision[], _kind text[], _label text[], _body bytea[], _salt bytea[], _hash bytea[], _digest text[], _data bytea[], _status text, _agent text, _owner text, _metadata text, _created double precision, _updated double precision, _turns bigint, _pending text, _deadline double precision) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION fixture_schema.append(_id text, _token bigint, _sync boolean, _erase boolean, _after bigint, _at double precision[], _kind text[], _label text[], _body bytea[], _salt bytea[], _hash bytea[], _digest text[], _data bytea[], _taken bigint[], _status text, _agent text, _owner text, _metadata text, _created double precision, _updated double precision, _turns bigint, _pending text, _deadline double precision, _wake double precision, _operator text, _waiting double precision, _tasks bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION fixture_schema.deposit(_id text, _letter bytea, _token uuid) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION fixture_schema.holds(_id text, _token bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM leases WHERE id = _id AND token = _token AND expires > clock_timestamp() FOR UPDATE;
    RETURN FOUND;
END $$;
CREATE TABLE fixture_schema.leases (
    id text NOT NULL COLLATE pg_catalog."C",
    holder bigint NOT NULL,
    token bigint NOT NULL,
    expires timestamp with time zone NOT NULL,
    interrupt bigint
);
CREATE FUNCTION fixture_schema.is_live(lease fixture_schema.leases) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT lease.expires > clock_timestamp() AND NOT pg_try_advisory_xact_lock_shared(lease.holder)
$$;
CREATE FUNCTION fixture_schema.post(_ticket text, _id text, _is_verb boolean, _request bytea, _sender text, _room bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION fixture_schema.remove(_id text, _token bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT holds(_id, _token) THEN RETURN false; END IF;
    DELETE FROM events WHERE conversation = _id;
    DELETE FROM blobs WHERE conversation = _id;
    DELETE FROM letters WHERE conversation = _id;
    DELETE FROM conversations WHERE id = _id;
    RETURN true;
END $$;
CREATE FUNCTION fixture_schema.writes(_id text, _token bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT holds(_id, _token) THEN RETURN false; END IF;
    RETURN (SELECT is_live(leases) FROM leases WHERE id = _id);
END $$;
CREATE TABLE fixture_schema.blobs (
    conversation text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE fixture_schema.conversations (
    id text NOT NULL COLLATE pg_catalog."C",
    status text,
    agent text,
    owner text,
    metadata text,
    created double precision,
    updated double precision,
    turns bigint,
    pending text,
    deadline double precision,
    wake double precision,
    operator text,
    waiting double precision,
    tasks bigint DEFAULT 0,
    due double precision GENERATED ALWAYS AS (LEAST(deadline, wake)) STORED
);
CREATE TABLE fixture_schema.events (
    conversation text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    at double precision NOT NULL,
    kind text NOT NULL,
    label text NOT NULL,
    body text,
    salt bytea NOT NULL,
    hash bytea NOT NULL
);
CREATE TABLE fixture_schema.letters (
    conversation text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    letter bytea NOT NULL
);
ALTER TABLE fixture_schema.letters ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME fixture_schema.letters_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE fixture_schema.mail (
    ticket text NOT NULL COLLATE pg_catalog."C",
    conversation text NOT NULL COLLATE pg_catalog."C",
    is_verb boolean NOT NULL,
    posted timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    arrived bigint NOT NULL,
    request bytea,
    sender text NOT NULL,
    taker text,
    admitted bigint,
    cancelled boolean DEFAULT false NOT NULL,
    answer bytea
);
CREATE TABLE fixture_schema.receipts (
    token uuid NOT NULL,
    number bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE fixture_schema.segue_format (
    version integer NOT NULL
);
INSERT INTO fixture_schema.blobs VALUES ('approvers', '150685febc8be74a4e9806ef25a50b49f8567c440298f4e0e373ed05c4617fbf', '\x5b7b226e616d65223a2277697265222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b226164646974696f6e616c50726f70657274696573223a66616c73652c2270726f70657274696573223a7b22616d6f756e74223a7b7d7d2c227265717569726564223a5b22616d6f756e74225d2c2274797065223a226f626a656374227d7d2c7b226e616d65223a2272656665725f746f5f737570706f7274222c226465736372697074696f6e223a22507574207468652075736572207468726f75676820746f20737570706f72742c2077686f20636f6d6573206261636b20746f20796f75207768656e20646f6e652e222c22706172616d6574657273223a7b2270726f70657274696573223a7b2272657175657374223a7b226465736372697074696f6e223a22576861742069732077616e7465642c20776974682065766572792064657461696c2074686174206d6174746572732e222c227469746c65223a2252657175657374222c2274797065223a22737472696e67227d7d2c227265717569726564223a5b2272657175657374225d2c2274797065223a226f626a656374227d7d5d');
INSERT INTO fixture_schema.blobs VALUES ('approvers', 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', '\x');
INSERT INTO fixture_schema.blobs VALUES ('people', '150685febc8be74a4e9806ef25a50b49f8567c440298f4e0e373ed05c4617fbf', '\x5b7b226e616d65223a2277697265222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b226164646974696f6e616c50726f70657274696573223a66616c73652c2270726f70657274696573223a7b22616d6f756e74223a7b7d7d2c227265717569726564223a5b22616d6f756e74225d2c2274797065223a226f626a656374227d7d2c7b226e616d65223a2272656665725f746f5f737570706f7274222c226465736372697074696f6e223a22507574207468652075736572207468726f75676820746f20737570706f72742c2077686f20636f6d6573206261636b20746f20796f75207768656e20646f6e652e222c22706172616d6574657273223a7b2270726f70657274696573223a7b2272657175657374223a7b226465736372697074696f6e223a22576861742069732077616e7465642c20776974682065766572792064657461696c2074686174206d6174746572732e222c227469746c65223a2252657175657374222c2274797065223a22737472696e67227d7d2c227265717569726564223a5b2272657175657374225d2c2274797065223a226f626a656374227d7d5d');
INSERT INTO fixture_schema.blobs VALUES ('people', 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', '\x');
INSERT INTO fixture_schema.blobs VALUES ('notices', '150685febc8be74a4e9806ef25a50b49f8567c440298f4e0e373ed05c4617fbf', '\x5b7b226e616d65223a2277697265222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b226164646974696f6e616c50726f70657274696573223a66616c73652c2270726f70657274696573223a7b22616d6f756e74223a7b7d7d2c227265717569726564223a5b22616d6f756e74225d2c2274797065223a226f626a656374227d7d2c7b226e616d65223a2272656665725f746f5f737570706f7274222c226465736372697074696f6e223a22507574207468652075736572207468726f75676820746f20737570706f72742c2077686f20636f6d6573206261636b20746f20796f75207768656e20646f6e652e222c22706172616d6574657273223a7b2270726f70657274696573223a7b2272657175657374223a7b226465736372697074696f6e223a22576861742069732077616e7465642c20776974682065766572792064657461696c2074686174206d6174746572732e222c227469746c65223a2252657175657374222c2274797065223a22737472696e67227d7d2c227265717569726564223a5b2272657175657374225d2c2274797065223a226f626a656374227d7d5d');
INSERT INTO fixture_schema.blobs VALUES ('notices', 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', '\x');
INSERT INTO fixture_schema.blobs VALUES ('steered', '150685febc8be74a4e9806ef25a50b49f8567c440298f4e0e373ed05c4617fbf', '\x5b7b226e616d65223a2277697265222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b226164646974696f6e616c50726f70657274696573223a66616c73652c2270726f70657274696573223a7b22616d6f756e74223a7b7d7d2c227265717569726564223a5b22616d6f756e74225d2c2274797065223a226f626a656374227d7d2c7b226e616d65223a2272656665725f746f5f737570706f7274222c226465736372697074696f6e223a22507574207468652075736572207468726f75676820746f20737570706f72742c2077686f20636f6d6573206261636b20746f20796f75207768656e20646f6e652e222c22706172616d6574657273223a7b2270726f70657274696573223a7b2272657175657374223a7b226465736372697074696f6e223a22576861742069732077616e7465642c20776974682065766572792064657461696c2074686174206d6174746572732e222c227469746c65223a2252657175657374222c2274797065223a22737472696e67227d7d2c227265717569726564223a5b2272657175657374225d2c2274797065223a226f626a656374227d7d5d');
INSERT INTO fixture_schema.blobs VALUES ('steered', 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', '\x');
INSERT INTO fixture_schema.conversations VALUES ('approvers', 'paused', 'desk', '', '{}', 1798281251.7965167, 1798281251.814925, 1, '[{"id":"p-ef832670dd-7","kind":"approval","path":["desk"],"tool":"wire","arguments":{"amount":5},"reason":"","hold":false,"raised":1798281251.7972803,"deadline":null,"fork":"","schema":null,"takes_message":false,"approvers":2,"approved_by":["ana"],"task":""}]', NULL, NULL, NULL, NULL, 0, DEFAULT);
INSERT INTO fixture_schema.conversations VALUES ('loaded', 'done', '', '', '{}', 1798281251.8186407, 1798281251.818686, 0, NULL, NULL, NULL, NULL, NULL, 0, DEFAULT);
INSERT INTO fixture_schema.conversations VALUES ('people', 'done', 'desk', '', '{}', 1798281251.70192, 1798281251.778127, 3, NULL, NULL, NULL, NULL, NULL, 0, DEFAULT);
INSERT INTO fixture_schema.conversations VALUES ('notices', 'done', 'desk', '', '{}', 1798281251.6626072, 1798281251.6990788, 2, NULL, NULL, 2798281251.671587, NULL, NULL, 0, DEFAULT);
INSERT INTO fixture_schema.conversations VALUES ('steered', 'done', 'desk', '', '{}', 1798281251.6150293, 1798281251.6574497, 1, NULL, NULL, NULL, NULL, NULL, 0, DEFAULT);
INSERT INTO fixture_schema.events VALUES ('approvers', 1, 1798281251.7965167, 'opened', '', '{"kind":"opened","format":1,"nonce":"ef832670dd0d180f530597d2","seq":1,"at":1798281251.7965167}', '\x02c73d9c3976a3725668b572da3717a0', '\x94fa1ebe6ecffdb8b8a504dcc48b49b988f1957ccb3738379210a40e4900fb12');
INSERT INTO fixture_schema.events VALUES ('approvers', 2, 1798281251.7965674, 'received', '', '{"kind":"received","content":"Wire it","seq":2,"at":1798281251.7965674}', '\xf997065e864be98215dc027a25b23983', '\xc864992d71b94ed3a4e6ff152651f96313c6894ed0633c6ca8af95b4502f5d83');
INSERT INTO fixture_schema.events VALUES ('approvers', 3, 1798281251.7966013, 'began', 'desk', '{"kind":"began","budget":{"model_calls":500,"tool_calls":2000,"transfers":50,"depth":12,"concurrency":256},"seq":3,"at":1798281251.7966013,"path":["desk"]}', '\x90e825bc724a7fa14b59f4fdc2da2e16', '\xefb71c508df6a05c319f8d6a8cb2b9338b2cb7b66b8fd358d85dd7b5403db53b');
INSERT INTO fixture_schema.events VALUES ('approvers', 4, 1798281251.7967215, 'asked', 'desk', '{"kind":"asked","model":"scripted","instructions":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","tools":"150685febc8be74a4e9806ef25a50b49f8567c440298f4e0e373ed05c4617fbf","seq":4,"at":1798281251.7967215,"path":["desk"]}', '\x65d34c5fb2265f0195e6617c5bccd414', '\xf3aee91670feb753f02ae0835214d77e38cffcd8d2342b5966df27f6035eee1b');
INSERT INTO fixture_schema.events VALUES ('approvers', 5, 1798281251.7971897, 'replied', 'desk', '{"kind":"replied","calls":[{"id":"c00000001","name":"wire","arguments":{"amount":5}}],"tokens":{"input":2,"output":9},"seq":5,"at":1798281251.7971897,"path":["desk"]}', '\x9531d60bec1cbd20bceae12741717e3e', '\x747b8fd89f9928028d1ec273ada0485161145fa4ca9e3512df2c10fd03880445');
INSERT INTO fixture_schema.events VALUES ('approvers', 6, 1798281251.7972722, 'extended', 'desk', '{"kind":"extended","seq":6,"at":1798281251.7972722,"path":["desk"]}', '\xd2c62f7ab4733bca0c78bab409e9ded7', '\x782fe99a929e77b63a8f2113c520224b12d429be8c87a75de532e3216604f4db');
INSERT INTO fixture_schema.events VALUES ('approvers', 7, 1798281251.797293, 'paused', 'desk approval wire', '{"kind":"paused","call":"c00000001","pause":{"id":"p-ef832670dd-7","kind":"approval","path":["desk"],"tool":"wire","arguments":{"amount":5},"reason":"","hold":false,"raised":1798281251.7972803,"deadline":null,"fork":"","schema":null,"takes_message":false,"approvers":2,"approved_by":[],"task":""},"seq":7,"at":1798281251.797293,"path":["desk"]}', '\xd8e27dd3d15b2332ae7b782d3ee9a7c4', '\x3cd05e8ebd0da1337da46c4530136d63fe1ca3e2e7daf090eb211a967180625c');
INSERT INTO fixture_schema.events VALUES ('approvers', 8, 1798281251.8071694, 'ended', 'desk paused', '{"kind":"ended","status":"paused","floor":"desk","seq":8,"at":1798281251.8071694,"path":["desk"]}', '\xf502241d23ec1a49eb7e28659ceb3e16', '\xe1461bf5058fa4a984edd32cb2fdd1b9e048eff4f36cf2d6d986e673a1d8cb06');
INSERT INTO fixture_schema.events VALUES ('approvers', 9, 1798281251.814925, 'endorsed', 'ana endorsed', '{"kind":"endorsed","call":"c00000001","pause":"p-ef832670dd-7","by":"ana","seq":9,"at":1798281251.814925,"path":["desk"]}', '\x99604b737f3a9dc9e547c2ad3d030012', '\x18c954cc653db3613e635227237ba4e379901cb42187fd1d689bd97f6796b567');
INSERT INTO fixture_schema.events VALUES ('loaded', 1, 1798281251.8186407, 'opened', '', '{"kind":"opened","format":1,"nonce":"406b36a5aa8660fc84dc84b4","seq":1,"at":1798281251.8186407}', '\x56c77ac6b1fba67f8491231cad855394', '\x609508e292d9071db5d2213acbec1c250caf17c54bac19ecd8da9251105648a1');
INSERT INTO fixture_schema.events VALUES ('loaded', 2, 1798281251.818686, 'imported', 'job', '{"kind":"imported","role":"user","content":"Hello","by":"job","seq":2,"at":1798281251.818686}', '\xb376ee75bfa1db1a10d9e58a7b0895f7', '\x1703e9fdbc7ae58acca1c0384e242dc249c63293ee1871ab0dca4b827509c149');
INSERT INTO fixture_schema.events VALUES ('people', 1, 1798281251.70192, 'opened', '', '{"kind":"opened","format":1,"nonce":"02b7e6e9b6f6b99318b4a602","seq":1,"at":1798281251.70192}', '\x673a93533ae3f087706f7a2ebee95386', '\x8653eab858cbcc2a04145267e84fa222d0d0d92caaeca0467f0b368a8f01612f');
INSERT INTO fixture_schema.events VALUES ('people', 2, 1798281251.701967, 'received', '', '{"kind":"received","content":"A human, please","seq":2,"at":1798281251.701967}', '\x55aa96e3a9080f535fa4b8c59de8688e', '\x80d26b57b98653a53cc5c1e83a02f377e8c9d88dc3a5bf283280ee353f3af133');
INSERT INTO fixture_schema.events VALUES ('people', 3, 1798281251.7019994, 'began', 'desk', '{"kind":"began","budget":{"model_calls":500,"tool_calls":2000,"transfers":50,"depth":12,"concurrency":256},"seq":3,"at":1798281251.7019994,"path":["desk"]}', '\x9ed3aee5f168e0a1135ed697f8ea775e', '\xa70dcbb46950bf280391bcdfc9a16df065c283251262f7fbd04267c6bd5122e2');
INSERT INTO fixture_schema.events VALUES ('people', 4, 1798281251.7021203, 'asked', 'desk', '{"kind":"asked","model":"scripted","instructions":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","tools":"150685febc8be74a4e9806ef25a50b49f8567c440298f4e0e373ed05c4617fbf","seq":4,"at":1798281251.7021203,"path":["desk"]}', '\x8cd3eae25d2fe5d723f2c02b09898cc5', '\xa72267d6b6656210f676f785614e34182477144830a56cb17aab86c35afde5da');
INSERT INTO fixture_schema.events VALUES ('people', 5, 1798281251.7078142, 'replied', 'desk', '{"kind":"replied","calls":[{"id":"c00000001","name":"refer_to_support","arguments":{"request":"angry"},"kind":"detour","target":"support"}],"tokens":{"input":4,"output":9},"seq":5,"at":1798281251.7078142,"path":["desk"]}', '\xfa27b9c4268b05a40809f00e2551c2dc', '\x432d115b3120899ad3f283d57b96de3f3d40407b11bb4999a57b563b951bd1b2');
INSERT INTO fixture_schema.events VALUES ('people', 6, 1798281251.708045, 'moved', 'desk detour support', '{"kind":"moved","seq":6,"at":1798281251.708045,"path":["desk"],"move":"detour","to":"support","call":"c00000001","content":"angry"}', '\x7b926f0f4b82cc20e78eec581031161f', '\xca080e808c3be985dc701ac803c1001ae6477fc8d7240564edb5aab4a7a21a30');
INSERT INTO fixture_schema.events VALUES ('people', 7, 1798281251.7145689, 'seated', 'support', '{"kind":"seated","reason":"angry","seq":7,"at":1798281251.7145689,"path":["desk","support"]}', '\xe697af46504e24f953babd1444234b57', '\x4e96ba884dadbc9014cd4ba65536d4f06f99c597067825133c12e8547e8539b8');
INSERT INTO fixture_schema.events VALUES ('people', 8, 1798281251.7146788, 'ended', 'support done', '{"kind":"ended","status":"done","floor":"support","reason":"angry","seq":8,"at":1798281251.7146788,"path":["desk","support"]}', '\x3e38ad158d30abe63f33d29dc9e00ed7', '\xaf4e2e9016403f96610c1bc03ab2ca14541063d6fe883feb8c79c14eaf5fcf97');
INSERT INTO fixture_schema.events VALUES ('people', 9, 1798281251.7265105, 'taken', 'dana took', '{"kind":"taken","by":"dana","seq":9,"at":1798281251.7265105,"path":["desk","support"]}', '\x1a1443ac27cc5c42b8bca3350ee26448', '\xd20db59ca0c20a75f0a54eb89fb0161ed5e14bec98cb8cccf2f28c2c11a7a797');
INSERT INTO fixture_schema.events VALUES ('people', 10, 1798281251.744057, 'said', 'dana said', '{"kind":"said","content":"Hello.","by":"dana","seq":10,"at":1798281251.744057,"path":["desk","support"]}', '\x89f71233c9108cb9af58162976e3075c', '\xca9b4de1f2d3f12b78b14a917a956351186ffc9c8db4841f9dcfb05eedb5ab2a');
INSERT INTO fixture_schema.events VALUES ('people', 11, 1798281251.7581115, 'received', 'support', '{"kind":"received","content":"Thanks","seq":11,"at":1798281251.7581115,"path":["desk","support"]}', '\x43971fb7bd029c23144b32904a1b620a', '\x4fa9f1c92af31b99f02699cf6aae5330ea45d94f6cdf34da3b983d8765a9874a');
INSERT INTO fixture_schema.events VALUES ('people', 12, 1798281251.7583187, 'began', 'support', '{"kind":"began","budget":{"model_calls":500,"tool_calls":2000,"transfers":50,"depth":12,"concurrency":256},"seq":12,"at":1798281251.7583187,"path":["desk","support"]}', '\x563bfe0a42f0c31f3b69c9682469ab77', '\x95049b5490882ba2f94e70a3b4381d849fa9d711cfbfee37a074eefcf6ab7ce9');
INSERT INTO fixture_schema.events VALUES ('people', 13, 1798281251.7584686, 'ended', 'support done', '{"kind":"ended","status":"done","floor":"support","reason":"angry","seq":13,"at":1798281251.7584686,"path":["desk","support"]}', '\x324685b4aec9c27e8ee28635ee1fea29', '\x3f1f7197c681719c53b92f00f3ab4022bdf71396c2edcf9d4569ef97b6b060c8');
INSERT INTO fixture_schema.events VALUES ('people', 14, 1798281251.7664068, 'released', 'dana released', '{"kind":"released","by":"dana","note":"I gave a voucher.","seq":14,"at":1798281251.7664068,"path":["desk","support"]}', '\x2774e045bd8c4ab46702d5868ab7d80b', '\xe3e25eb09dc1e4e9f9f811595c46bee9dbd5faf14a0fda29a15d2281d01c791a');
INSERT INTO fixture_schema.events VALUES ('people', 15, 1798281251.766599, 'began', 'desk', '{"kind":"began","budget":{"model_calls":500,"tool_calls":2000,"transfers":50,"depth":12,"concurrency":256},"woken":true,"seq":15,"at":1798281251.766599,"path":["desk"]}', '\x0808d7cbc5c58ee15a6cb071afe1d4ec', '\xa3457eb4488955e69f1560a98b73dc28f24c25d645849c1b2986eeb8c0f8438c');
INSERT INTO fixture_schema.events VALUES ('people', 16, 1798281251.7668264, 'asked', 'desk', '{"kind":"asked","model":"scripted","seq":16,"at":1798281251.7668264,"path":["desk"]}', '\x51a2a8e00d8413d20d9137a5b6c015cf', '\x385b9d33ef94ba0ef78011388a08ea73773d4ae4e6ea648286d11459dc6e403a');
INSERT INTO fixture_schema.events VALUES ('people', 17, 1798281251.7779334, 'replied', 'desk', '{"kind":"replied","text":"Back.","tokens":{"input":61,"output":2},"seq":17,"at":1798281251.7779334,"path":["desk"]}', '\xd6d4c2e8368167b9a4f480c81672835d', '\x792edb34a6ea7ea6d1a5e58b0028b91797a47eb444cc946d0b3ac0aafe7664ec');
INSERT INTO fixture_schema.events VALUES ('people', 18, 1798281251.778127, 'ended', 'desk done', '{"kind":"ended","status":"done","floor":"desk","content":"Back.","seq":18,"at":1798281251.778127,"path":["desk"]}', '\x1aa97e7cbdb64c9ba6aa35f391e9cfba', '\x2b44baccb645bce905a689557ed65f8afe2e76361061e7a64395c3fb3a4f4f98');
INSERT INTO fixture_schema.events VALUES ('notices', 1, 1798281251.6626072, 'opened', '', '{"kind":"opened","format":1,"nonce":"4e1ebc1cb382b760b4c2358c","seq":1,"at":1798281251.6626072}', '\x0c68168d552e5578eb33e21d13edfdc9', '\x21f86f39f4298229cddc93270c11ef60108fd2f3cdf758792498d6d04dd38215');
INSERT INTO fixture_schema.events VALUES ('notices', 2, 1798281251.6626618, 'posted', 'bank', '{"kind":"posted","content":"Paid","by":"bank","key":"event-1","state":{"paid":true},"seq":2,"at":1798281251.6626618}', '\x4fba9464fc5e0a85d7675a37fb2eb6b9', '\x3c02187be9dc034ceb6faf9de29dec9a57cd6f04ebd783e7fe33f4008589d8e2');
INSERT INTO fixture_schema.events VALUES ('notices', 3, 1798281251.6627238, 'began', 'desk', '{"kind":"began","budget":{"model_calls":500,"tool_calls":2000,"transfers":50,"depth":12,"concurrency":256},"woken":true,"seq":3,"at":1798281251.6627238,"path":["desk"]}', '\x6566461c56849983fa02cd150f0acc71', '\xbd1c2d2a237bde14655bdae4872c17dad129f0edf9aebe92efa48cee2f5dbd4c');
INSERT INTO fixture_schema.events VALUES ('notices', 4, 1798281251.6628783, 'asked', 'desk', '{"kind":"asked","model":"scripted","instructions":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","tools":"150685febc8be74a4e9806ef25a50b49f8567c440298f4e0e373ed05c4617fbf","seq":4,"at":1798281251.6628783,"path":["desk"]}', '\x3f93077797321ccbd16a5c350d3ba0b3', '\xe18613a4a1a39b73dec2b81c1260d94d0d87b09256bd526ecb2ba17b76fe67a7');
INSERT INTO fixture_schema.events VALUES ('notices', 5, 1798281251.6638274, 'replied', 'desk', '{"kind":"replied","text":"Noted.","tokens":{"input":13,"output":2},"seq":5,"at":1798281251.6638274,"path":["desk"]}', '\xf0cf2279fa1be9a203ba9b2ee6a340f5', '\x34092e29b8bdf2ecf13553a3527ee7aafc965075a45bcf55d254b1045f14b20e');
INSERT INTO fixture_schema.events VALUES ('notices', 6, 1798281251.6638908, 'ended', 'desk done', '{"kind":"ended","status":"done","floor":"desk","content":"Noted.","seq":6,"at":1798281251.6638908,"path":["desk"]}', '\x0f93a235a6e0e1a58456c73aefd27ac6', '\xc21806b86abd99ed730fb5c08f302864f1e600be3536fefbfb30a625c646e2ea');
INSERT INTO fixture_schema.events VALUES ('notices', 7, 1798281251.6668098, 'posted', 'clock', '{"kind":"posted","content":"Ask how it went","by":"clock","key":"due","due":1798281251.6666708,"seq":7,"at":1798281251.6668098,"path":["desk"]}', '\x9f94562ca8b050aa0a3c97e8ba620e5a', '\x1c76567a5180d923e2be88462e68474603dd199b466f21186ffa645b257072cb');
INSERT INTO fixture_schema.events VALUES ('notices', 8, 1798281251.6706164, 'posted', 'clock', '{"kind":"posted","content":"Ask how it went","by":"clock","key":"dropped","due":1798281311.6704702,"seq":8,"at":1798281251.6706164,"path":["desk"]}', '\x51f5ef634239c9754f4816eeef23eda0', '\x2d7ca498a01eddde97cf34e07c8c573b3d48af8cc1901d8dbd1bea3086f67521');
INSERT INTO fixture_schema.events VALUES ('notices', 9, 1798281251.671704, 'posted', 'clock', '{"kind":"posted","content":"Ask how it went","by":"clock","key":"waiting","due":2798281251.671587,"seq":9,"at":1798281251.671704,"path":["desk"]}', '\xc1a2eef5b068cae72fccc8686b508f65', '\xbf423dcd968a36a76c88dd76483fb1f896ecfa660edd2794e80e224174f1a5a2');
INSERT INTO fixture_schema.events VALUES ('notices', 10, 1798281251.6753469, 'dropped', 'desk', '{"kind":"dropped","timer":"dropped","seq":10,"at":1798281251.6753469,"path":["desk"]}', '\x6bbddce926ddd6751075bb013566e89a', '\x2c0d88fee73493b0f118129ab2c3a3854f4215d77883ff4b515955c16b3d0b42');
INSERT INTO fixture_schema.events VALUES ('notices', 11, 1798281251.680842, 'fired', 'desk', '{"kind":"fired","timer":"due","by":"clock","content":"Ask how it went","seq":11,"at":1798281251.680842,"path":["desk"]}', '\x84bad460cfb28573696742c65ec071e4', '\x5534f1a5edebedbe0147860f732b7aef0a2281d522abc7ec9c7858ecf478a04d');
INSERT INTO fixture_schema.events VALUES ('notices', 12, 1798281251.681008, 'began', 'desk', '{"kind":"began","budget":{"model_calls":500,"tool_calls":2000,"transfers":50,"depth":12,"concurrency":256},"woken":true,"seq":12,"at":1798281251.681008,"path":["desk"]}', '\x2b3a30fb1c9dfb68cb94baf7ec91c5b1', '\x739ea80d12280f916ec3e2a8d51090d3c66a1f76ca881e703ff35cfd496ff399');
INSERT INTO fixture_schema.events VALUES ('notices', 13, 1798281251.681306, 'asked', 'desk', '{"kind":"asked","model":"scripted","seq":13,"at":1798281251.681306,"path":["desk"]}', '\x4d8e9f424180d0de4b3e9f0e51112f87', '\x545c39965663cee1475780ab3da469e9d23bac4ade23d2ecace680d4b18885b8');
INSERT INTO fixture_schema.events VALUES ('notices', 14, 1798281251.698952, 'replied', 'desk', '{"kind":"replied","text":"Still there?","tokens":{"input":31,"output":4},"seq":14,"at":1798281251.698952,"path":["desk"]}', '\xe0c67c0afd90de754ecd3c971a699cee', '\xdf9cbad18eb769969097c34b56beec17230905e2d259590e23d72fd3fdeba985');
INSERT INTO fixture_schema.events VALUES ('notices', 15, 1798281251.6990788, 'ended', 'desk done', '{"kind":"ended","status":"done","floor":"desk","content":"Still there?","seq":15,"at":1798281251.6990788,"path":["desk"]}', '\xb74cf86a48d0aeaaa94d3ab25da80091', '\x1c6b4ec1cae39b8201db3bb947513a944ce52bcae33e2b33ab3235e9bd89a5ea');
INSERT INTO fixture_schema.events VALUES ('steered', 1, 1798281251.6150293, 'opened', '', '{"kind":"opened","format":1,"nonce":"5814ab146ffa1df8ed15dac0","seq":1,"at":1798281251.6150293}', '\x77e42d4402dd65abccd4283d995df953', '\x8e5e349cd9bd776c2450e34c3a36445b3046e5a05f551c42efc5eacbaaed3f44');
INSERT INTO fixture_schema.events VALUES ('steered', 2, 1798281251.6151254, 'received', '', '{"kind":"received","content":"Book Monday","seq":2,"at":1798281251.6151254}', '\x55b9c276a2234a2e95d471fe1dbef1db', '\xaa3fe8c234932b50ebf8e7c9fd8f4886c45612e06f1c3ac23356103f7f751eec');
INSERT INTO fixture_schema.events VALUES ('steered', 3, 1798281251.615177, 'began', 'desk', '{"kind":"began","budget":{"model_calls":500,"tool_calls":2000,"transfers":50,"depth":12,"concurrency":256},"seq":3,"at":1798281251.615177,"path":["desk"]}', '\x4142d03eb132fa62c4f3c8152b96c7a7', '\x857ed87aefbf9006ed765313dc15e0bbc3a82ddc2af81d69951184b7b76ba05a');
INSERT INTO fixture_schema.events VALUES ('steered', 4, 1798281251.615476, 'asked', 'desk', '{"kind":"asked","model":"scripted","instructions":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","tools":"150685febc8be74a4e9806ef25a50b49f8567c440298f4e0e373ed05c4617fbf","seq":4,"at":1798281251.615476,"path":["desk"]}', '\xc9056f25179da189f8144bcab3216762', '\xe26f97ac4ff80a795be20b2034ca343814ba1901a62ff3678479a03d973cf44e');
INSERT INTO fixture_schema.events VALUES ('steered', 5, 1798281251.6398008, 'extended', 'desk', '{"kind":"extended","seq":5,"at":1798281251.6398008,"path":["desk"]}', '\x3ac705c8d1bc63bfaf17ee3bf4426e08', '\x7e4ffabf13f099d49c7b56898a7bfdee0c925f8507a034bfdc0d92019cb961cd');
INSERT INTO fixture_schema.events VALUES ('steered', 6, 1798281251.6398675, 'received', 'desk', '{"kind":"received","content":"Make that Tuesday","held":true,"steers":true,"seq":6,"at":1798281251.6398675,"path":["desk"]}', '\x39c01f357d6fde5f72a8515416b87b11', '\x3e178bb1c5ff2390fcf3a0ee82ec58ada24b34225c90724d8a728e94607777bb');
INSERT INTO fixture_schema.events VALUES ('steered', 7, 1798281251.6399097, 'delivered', 'desk', '{"kind":"delivered","letter":"4e5382185c00383d","until":"turn","about":6,"seq":7,"at":1798281251.6399097,"path":["desk"]}', '\x8b2af4be2a649b750847270dfa4b3fed', '\x0132955de6424b961684595a285b5e37bce9a5364bbc5c2146c3351f76ce0952');
INSERT INTO fixture_schema.events VALUES ('steered', 8, 1798281251.656165, 'replied', 'desk', '{"kind":"replied","tokens":{"input":3,"output":2},"finish":"set_aside","seq":8,"at":1798281251.656165,"path":["desk"]}', '\x75b94958c9034ddb0d1616b1c9d65560', '\x820c7ed9c32e5931d9f04a3791f7b2bd287c84e67406bea4ac00245efc3b99e0');
INSERT INTO fixture_schema.events VALUES ('steered', 9, 1798281251.656254, 'heard', 'desk', '{"kind":"heard","seq":9,"at":1798281251.656254,"path":["desk"]}', '\x7ec9c480a67f44b83c5fe8c87bf1cc80', '\x1cdf94d0bf9a7e58e81ba0ca97840fce88cc9dbe6a6c8f59f7c53c3fdb876c6c');
INSERT INTO fixture_schema.events VALUES ('steered', 10, 1798281251.6563385, 'asked', 'desk', '{"kind":"asked","model":"scripted","seq":10,"at":1798281251.6563385,"path":["desk"]}', '\xc2b288c8780b5e67daf6a8372bb50460', '\x13463248cbafdcc0b43f0491b84c4da86181b8807e018cea77a6ad9bacfd7c5e');
INSERT INTO fixture_schema.events VALUES ('steered', 11, 1798281251.657371, 'replied', 'desk', '{"kind":"replied","text":"Tuesday.","tokens":{"input":8,"output":3},"seq":11,"at":1798281251.657371,"path":["desk"]}', '\x1e2c7a463675193443073acaf52bf29d', '\x9b258c17e628b99b89867054294973de42b526b2b652492f624693f2cbb30d53');
INSERT INTO fixture_schema.events VALUES ('steered', 12, 1798281251.6574497, 'ended', 'desk done', '{"kind":"ended","status":"done","floor":"desk","content":"Tuesday.","seq":12,"at":1798281251.6574497,"path":["desk"]}', '\xb7999667a96ba4daff499cc3359624f4', '\xc61713e5641cda3d3cfbb7789c8615a9bc292d49700f93bbc21c7c9c3e46b7ff');
INSERT INTO fixture_schema.segue_format VALUES (3);
SELECT pg_catalog.setval('fixture_schema.letters_number_seq', 1, false);
ALTER TABLE ONLY fixture_schema.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (conversation, digest);
ALTER TABLE ONLY fixture_schema.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY fixture_schema.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (conversation, seq);
ALTER TABLE ONLY fixture_schema.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY fixture_schema.letters
    ADD CONSTRAINT letters_pkey PRIMARY KEY (conversation, number);
ALTER TABLE ONLY fixture_schema.mail
    ADD CONSTRAINT mail_pkey PRIMARY KEY (ticket);
ALTER TABLE ONLY fixture_schema.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (token);
CREATE INDEX by_age ON fixture_schema.conversations USING btree (updated, id);
CREATE INDEX by_due ON fixture_schema.conversations USING btree (due, id) WHERE (due IS NOT NULL);
CREATE INDEX by_operator ON fixture_schema.conversations USING btree (operator, updated, id) WHERE (operator IS NOT NULL);
CREATE INDEX by_owner ON fixture_schema.conversations USING btree (owner, updated, id);
CREATE INDEX by_pending ON fixture_schema.conversations USING btree (updated, id) WHERE (pending IS NOT NULL);
CREATE INDEX by_status ON fixture_schema.conversations USING btree (status, updated, id);
CREATE INDEX by_tasks ON fixture_schema.conversations USING btree (updated, id) WHERE (tasks > 0);
CREATE INDEX by_waiting ON fixture_schema.conversations USING btree (updated, id) WHERE (waiting IS NOT NULL);
CREATE INDEX mail_by_conversation ON fixture_schema.mail USING btree (conversation);
CREATE INDEX receipts_by_age ON fixture_schema.receipts USING btree (at);

"""Nothing is stored that cannot be read back, and what was stored so opens again."""

from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segue import Agent, Budget, File, Image, InvalidInput, Runtime, StoreError, Text
from segue._audit.verify import verify
from segue._journal import writer as writing
from segue._journal.session import Session
from segue._kernel import events as ev
from segue._kernel.chain import FORMAT, Record, Trust, genesis, link
from segue._kernel.codec import MAX_DEPTH, TooDeep, decode, from_json
from segue._kernel.messages import Message, Opaque, Tokens, ToolCall
from segue._kernel.pauses import Pause
from segue._kernel.selection import Selection
from segue._kernel.writes import Write
from segue._stores.memory import MemoryStore
from segue.testing import Script, call

WORDS = st.text(st.characters(exclude_categories=()), max_size=4)
PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | WORDS
ODD = st.recursive(
    PLAIN | st.binary(max_size=3) | st.sampled_from([Path("a"), object]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS | st.integers() | st.none(), inner, max_size=2),
    max_leaves=3,
)
PARTS = (Text("t"), Image(b"", "image/png", "a.png", "d"), File(b"", "text/plain", "a.txt", "d"))
CALL = ToolCall("c", "pay", {"amount": 5})
SAMPLES = (
    PARTS,
    CALL,
    (CALL,),
    Tokens(1, 2),
    Opaque("p", {}),
    Pause("p", "approval", ("desk",), "pay", {}),
    Selection(((0, 1), Message("user", PARTS))),
    (Write("set", ("k",), 1),),
    Budget(usd=1),
    {"billing": 0.5},
    ("c",),
    "x",
    1,
    {},
    True,
)


def samples_of(declared):
    for sample in (*SAMPLES, *get_args(declared)):
        with suppress(TypeError, msgspec.ValidationError):
            if msgspec.json.decode(msgspec.json.encode(sample), type=declared) == sample:
                yield sample


@cache
def sound(kind):
    """An event with the first sample that fits in each field, so a new kind of event is covered by itself."""
    fields = [field for field in msgspec.structs.fields(kind) if field.name not in ev.Event.__struct_fields__]
    return kind(**{field.name: next(samples_of(field.type), field.default) for field in fields})


def spoiled(draw, value):
    """`value` with something odd in one place, at any depth."""
    if isinstance(value, msgspec.Struct) and not isinstance(value, Budget):
        own = [name for name in value.__struct_fields__ if name not in ev.Event.__struct_fields__]
        name = draw(st.sampled_from(own or ["conversation"]))
        inner = spoiled(draw, getattr(value, name)) if draw(st.booleans()) else draw(ODD)
        return msgspec.structs.replace(value, **{name: inner})
    if isinstance(value, tuple) and value:
        return (spoiled(draw, draw(st.sampled_from(value))),)
    return draw(ODD)


@settings(max_examples=1000)
@given(st.data(), st.sampled_from(get_args(ev.Stored)))
def test_an_event_is_applied_as_it_reads_back_or_is_refused_with_nothing_changed(data, kind):
    event, session, applied = spoiled(data.draw, sound(kind)), Session("c", Trust()), []
    if isinstance(event, ev.Opened):
        event.format = FORMAT
    writer = writing.Writer(session, None, None)
    before = {**vars(session)}, {**vars(writer), "records": []}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "apply", lambda state, event: applied.append(event))
        try:
            writer.emit(session.state.root, event, ("agent",))
        except InvalidInput:
            assert (vars(session), vars(writer), applied) == (*before, [])
            return
    (record,) = writer.records
    assert [msgspec.json.decode(record.body, type=ev.Stored)] == applied


@pytest.mark.parametrize("kind", get_args(ev.Stored))
def test_the_events_that_are_spoiled_are_sound_to_begin_with(kind):
    assert msgspec.json.decode(msgspec.json.encode(sound(kind)), type=ev.Stored) == sound(kind)


async def rewritten(source, old, new):
    """A store with the conversation as a writer that checked nothing would have left it."""
    store, previous, records = MemoryStore(), genesis("c"), []
    for record in await source.read("c"):
        body = record.body.replace(old, new)
        previous = link(
            previous, sha256(record.salt + body).digest(), record.seq, record.at, record.kind, record.label, None
        )
        records.append(msgspec.structs.replace(record, body=body, hash=previous))
    assert records != list(await source.read("c"))
    lease = await store.acquire("c", print)
    lease.append(records, await source.blobs("c"), None, True)
    await lease.release()
    return store


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"image/png"', b"null"),
        (b'"scan.png"', b"7"),
        (b'"text":"Look."', b'"text":null'),
        (b'"calls":[', b'"text":null,"finish":null,"calls":['),
        (b'"tokens":{', b'"tokens":{"usd":null,"cached":1.0,'),
        (b'"name":"scan"', b'"name":"scan","confirm":null'),
    ],
)
async def test_a_journal_that_holds_an_unreadable_event_opens_again(old, new):
    def scan() -> list:
        return ["Look.", Image(b"bytes", "image/png", "scan.png")]

    agent, source = Agent("desk", tools=[scan]), MemoryStore()
    async with Runtime(agent, model=Script(desk=[call("scan"), "Seen."]), store=source) as runtime:
        await runtime.conversation("c").send("Scan it")
    store = await rewritten(source, old, new)
    async with Runtime(agent, model=Script(desk=["Again."]), store=store) as runtime:
        chat = runtime.conversation("c")
        assert (await chat.status()).text == "Seen."
        assert (await chat.send("More")).text == "Again."
        assert (await verify(store, "c")).ok
        await chat.redact()


@pytest.mark.parametrize("body", [b'{"kind":"invented"}', b'{"kind":"ended","status":"odd","floor":""}', b"[", b"[]"])
def test_what_has_no_mend_is_not_guessed_at(body):
    with pytest.raises(StoreError, match="event 1 cannot be read"):
        decode(Record(1, 0.0, "ended", "", body, b"", b""))


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
def test_json_is_refused_past_one_depth(depth):
    assert from_json("[" * MAX_DEPTH + "]" * MAX_DEPTH)
    with pytest.raises(TooDeep):
        from_json("[" * depth + "]" * depth)

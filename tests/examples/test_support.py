import pytest

from segue import Runtime
from segue.examples import support
from tests.support.examples import play


async def test_the_sample_customer_passes_from_peer_to_peer_with_no_centre():
    turns, approved = await play(support.app, support.SAMPLE)
    assert [list(turn.stack) for turn in turns] == [["billing"], ["refunds"], ["tech"], ["tech"]]
    assert approved == ["refund"]
    assert turns[-1].state == {"refunded": ["INV-1003"]}


@pytest.mark.parametrize(
    ("opening", "shown"), list(zip(support.OPENINGS, ["duplicate", "Refunded $29", "email?", "website"], strict=True))
)
async def test_each_opening_is_understood(opening, shown):
    (turn,), _ = await play(support.app, [opening])
    assert shown in turn.text


async def test_an_invoice_is_refunded_once():
    turns, _ = await play(support.app, ["I want a refund", "the duplicate", "Refund INV-1003"])
    assert "already been refunded" in turns[-1].text
    assert turns[-1].state == {"refunded": ["INV-1003"]}


@pytest.mark.parametrize(("confirmed", "news"), [(True, "has been paid"), (False, "has yet to confirm")])
async def test_a_refund_is_confirmed_by_the_webhook_or_else_brings_a_reminder(clock, confirmed, news):
    async with Runtime(support.app, model="offline") as runtime:
        chat = runtime.conversation()
        await chat.approve((await chat.send("Refund INV-1003")).pending[0].id, by="test")
        seen = (await chat.transcript())[-1].seq
        for _ in range(2 * confirmed):
            await support.confirm_refund(chat, "INV-1003")
        clock.advance(4 * 86400)
        await runtime.recover()
        (line,) = await chat.transcript(after=seen)
        assert news in line.text


async def test_a_customer_reaches_a_human_who_gives_the_floor_back():
    async with Runtime(support.app, model="offline") as runtime:
        chat = runtime.conversation()
        assert (await chat.send("Can I speak to a person?")).agent == "human"
        await chat.take(by="dana")
        await chat.say("I am sorry about that.", by="dana")
        await chat.send("Show my invoices")
        assert "INV-1003" in (await chat.release(by="dana")).text

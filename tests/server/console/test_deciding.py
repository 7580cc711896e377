"""A click decides only the call that was read."""

import json
import signal
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.server.console.driving import answer, press, refund, restart, say


def middle(button):
    expect(button).to_be_enabled()
    at = button.bounding_box()
    return at["x"] + at["width"] / 2, at["y"] + at["height"] / 2


def test_a_second_click_and_one_after_a_colleagues_decision_approve_nothing_else(api, visit):
    ids = [api.start(refund(amount)) for amount in (1, 2, 3)]
    page = visit("dana.review", "/inbox")
    cards = page.locator(".card")
    first, second, third = (middle(cards.nth(n).get_by_role("button", name="Approve")) for n in range(3))
    page.mouse.dblclick(*first, delay=50)
    expect(cards.first).to_contain_text("dana approved refund")
    page.mouse.click(*first)
    api.decide(ids[1], "reject", reason="a duplicate")
    expect(cards.nth(1)).to_contain_text("erik rejected refund")
    expect(cards.nth(1)).to_contain_text("a duplicate")
    page.mouse.click(*second)
    assert middle(page.get_by_role("button", name="Approve"))[1] - third[1] < 30
    assert [[event["by"] for event in api.events(id, "decided")] for id in ids] == [["dana"], ["erik"], []]
    press(page, "Clear settled")
    expect(cards).to_have_count(1)


def test_an_erasure_empties_a_card_that_was_settled(api, visit):
    ids = [api.start(refund(amount, note="for Ana")) for amount in (1, 2)]
    page = visit("dana.review", "/inbox")
    expect(page.get_by_role("button", name="Approve")).to_have_count(2)
    for id in ids:
        api.decide(id)
    expect(page.locator(".settled")).to_contain_text(["erik approved"] * 2)
    api.ask(f"conversations/{ids[0]}/redact", {})
    api.ask(f"conversations/{ids[1]}", method="DELETE")
    expect(page.locator(".entries li")).to_have_text([f"{id}anaThis conversation was erased." for id in ids])


def test_two_approvers_see_each_other_and_neither_approves_an_edit_unread(api, visit):
    id = api.start('pay_out {"amount": 900}')
    dana, erik = visit("dana.review", "/inbox"), visit("erik.review", f"/c/{id}")
    expect(dana.locator(".card")).to_contain_text("It needs 2 different approvers.")
    dana.route("**/v1/inbox*", lambda route: None)  # She has not heard yet.
    press(erik, "Edit…")
    erik.get_by_label("Arguments").fill('{"amount": 9000}')
    press(erik, "Approve as edited")
    expect(erik.locator(".card")).to_contain_text("erik has approved.")
    expect(erik.locator(".card")).to_contain_text("This waits for another approver.")
    assert api.ask("inbox", token="erik.review")["actionable"] == 0
    press(dana, "Approve")
    expect(dana.get_by_role("alert")).to_contain_text("edited after you read them")
    expect(dana.locator(".card dd")).to_have_text("9000")
    assert api.events(id, "decided") == []
    press(dana, "Approve")
    expect(answer(erik)).to_contain_text("paid 9000")
    erik.reload()
    for page in dana, erik:
        expect(page.locator(".settled")).to_contain_text("erik and dana approved pay_out, edited")
    expect(erik.locator(".settled dd")).to_have_text(["900", "9000"])


def test_a_schema_gets_a_form_that_outlasts_a_reload_and_an_external_call_a_result_or_a_failure(api, visit):
    id = api.start('ship {"request": "it"}')
    page = visit("ana", f"/c/{id}")
    page.get_by_label("Street").fill("1 Main St")
    page.get_by_label("Boxes").fill("2.5")
    press(page, "Answer")
    expect(page.get_by_role("alert")).to_have_text("Speed is empty. Fill it in.")
    page.get_by_label("Speed").select_option("fast")
    page.get_by_label("Fragile (optional)").select_option("Yes")
    page.reload()
    press(page, "Answer")
    expect(page.get_by_role("alert")).to_contain_text("boxes: Input should be a valid integer")
    page.get_by_label("Boxes").fill("2")
    press(page, "Answer")
    expect(answer(page)).to_contain_text("boxes=2, speed=")
    expect(answer(page)).to_contain_text("fragile=True, gift_note=None")
    say(page, "locate")
    page.get_by_role("region", name="Result needed").get_by_label("Its result").fill("42")
    press(page, "Give the result")
    expect(answer(page)).to_contain_text("desk: 42")
    say(page, "locate")
    press(page, "It failed…")
    page.get_by_label("What went wrong").fill("no signal")
    press(page, "Fail the call")
    expect(answer(page)).to_contain_text("no signal")


def test_in_a_chat_a_card_that_has_just_come_or_moved_ignores_the_pointer(api, visit):
    id = api.start(refund(1), token="bob")
    page = visit("bob.confirm", f"/c/{id}")
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    # From inside the page, so that the click comes in the very frame in which the card does.
    page.evaluate("""() => { new MutationObserver((_, observer) => {
      const button = document.querySelector(".settled ~ .pause .decides");
      if (!button) return;
      observer.disconnect();
      window.clicked = button.dispatchEvent(new MouseEvent("click", { detail: 1 }));
    }).observe(document.body, { childList: true, subtree: true }) }""")
    api.ask(f"conversations/{id}/messages", {"content": refund(2)}, "bob")
    expect(page.locator(".settled")).to_contain_text("bob withdrew refund with a message")
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    assert page.evaluate("window.clicked") and api.events(id, "decided") == []
    press(page, "Approve")
    expect(answer(page)).to_contain_text("refunded 2")
    expect(page.locator(".settled")).to_have_count(2)


def test_whoever_loses_a_race_is_told_and_keeps_what_they_typed(api, visit):
    id = api.start(refund(5))
    dana, erik, fay = visit("dana.review", "/inbox"), visit("erik.review", "/inbox"), visit("fay.review", f"/c/{id}")
    for page in dana, fay:
        press(page, "Reject…")
        page.get_by_label("Reason").fill("the receipt is forged")
    dana.route("**/v1/inbox*", lambda route: None)  # She has not heard yet.
    press(erik, "Edit…")
    erik.get_by_label("Arguments").fill('{"amount": 4}')
    press(erik, "Approve as edited")
    expect(erik.locator(".settled dd")).to_have_text(["5", "4"])
    press(dana, "Reject")
    expect(dana.get_by_role("alert")).to_contain_text("first: erik approved refund, edited. Your decision was not")
    for page in dana, fay:
        expect(page.get_by_role("alert")).to_contain_text("What you typed is kept")
        expect(page.get_by_label("Reason")).to_have_value("the receipt is forged")
    expect(erik.get_by_role("alert")).to_have_count(0)


def test_a_long_inbox_keeps_its_open_cards_and_their_text_through_new_pauses_and_a_restart(api, visit, server):
    for amount in range(0, 52, 13):
        api.start("\n".join(refund(each) for each in range(amount, amount + 13)))
    page = visit("dana.review", "/inbox")
    amounts = page.locator(".card > .fields dd")
    expect(amounts).to_have_text([str(amount) for amount in range(50)])
    last = page.locator(".card").nth(49)
    press(last, "Reject…")
    last.get_by_label("Reason").fill("half a thought")
    api.start(refund(99))
    api.start("pay")
    restart(page, server, signal.SIGKILL)
    expect(page.locator(".count")).to_have_text("54")
    expect(page.locator(".card").nth(50)).to_contain_text("Outcome unknown")
    expect(amounts).to_have_text([str(amount) for amount in range(50)])
    expect(last.get_by_label("Reason")).to_be_focused()
    press(page, "Put 1 new doubt first")
    expect(page.locator(".card").first).to_contain_text("Outcome unknown")
    press(page, "Show more")
    expect(page.locator(".card")).to_have_count(54)
    expect(page.get_by_label("Reason")).to_have_value("half a thought")


def test_a_doubt_comes_first_with_its_start_and_key_and_a_second_run_is_confirmed(api, visit):
    api.start(refund(1))
    id = api.start("pay")
    page = visit("dana.review", "/inbox")
    card = page.locator(".card").first
    key = api.pending(id)[0]["reason"].partition("sent under ")[2].partition(".")[0]
    expect(card.locator(".story dd").last).to_have_text(key)
    began = datetime.fromtimestamp(api.events(id, "started")[0]["at"], UTC)
    expect(card.locator(".story dd").first).to_contain_text(f"{began:%Y-%m-%d %H:%M:%S}")
    card.get_by_role("button", name="Run it again").dblclick()
    expect(card.get_by_role("alert")).to_contain_text("a second one repeats it")
    page.mouse.move(*middle(card.get_by_role("button", name="Yes, run it again")))
    page.mouse.down(click_count=2)  # The second half of a very slow double click.
    page.mouse.up(click_count=2)
    expect(card.get_by_role("button", name="Yes, run it again")).to_be_enabled()
    assert api.events(id, "decided") == []
    press(card, "Yes, run it again")
    expect(card).to_contain_text("dana asked for another run of pay")


def test_the_inbox_filters_and_counts_only_what_the_caller_can_act_on(api, visit):
    for text in "freeze", "pay", refund(7), refund(8):
        id = api.start(text)
    page = visit("ana", "/inbox")
    tools = page.locator(".card .who code")
    expect(tools).to_have_text(["refund", "refund"])
    page.get_by_label("Show", exact=True).select_option("All that I can read")
    expect(tools).to_have_text(["pay", "freeze", "refund", "refund"])
    expect(page.locator(".count")).to_have_text("2")
    page.get_by_label("Kind").select_option("Approvals")
    expect(tools).to_have_text(["freeze", "refund", "refund"])
    page.get_by_label("Search the inbox").fill(id)
    expect(page.locator(".card dd")).to_have_text(["8"])
    api.ask(f"conversations/{id}/redact", {})
    expect(page.locator(".entries li")).to_have_text(f"{id}anaThis conversation was erased.")


@pytest.mark.parametrize("address", ["/inbox", "/c/{}"])
def test_arguments_stay_literal_and_show_every_invisible_character(api, visit, address):
    unseen = "\u00ad\u200d\u2060\u3164\ufe0f\u00a0\u200e\u034f\t\r\u2800\U000e0100"
    id = api.start(refund(1, note=f"**a**{unseen}b "))
    page = visit("dana.review", address.format(id))
    expect(page.locator(".card mark")).to_have_text([f"\\u{{{ord(each):x}}}" for each in unseen + " "])
    expect(page.locator(".card dd").last).to_contain_text("**a**")
    press(page, "Edit…")
    text = page.get_by_label("Arguments").input_value()
    assert text.isascii() and json.loads(text) == api.pending(id)[0]["arguments"]


def test_a_doubt_that_a_cancel_left_is_settled_in_the_chat(api, visit):
    id = api.start("pay")
    api.ask(f"conversations/{id}/cancel", {})
    page = visit("dana.review", f"/c/{id}")
    press(page, "It did not happen")
    expect(page.locator(".settled")).to_contain_text("dana ruled out the effect of pay")
    assert api.pending(id) == []


def test_a_refusal_comes_into_view_when_its_button_is_at_the_foot_of_the_window(api, visit):
    api.start(refund(5))
    page = visit("dana.review", "/inbox", viewport={"width": 900, "height": 300})
    press(page, "Edit…")
    page.get_by_label("Arguments").fill('{"amount": "many"}')
    page.get_by_role("button", name="Approve as edited").evaluate("button => button.scrollIntoView({block: 'end'})")
    page.get_by_label("Arguments").press("Control+Enter")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.9)

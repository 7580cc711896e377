"""Operators, the plain chat, and all that reaches a conversation besides its user's turns."""

import json
import re
import signal
from urllib.parse import quote

from playwright.sync_api import expect

from tests.server.console.driving import answer, box, press, refund, restart, say
from tests.server.helpdesk import HIDDEN, lingering, scouting
from tests.server.shop import MARKUP


def refer(reason):
    return "refer_to_support " + json.dumps({"request": reason})


def reply(page, name, text):
    page.get_by_label(f"Reply as {name}").fill(text)
    page.get_by_label(f"Reply as {name}").press("Enter")


def test_an_operator_claims_from_the_queue_and_talks_to_a_customer_across_a_restart(api, visit, server):
    ana = visit("ana.confined")
    say(ana, refer("wants a voucher"))
    expect(ana.locator(".seat")).to_have_text("Waiting for a person to join.")
    api.start(refer(MARKUP), token="bob")
    dana, erik = visit("dana.operate", "/desk"), visit("erik.operate", "/desk")
    for page in dana, erik:
        expect(page.locator(".card .reason")).to_contain_text(["wants a voucher", MARKUP])
    expect(dana.locator(".card time").first).to_contain_text("waiting for")
    expect(dana.locator(".queued")).to_have_text("2")
    erik.route("**/v1/queue*", lambda route: None)  # He has not heard yet.
    press(dana.locator(".card").first, "Claim")
    expect(ana.locator(".seat")).to_have_text("You are talking to dana.")
    press(erik.locator(".card").first, "Claim")
    expect(erik.get_by_role("alert")).to_have_text("dana took this conversation first.")
    erik.close()
    expect(dana.locator('.node[data-agent="support"] .caption')).to_have_text("dana")
    reply(dana, "dana", "I am looking at it.")
    expect(ana.locator(".message.person")).to_contain_text("I am looking at it.")
    restart(dana, server, signal.SIGKILL)
    say(ana, "thanks")
    expect(dana.locator(".message.user").last).to_have_text("thanks")
    press(dana, "Release…")
    dana.get_by_label("Note for the agent").fill("No refund.")
    press(dana, "Release")
    expect(dana.locator(".message.posted")).to_contain_text("No refund.")
    expect(dana.locator('.node[data-agent="desk"]')).to_contain_text("has the floor")
    expect(dana.locator(".names div")).to_have_text(["User", "desk", "support"])
    expect(ana.locator(".message")).to_contain_text(["refer_to_support", "I am looking", "thanks", "Noted."])
    expect(ana.locator(".message")).to_have_count(4)
    expect(ana.locator(".seat")).to_be_hidden()


def test_any_conversation_is_taken_over_and_whoever_loses_it_keeps_their_words(api, visit):
    id = api.start(refund(5))
    dana, erik = visit("dana.admin", f"/c/{id}"), visit("erik.operate", f"/c/{id}")
    press(dana, "Take over")
    expect(dana.locator(".settled")).to_contain_text("dana took over, which withdrew refund")
    expect(box(dana)).to_be_hidden()
    expect(dana.locator(".shapes .mark.error")).to_be_visible()
    rows = dana.locator(".shapes .mark:is(.pause, .error, .operator) > g").evaluate_all(
        "all => all.map(mark => mark.transform.baseVal[0].matrix.f)"
    )
    assert rows[0] == rows[2] < rows[1]  # The withdrawn call stays in its agent's lane.
    dana.get_by_label("Reply as dana").fill("half a thought")
    press(erik, "Take it…")
    press(erik, "Take it from dana")
    expect(dana.locator(".seat")).to_contain_text("erik has this conversation.")
    dana.get_by_label("Reply as dana").press("Enter")
    expect(dana.get_by_role("alert")).to_contain_text("this was not sent")
    expect(dana.get_by_label("Reply as dana")).to_have_value("half a thought")
    expect(box(dana)).to_have_value("")
    press(erik, "Release…")
    erik.get_by_label("Give it to").select_option("billing")
    press(erik, "Release")
    expect(dana.locator('.node[data-agent="billing"]')).to_contain_text("has the floor")
    assert api.events(id, "said") == []


def test_a_confined_caller_gets_a_plain_chat_with_their_own_pauses_until_it_is_erased(api, visit):
    page = visit("ana.confined.confirm", "/inbox", viewport={"width": 380, "height": 800})
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    say(page, "look_up")
    expect(answer(page)).to_contain_text("Noted.")
    say(page, 'ask_user {"question": "Which one?"}')
    expect(answer(page)).to_contain_text("Which one?")
    say(page, "the blue")
    expect(answer(page)).to_contain_text("the blue")
    say(page, refund(5))
    press(page, "Approve")
    expect(page.locator(".settled")).to_contain_text("You approved refund")
    expect(answer(page)).to_contain_text("refunded 5")
    expect(page.locator(".bubble")).to_have_count(4)
    expect(page.locator(".timeline, .team, .call, .move, .note, .posted, .edit, a[href='#/inbox']")).to_have_count(0)
    assert HIDDEN not in page.content() and refused == []
    api.ask(f"conversations/{page.url.rpartition('/')[2]}/redact", {})
    expect(page.locator(".message, .card")).to_have_count(0)


def test_steering_notices_timers_and_tasks_show_in_each_pane_and_a_task_is_cancelled(api, visit, server, tmp_path):
    id = api.start(scouting(lingering(tmp_path / "never"), "audit"), token="root.admin")
    page = visit("root.admin", f"/c/{id}")
    scout, asides = page.locator('.node[data-agent="scout"]'), page.locator(".asides")
    expect(scout).to_contain_text("runs a task")
    say(page, lingering(tmp_path / "go"))
    expect(page.locator(".call.running")).to_be_visible()
    box(page).fill("say Tuesday, then")
    press(page, "Steer")
    expect(page.locator(".message.user").last).to_contain_text("It steers the running turn.")
    (tmp_path / "go").touch()
    expect(answer(page)).to_contain_text("Tuesday, then")
    expect(page.locator(".bubble")).to_have_count(3)
    api.ask(f"conversations/{id}/notices?wait=false", {"content": MARKUP}, "stripe.notify")
    for key, after in ("later", 3600), ("soon", 0.01):
        api.ask(f"conversations/{id}/notices?wait=false", {"content": key, "key": key, "after": after}, "cron.notify")
    expect(page.locator(".message.posted")).to_contain_text([MARKUP, "Timer from cron"])
    restart(page, server, signal.SIGKILL)
    expect(asides.locator("li")).to_contain_text(["Steered", "Notice from stripe", "1 timer", "1 task: audit"])
    press(page, "Drop the timer later")
    press(page, "Cancel the task audit")
    expect(page.locator(".message.posted").last).to_contain_text("The task audit was cancelled")
    expect(page.locator(".background")).to_be_hidden()
    expect(scout).not_to_contain_text("runs a task")
    expect(page.locator(".names div")).to_have_text(["User", "desk", "scout#audit", "Notices"])
    expect(page.locator(".shapes .mark.timer text")).to_have_text(["set", "set", "fired", "dropped"])
    expect(page.locator(".shapes .mark.steer")).to_have_count(1)


def test_the_desk_tells_a_fork_from_its_original(api, visit):
    id = api.start(refer("angry"))
    api.ask(f"conversations/{id}/fork", {})
    page = visit("dana.operate", "/desk")
    expect(page.locator(".card")).to_have_count(2)
    expect(page.locator(".card").get_by_role("link", name="Fork")).to_have_attribute("href", f"#/c/{quote(id, '')}")


def test_imported_history_has_its_date_and_a_reply_that_steering_set_aside_stays(api, visit, tmp_path):
    id = api.start(token="root.admin")
    api.ask(f"conversations/{id}/load", {"messages": [{"role": "assistant", "content": "Hello", "at": 1_690_000_000}]})
    page = visit("root.admin", f"/c/{id}")
    expect(answer(page).locator("header")).to_contain_text(re.compile("2023.*imported"))
    say(page, "hi")
    expect(answer(page)).to_contain_text("heard hi")
    say(page, f"ponder {tmp_path / 'go'}")
    expect(page.get_by_text("Monday, I think")).to_be_visible()
    box(page).fill("say Tuesday")
    press(page, "Steer")
    expect(page.get_by_text("It steers the running turn.")).to_be_visible()
    (tmp_path / "go").touch()
    expect(answer(page)).to_contain_text("Tuesday")
    expect(page.locator(".message.agent", has_text="Monday, I think")).to_contain_text("set aside, and not stored")
    expect(page.locator(".shapes .mark.aside")).to_have_count(1)

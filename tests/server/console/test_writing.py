"""Nothing typed or read disappears."""

import json
import signal
from hashlib import sha256

from playwright.sync_api import expect

from tests.server.console.driving import answer, box, press, refund, restart, say
from tests.support.cli import until

GIVE = """(element, [kind, name, size]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(size).fill(97)], name, { type: "text/plain" }));
  const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
  element.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


def test_a_draft_outlasts_a_visit_to_the_inbox_and_a_reload_but_not_its_writer(api, visit):
    page = visit("ana", f"/c/{api.start('hello')}")
    box(page).fill("half a thought")
    box(page).evaluate(GIVE, ["paste", "pasted.txt", 3])
    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.go_back()
    expect(box(page)).to_have_value("half a thought")
    expect(page.get_by_role("button", name="Remove pasted.txt")).to_be_visible()
    page.reload()
    expect(box(page)).to_have_value("half a thought")
    with page.expect_navigation():
        press(page, "Sign out")
    expect(box(page)).to_have_value("")


def test_a_reload_keeps_a_drafts_small_files_and_names_those_that_it_loses(api, visit):
    page = visit("ana", f"/c/{(id := api.start('hello'))}")
    page.route("**/limits", lambda route: route.fulfill(json=api.ask("limits") | {"body_bytes": 2**24}))
    page.reload()
    box(page).evaluate(GIVE, ["paste", "large.txt", 2**20 + 1])
    box(page).evaluate(GIVE, ["paste", "small.txt", 3])
    until(lambda: "YWFh" in page.evaluate("JSON.stringify(sessionStorage)"))
    page.reload()
    expect(page.get_by_text("The reload did not keep large.txt. Attach it again.")).to_be_visible()
    expect(page.get_by_role("button", name="Remove small.txt")).to_be_visible()
    say(page, "look")
    expect(page.locator(".message.user .attachment")).to_have_text("small.txt")
    assert sha256(b"aaa").hexdigest() in json.dumps(api.ask(f"conversations/{id}/events"))
    until(lambda: "YWFh" not in page.evaluate("JSON.stringify(sessionStorage)"))


def test_messages_sent_during_a_turn_stay_in_view_and_arrive_in_order(api, visit, tmp_path):
    page = visit("ana")
    say(page, f"linger {json.dumps({'until': str(tmp_path / 'go')})}")
    expect(page.locator(".call.running")).to_be_visible()
    say(page, "second")
    say(page, "third")
    box(page).fill("fourth")
    expect(page.get_by_text("It waits for the open turn")).to_have_count(2)
    expect(page.locator(".bubble")).to_have_count(3)
    page.get_by_role("link", name="Inbox").click()
    page.go_back()
    expect(page.locator(".bubble .text")).to_contain_text(["linger", "second", "third"])
    (tmp_path / "go").touch()
    expect(answer(page)).to_contain_text("heard third")
    expect(page.locator(".bubble .text")).to_have_count(3)
    expect(page.locator(".message.user")).to_contain_text(["linger", "second", "third"])
    expect(box(page)).to_have_value("fourth")


def test_a_message_that_a_dead_server_did_not_take_goes_back_into_the_box(api, visit, server):
    page = visit("ana", f"/c/{api.start('hello')}")
    expect(answer(page)).to_be_visible()
    held = []
    page.route("**/messages*", held.append, times=1)
    with page.expect_request("**/messages*"):
        say(page, "are you there?")
    restart(page, server, signal.SIGKILL)
    held[0].abort()
    expect(box(page)).to_have_value("are you there?")
    press(page, "Send")
    expect(answer(page)).to_contain_text("heard are you there?")
    expect(page.locator(".bubble")).to_have_count(2)


def test_streamed_text_stays_after_a_cancel_until_it_is_erased(api, visit):
    page = visit("ana")
    say(page, "drone")
    expect(page.locator(".live")).to_contain_text("Once upon a time")
    press(page, "Cancel turn")
    expect(answer(page)).to_contain_text("cut off")
    page.get_by_role("link", name="Inbox").click()
    page.go_back()
    expect(answer(page)).to_contain_text("Once upon a time")
    page.reload()
    expect(answer(page)).to_contain_text("Once upon a time")
    api.ask(f"conversations/{page.url.rpartition('/')[2]}/redact", {})
    expect(page.get_by_text("Once upon a time")).to_have_count(0)
    until(lambda: "Once upon" not in page.evaluate("JSON.stringify(sessionStorage)"))


def test_a_long_answer_does_not_fold(visit):
    page = visit("ana")
    say(page, "say " + "a-long-word-of-a-long-answer " * 300 + "the end")
    expect(answer(page)).to_contain_text("the end")


def test_typing_under_an_open_approval_says_that_sending_will_withdraw_it(api, visit):
    page = visit("ana", f"/c/{api.start(refund(5))}")
    box(page).fill("wait")
    expect(page.locator(".composer")).to_contain_text("Sending will withdraw the open approval of refund.")
    say(page, "freeze")
    expect(page.locator(".settled h3")).to_have_text("Withdrawn")
    box(page).fill("hello?")
    expect(page.locator(".composer")).to_contain_text("will wait until a reviewer has decided")
    press(page, "Send")
    expect(page.locator(".message.user").last).to_contain_text("waits for the open turn")


def test_files_are_pasted_and_dropped_up_to_the_limit_that_the_error_names(api, visit):
    page = visit("ana")
    box(page).evaluate(GIVE, ["paste", "large.txt", 800 * 1024])
    expect(page.get_by_role("alert")).to_have_text("large.txt is 800 KiB. A message can carry 766.4 KiB of files.")
    box(page).evaluate(GIVE, ["paste", "pasted.txt", 3])
    page.locator(".scroller").evaluate(GIVE, ["drop", "dropped.txt", 765 * 1024])
    page.locator(".scroller").evaluate(GIVE, ["drop", "more.txt", 2048])
    expect(page.get_by_role("alert")).to_contain_text("more.txt is 2 KiB, which makes 767.1 KiB in 3 files")
    press(page, "Send")
    expect(page.locator(".message.user .chip")).to_have_text(["pasted.txt", "dropped.txt"])

"""The pages as a whole: the bundled examples, the team and the timeline, the keyboard, and signing in."""

import json
import signal

import pytest
from playwright.sync_api import expect

from tests.server.console.driving import answer, press, restart, say
from tests.server.harness import SHOP, Process
from tests.server.shop import MARKUP, ODD, SECRET
from tests.support.cli import invoke


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Process(tmp_path_factory.mktemp("shop"), SHOP) as server:
        yield server


def node(page, agent):
    return page.locator(f'.node[data-agent="{agent}"]')


def test_a_travel_detour_is_followed_across_a_restart(page, tmp_path):
    with Process(tmp_path, "travel") as server:
        page.goto(server.url)
        expect(node(page, "desk")).to_contain_text("has the floor")
        press(page, "Find flights from London to Rome on Friday")
        expect(answer(page)).to_contain_text("London to Rome")
        expect(node(page, "flights")).to_contain_text("has the floor")
        expect(node(page, "desk")).to_contain_text("awaits a return")
        expect(answer(page).locator("header")).to_contain_text("no language model")
        say(page, "Book the cheapest one")
        expect(page.locator("section.pause")).to_contain_text("book_flight")
        restart(page, server, signal.SIGTERM)
        press(page, "Approve")
        expect(answer(page)).to_contain_text("FLIGHT-")
        say(page, "What's the weather in Rome on Friday?")
        expect(answer(page)).to_contain_text("forecast")
        expect(node(page, "desk")).to_contain_text("has the floor")
        expect(page.locator(".message.user")).to_have_count(3)
        expect(page.locator(".names div")).to_have_text(["User", "desk", "flights"])
        expect(page.locator(".shapes .edge title")).to_have_text(["detour: desk to flights", "return: flights to desk"])


def test_an_aml_case_runs_workers_side_by_side_and_is_approved_after_a_kill(page, tmp_path):
    pytest.importorskip("duckdb", reason="the 'aml' extra is not installed")
    with Process(tmp_path, "aml") as server:
        page.goto(server.url)
        press(page, "Investigate account AC-1042")
        expect(page.locator("section.pause")).to_have_count(2)
        bars = page.locator(".span.delegate").evaluate_all(
            "all => all.map(bar => [bar.x, bar.y].map(v => v.baseVal.value))"
        )
        assert len({x for x, _ in bars[:3]}) == 1 and len({y for _, y in bars[:3]}) == 3
        restart(page, server, signal.SIGKILL)
        page.get_by_role("link", name="Inbox").click()
        filing = page.get_by_role("region", name="file_report")
        expect(filing.locator(".evidence")).to_contain_text("show_evidence")
        press(filing, "Edit…")
        asked = filing.get_by_label("Arguments").input_value()
        filing.get_by_label("Arguments").fill(asked.replace("AC-1042", "AC-1024"))
        press(filing, "Approve as edited")
        expect(filing.get_by_role("alert")).to_contain_text("AC-1024")
        expect(filing.get_by_label("Arguments")).to_have_value(asked.replace("AC-1042", "AC-1024"))
        press(filing, "Back")
        press(filing, "Approve")
        expect(page.locator("section.pause")).to_have_count(1)
        press(page, "Reject…")
        page.get_by_label("Reason").fill("ask the branch first")
        press(page, "Reject")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        page.get_by_role("link", name="Investigate account").first.click()
        expect(answer(page)).to_contain_text("ask the branch first")
        expect(page.get_by_text("local approved file_report")).to_be_visible()
        with page.expect_popup() as opened:
            page.locator(".evidence").last.get_by_role("button", name="Open").click()
        expect(opened.value.frame_locator("iframe").locator("body")).to_contain_text("ask the branch first")


def test_markup_stays_text_everywhere(page, shop):
    page.goto(shop.url)
    say(page, f"{MARKUP}\nvisit_odd {json.dumps({'request': MARKUP})}\nask_user {json.dumps({'question': MARKUP})}")
    expect(page.locator("section.pause .reason")).to_contain_text("<script>")
    page.get_by_label("Your answer").fill(MARKUP)
    press(page, "Answer")
    expect(answer(page).locator("header")).to_contain_text(ODD)
    say(page, 'refund {"amount": 1, "note": "<i id=odd>\\u001b[2J\\u202e</i>"}')
    expect(page.locator("section.pause dd").last).to_have_text(r"<i id=odd>\u{1b}[2J\u{202e}</i>")
    press(page, "Approve")
    expect(answer(page)).to_contain_text("refunded 1<i id=odd>")
    for place in (".names", ".graph", ".rows"):
        expect(page.locator(place)).to_contain_text(ODD)
    page.locator(".shapes .mark.model").last.click()
    expect(page.locator(".details details").first).to_contain_text(MARKUP)
    assert page.evaluate("[window.hacked, document.querySelector('#odd, [onerror], body script')]") == [None, None]


def test_a_retried_flow_keeps_its_lanes_and_shows_what_it_reused(page, shop):
    page.goto(shop.url)
    say(page, 'ask_settle {"request": "fail"}')
    expect(answer(page)).to_contain_text("spare heard")
    expect(page.locator(".shapes .mark.tool text")).to_have_text(["pad", "reused pad"])
    attempt = ["delegate: settle to clerk", "clerk failed"]
    rest = ["delegate: settle to spare", "spare answered", "settle answered"]
    expect(page.locator(".shapes .edge title")).to_have_text(["delegate: desk to settle", *attempt, *attempt, *rest])
    page.locator(".mark.reused").click()
    expect(page.locator(".details")).to_contain_text("nothing ran")


def test_the_keyboard_alone_edits_approves_inspects_and_forks(page, shop):
    def tab_to(target, key="Tab"):
        for _ in range(40):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press(key)
        pytest.fail(f"{target} cannot be reached")

    page.goto(shop.url)
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    page.keyboard.type('refund {"amount": 5}\n')
    tab_to(page.get_by_role("button", name="Edit…"), "Shift+Tab")
    page.keyboard.press("Enter")
    for text, shown in [
        ("{", "not valid JSON"),
        ('{"amount": "x"}', "do not fit"),
        ('{"amount": 12345678901234567891}', ""),
    ]:
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.insert_text(text)
        page.keyboard.press("Control+Enter")
        if shown:
            expect(page.get_by_role("alert")).to_contain_text(shown)
    expect(answer(page)).to_contain_text("refunded 12345678901234567891")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    tab_to(page.get_by_role("listbox"))
    page.keyboard.press("End")
    expect(page.locator(".details")).to_contain_text(SECRET)
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".changes")).to_contain_text("12345678901234567891")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".inspector h3")).to_have_text("refund waits for a person")
    tab_to(page.get_by_role("button", name="Fork from here"), "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Forked from")).to_be_visible()
    expect(page.locator("section.pause dd")).to_have_text("5")


@pytest.mark.parametrize(
    ("verb", "at", "waiting"), [("approve", "decided", 1), ("approve", "settled", 0), ("cancel", "cancelled", 0)]
)
def test_a_fork_shows_a_pause_as_open_exactly_when_it_is(page, shop, verb, at, waiting):
    url = f"{shop.url}/v1/conversations/fork-{at}"
    pause = page.request.post(f"{url}/messages", data={"content": 'refund {"amount": 5}'}).json()["pending"][0]["id"]
    assert page.request.post(f"{url}/cancel" if verb == "cancel" else f"{url}/pauses/{pause}/approve", data={}).ok
    seq = next(event["seq"] for event in page.request.get(f"{url}/events").json()["events"] if event["kind"] == at)
    page.goto(f"{shop.url}/#/c/{page.request.post(f'{url}/fork', data={'at': seq}).json()['id']}")
    expect(page.get_by_text("Forked from")).to_be_visible()
    expect(node(page, "desk")).to_contain_text("waits for a person" if waiting else "has the floor")
    expect(page.locator("section.pause")).to_have_count(waiting)
    expect(page.locator(".shapes .mark.pause.open")).to_have_count(waiting)


def test_a_doubt_is_resolved_and_an_erasure_leaves_the_screen(page, shop):
    page.goto(shop.url)
    page.locator("input[type=file]").set_input_files({"name": "note.txt", "mimeType": "text/plain", "buffer": b"abc"})
    say(page, "wire\nmy card is 4111")
    press(page, "It did not happen")
    expect(page.locator(".top .badge")).to_have_text("Idle")
    with page.expect_download() as download:
        press(page, "note.txt")
    assert download.value.path().read_bytes() == b"abc"
    id, store = page.url.rpartition("/")[2], shop.folder / ".segue/segue.db"
    assert invoke("redact", id, "--store", store, "--yes").code == 0
    expect(page.get_by_text("earlier events were redacted")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("card is")
    assert invoke("delete", id, "--store", store, "--yes").code == 0
    expect(page.get_by_text("There is no such conversation")).to_be_visible()


def test_a_long_conversation_draws_only_what_is_in_view_and_fits_a_phone(page, shop):
    for number in range(100):
        page.request.post(f"{shop.url}/v1/conversations/long/messages", data={"content": f"message {number}"})
    page.goto(f"{shop.url}/#/c/long")
    expect(answer(page)).to_contain_text("message 99")
    expect(answer(page)).to_be_in_viewport()
    assert page.locator(".message").count() <= 60 and page.locator(".shapes .mark").count() < 100
    press(page, "Show earlier messages")
    expect(page.locator(".message")).to_have_count(180)
    page.set_viewport_size({"width": 360, "height": 700})
    for pane in ("Team", "Step", "Chat"):
        press(page, pane)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    answer(page).get_by_role("button").click()
    press(page, "Chat")
    press(page, "Team")
    expect(page.locator(".shapes").get_by_text("message 99", exact=True).last).to_be_attached()


def test_a_user_signs_in_with_a_token_and_cannot_approve(page, tmp_path):
    token, addresses = "a-token-of-some-length", []
    (tmp_path / "tokens.toml").write_text(f'[ana]\ntoken = "{token}"')
    page.on("request", lambda sent: addresses.append(sent.url))
    with Process(tmp_path, SHOP, "--tokens", "tokens.toml") as server:
        page.goto(server.url)
        page.get_by_label("Token").fill("wrong")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text("not accepted")
        page.get_by_label("Token").fill(token)
        press(page, "Sign in")
        say(page, "freeze")
        expect(page.locator("section.pause")).to_be_visible()
        page.reload()
        expect(page.get_by_text("This waits for a reviewer")).to_be_visible()
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)
        server.stop()
        page.get_by_label("Message", exact=True).fill("still there?")
        press(page, "Send")
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        expect(page.get_by_label("Message", exact=True)).to_have_value("still there?")
    assert not any(token in address for address in addresses)

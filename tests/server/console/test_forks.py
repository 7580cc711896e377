"""Forks do what is meant."""

from playwright.sync_api import expect

from tests.server.console.driving import answer, box, press, refund, say


def id_of(page):
    return page.url.rpartition("/")[2]


def test_an_edited_message_runs_in_place_of_the_old_one_and_keeps_its_file(api, visit):
    file = {"type": "file", "data": "YWJj", "media_type": "text/plain", "name": "note.txt"}
    id = api.start([{"type": "text", "text": 'pad {"size": 3}'}, file], "and then")
    page = visit("ana", f"/c/{id}")
    page.get_by_role("button", name="Edit this message and try again").first.click()
    expect(box(page)).to_have_value('pad {"size": 3}')
    expect(page.get_by_role("button", name="Remove note.txt")).to_be_visible()
    say(page, "something else")
    expect(answer(page)).to_contain_text("heard something else")
    expect(page.locator(".message.user")).to_have_text(["something elsenote.txt"])
    assert api.events(id_of(page), "started") == []
    expect(page.locator('.row[aria-current="page"] .title')).to_have_text("Forksomething else")
    page.get_by_role("link", name="the original").click()
    expect(answer(page)).to_contain_text("heard and then")
    expect(page.locator('.row[aria-current="page"] .tag')).to_have_count(0)


def test_going_on_from_a_finished_tool_keeps_its_result_and_that_of_the_tool_beside_it(api, visit):
    id = api.start('pad {"size": 2}\npad {"size": 5}')
    page = visit("ana", f"/c/{id}")
    page.locator("button.call").first.click()
    press(page, "Go on from after this step")
    expect(page.get_by_text("stands in the middle of a turn")).to_be_visible()
    press(page, "Resume")
    expect(answer(page)).to_contain_text("desk: xxxxx")
    assert id_of(page) != id and len(api.events(id_of(page), "started")) == 2
    assert api.events(id_of(page), "paused") == []


def test_going_on_from_an_answer_leaves_a_conversation_at_rest(api, visit):
    page = visit("ana", f"/c/{api.start('one', 'two')}")
    page.locator("button.time").first.click()
    press(page, "Go on from after this step")
    expect(page.get_by_text("Forked from")).to_be_visible()
    expect(page.locator(".top .badge")).to_have_text("Idle")
    expect(answer(page)).to_contain_text("heard one")


def test_a_forks_pause_says_so_and_leads_to_the_original(api, visit):
    id = api.start(refund(5))
    api.ask(f"conversations/{id}/fork", {})
    api.decide(id)
    page = visit("dana.review", "/inbox")
    expect(page.locator(".card")).to_contain_text("This is in a fork")
    page.get_by_role("link", name="the original").click()
    expect(page.locator(".settled")).to_contain_text("erik approved refund")

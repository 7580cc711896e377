"""Answers, evidence and reasons can be read."""

from playwright.sync_api import expect

from tests.server.console.driving import answer, press, refund
from tests.server.shop import MARKUP, SECRET

MARKDOWN = f"""## Flights

3. **Rome** at `9:05` &amp; on
Which one?

| To | Price |
|---|--:|
| Oslo | 80 |

```html
<b>code</b>
```

[terms](http://127.0.0.1:1/terms) [script](javascript:window.hacked=1) [inside](/v1/me) ![map](http://127.0.0.1:1/a.png)
{MARKUP} a&#x202e;b 👩‍💻 ❤️ می‌خواهم"""


def test_markdown_is_rendered_with_no_html_and_nothing_loaded(api, visit):
    page = visit("ana", f"/c/{api.start(f'say {MARKDOWN}')}")
    said = answer(page)
    for selector, text in [("h2", "Flights"), ('ol[start="3"] strong', "Rome"), ("td.to-right", "80")]:
        expect(said.locator(selector)).to_have_text(text)
    expect(said.locator("pre")).to_have_text("<b>code</b>")
    expect(said.locator("li")).to_have_text("Rome at 9:05 & on")
    expect(said.get_by_role("link")).to_have_text(["terms", "[image: map]"])
    expect(said).to_contain_text(f"{MARKUP} a\\u{{202e}}b 👩‍💻 ❤️ می‌خواهم")
    assert said.locator("img, script, b").count() == 0
    expect(page.locator(".message.user")).to_contain_text("**Rome**")


def test_evidence_comes_before_the_buttons_and_its_report_opens_with_styles_and_no_script(api, visit):
    api.start("report", refund(1))
    api.start("report\nthen " + refund(2))
    page = visit("dana.review", "/inbox")
    expect(page.get_by_role("button", name="Approve")).to_have_count(2)
    expect(page.locator(".card").first).not_to_contain_text("row 7")
    expect(page.locator(".card").last).to_contain_text("row 7: **9,900** in cash")
    with page.expect_popup() as opened:
        press(page, "Open report.html")
    heading = opened.value.frame_locator("iframe").locator("h1")
    expect(heading).to_have_text("The report")
    expect(heading).to_have_css("color", "rgb(1, 2, 3)")


def test_a_move_shows_the_model_that_decided_and_what_it_saw(api, visit):
    page = visit("dana.review", f"/c/{api.start('transfer_to_billing')}")
    page.locator(".move button").click()
    expect(page.locator(".details")).to_contain_text("The model of desk (scripted) decided")
    expect(page.locator(".details")).to_contain_text(SECRET)


def test_a_routed_move_shows_the_scores(api, visit):
    page = visit("dana.review", f"/c/{api.start('my bill')}")
    page.locator(".move button").click()
    expect(page.locator(".details")).to_contain_text("The router of desk (by_topic) decided")
    expect(page.locator(".scores tr")).to_contain_text(["billing0.520", "desk (stay)0.210"])
    expect(page.locator(".scores")).to_contain_text("0.520 reaches the threshold of 0.365")
    expect(page.locator(".scores")).to_contain_text("0.310 + a bonus of 0.050 = 0.360 reaches the margin of 0.350")


def test_every_control_on_a_phone_is_large_enough_for_a_finger(api, visit):
    id = api.start("transfer_to_billing")
    waiting = api.start(f"report\n{refund(2)}")
    page = visit("ana.confirm", f"/c/{id}", viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    for address, shown in (f"/c/{id}", ".move"), (f"/c/{waiting}", ".decides"), ("/inbox", ".inbox .decides"):
        page.goto(f"{api.url}/#{address}")
        expect(page.locator(shown)).to_be_visible()
        sizes = page.locator("main :is(button, select, input, textarea):visible").evaluate_all(
            "all => all.map(one => [one.ariaLabel ?? one.textContent, Math.min(one.offsetWidth, one.offsetHeight)])"
        )
        assert sizes and [each for each in sizes if each[1] < 44] == []
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Approve").tap()
    expect(page.locator(".settled")).to_contain_text("ana approved refund")

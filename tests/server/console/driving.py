"""What a person does at the console, and what happens meanwhile elsewhere."""

import json
import urllib.request

from playwright.sync_api import expect


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def box(page):
    return page.get_by_label("Message", exact=True)


def say(page, text):
    box(page).fill(text)
    box(page).press("Enter")
    expect(box(page)).to_have_value("")


def answer(page):
    return page.locator(".log .message.agent").last


def restart(page, server, how):
    server.stop(how)
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    server.start()
    expect(page.get_by_text("Reconnecting")).to_be_hidden()


def refund(amount, **more):
    return f"refund {json.dumps({'amount': amount, **more})}"


class Api:
    def __init__(self, url):
        self.url = url

    def ask(self, path, body=None, token="root.admin", method=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/v1/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def start(self, *messages, token="ana"):
        id = self.ask("conversations", {}, token)["id"]
        for content in messages:
            self.ask(f"conversations/{id}/messages", {"content": content}, token)
        return id

    def pending(self, id):
        return self.ask(f"conversations/{id}")["pending"]

    def decide(self, id, verb="approve", token="erik.review", **body):
        self.ask(f"conversations/{id}/pauses/{self.pending(id)[0]['id']}/{verb}", body, token)

    def events(self, id, kind):
        return [event for event in self.ask(f"conversations/{id}/events")["events"] if event["kind"] == kind]

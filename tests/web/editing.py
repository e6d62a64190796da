"""The steps that every editor has, in a browser or as bare requests."""

import re
from html.parser import HTMLParser

from playwright.sync_api import expect


def press(page, name):
    """A button, or a link that looks like one."""
    main = page.get_by_role("main")
    button, link = (main.get_by_role(role, name=name, exact=True) for role in ("button", "link"))
    button.or_(link).first.click()


def fill(page, **by_name):
    for name, text in by_name.items():
        control = page.locator(f"main [id='{name}']")
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(text)
        else:
            control.fill(text)


def save(page):
    press(page, "Save")
    expect(page.get_by_role("status").first).to_contain_text("Saved")


def review_and_save(page, **by_name):
    fill(page, **by_name)
    press(page, "Review")
    save(page)


class Sheet(HTMLParser):
    """A page from Flask's test client, with the fields that a browser would send back from it."""

    def __init__(self, client, answer):
        super().__init__()
        self._client, self._address, self._open = client, answer.request.url, None
        self.status, self.text = answer.status_code, answer.text
        self.fields, self.invalid, self.links = {}, set(), {}
        self.feed(answer.text.partition("<main")[2])

    @classmethod
    def at(cls, client, address):
        return cls(client, client.get(address, base_url="https://localhost", follow_redirects=True))

    def follow(self, label):
        return self.at(self._client, self.links[label])

    def send(self, **changed):
        answer = self._client.post(
            self._address,
            data=self.fields | changed,
            content_type="multipart/form-data",
            headers={"Referer": self._address},
            follow_redirects=True,
        )
        assert answer.status_code < 500
        return Sheet(self._client, answer)

    def save(self):
        saved = self.send(step="save")
        assert "Saved" in saved.text, re.findall(r'class="(?:error|notice).*', self.text + saved.text)
        return saved

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if given.get("aria-invalid"):
            self.invalid.add(given["name"])
        if tag == "a" and "aria-label" in given:
            self.links[given["aria-label"]] = given["href"]
        elif tag == "input" and given.get("type") != "file":
            self.fields[given["name"]] = given.get("value", "")
        elif tag == "select":
            self._select = given["name"]
        elif tag == "option" and "selected" in given:
            self.fields[self._select] = given["value"]
        elif tag == "textarea":
            self._open = given["name"]
        elif tag == "form" and given.get("enctype") and "action" in given:
            self._address = f"https://localhost{given['action']}"

    def handle_data(self, data):
        if self._open:
            self.fields[self._open], self._open = data.removeprefix("\n").replace("\n", "\r\n"), None

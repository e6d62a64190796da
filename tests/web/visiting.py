"""The pages without a browser, for tests that open hundreds of them."""

import re
from html.parser import HTMLParser

ORIGIN = "https://localhost"


class Visitor:
    def __init__(self, app):
        self._client = app.test_client()
        self.csrf_token = self._token_on("/login")

    def log_in(self, name, password, at="/login"):
        answer = self.post(at, username=name, password=password)
        assert answer.status_code == 303
        self.csrf_token = self._token_on("/account")
        return answer

    def get(self, address, **options):
        return self._client.get(address, base_url=ORIGIN, **options)

    def post(self, address, *, page="/", **form):
        """Send a form that is on `page`."""
        form = {"csrf_token": self.csrf_token} | form
        return self._client.post(address, data=form, base_url=ORIGIN, headers={"Referer": ORIGIN + page})

    def _token_on(self, address):
        return re.search(r'name="csrf_token" value="(.*?)"', self.get(address).text)[1]


class Markup(HTMLParser):
    """The `tags` of a page with their attributes, and its `forms` with the names of their fields."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.forms = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.append((tag, attributes))
        if tag == "form":
            self.forms.append((attributes, []))
        elif tag in ("input", "select", "textarea") and "name" in attributes and self.forms:
            self.forms[-1][1].append(attributes["name"])

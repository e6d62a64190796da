"""Where a visitor may be sent back to: a page of this controller, and never another site."""

import re
from urllib.parse import quote, unquote

from flask import current_app, request

# A browser reads "//host" and "/\host" as another site, and drops tabs and newlines before it looks.
_LOCAL = re.compile(r"/(?!/)[!-\[\]-~]{0,2000}")


def local_page(address: str) -> str | None:
    """`address`, if it is the path and query of something here that can be opened."""
    path = unquote(re.split("[?#]", address)[0])
    return address if _LOCAL.fullmatch(address) and current_app.url_map.bind("").test(path, "GET") else None


def previous_page() -> str | None:
    referrer, here = request.referrer or "", request.host_url
    return local_page(f"/{referrer.removeprefix(here)}") if referrer.startswith(here) else None


def wanted_page() -> str | None:
    """What the request asks for. A form cannot be sent again, so for one it is the page that held it."""
    if request.method == "POST":
        return previous_page()
    query = quote(request.query_string, safe="%&=+")
    return local_page(quote(request.path) + (f"?{query}" if query else ""))

"""The console's pages, as a user has them."""

from contextlib import contextmanager

from playwright.sync_api import expect

# In milliseconds. Only a failing test waits this long.
PATIENCE = 90_000
expect.set_options(timeout=PATIENCE)


@contextmanager
def opened(browser, url, token=None, *, place="", width=1280, **options):
    """A script error, a refused resource, a request to anywhere else or a URL with the token fails the test."""
    page, problems = browser.new_page(viewport={"width": width, "height": 800}, timezone_id="UTC", **options), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))

    def check(request):
        if not request.url.startswith((url, "data:", "blob:", "file:")) or (token and token in request.url):
            problems.append(request.url)

    page.on("request", check)
    page.goto(url + place)
    if token:
        page.locator("#token").fill(token)
        page.keyboard.press("Enter")
    try:
        yield page
    finally:
        page.close()
    assert problems == []


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True)).first

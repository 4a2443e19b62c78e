import shutil

import pytest

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser):
    """Open a file offline at some width, with every fold open. It may fetch and log nothing."""
    context = browser.new_context(offline=True)
    events = []

    def open_page(path, width):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda sent: sent.url == path.as_uri() or events.append(sent.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        page.eval_on_selector_all("details", "folds => folds.forEach(fold => fold.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.eval_on_selector_all("img", "all => all.every(image => image.naturalWidth > 0)")
        return page

    yield open_page
    context.close()
    assert events == []

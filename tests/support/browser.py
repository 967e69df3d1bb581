"""Real Chromium, for the tests of the site."""

import shutil
from contextlib import contextmanager

from support.tiers import not_installed, require_slow_tier

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
# Without these, Chromium calls its maker's servers as it starts.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    require_slow_tier("a browser")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        not_installed("There is no chromium on PATH. On Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, origin="file://", **options):
    """A page on which a console error, a dialog or a request beyond `origin` fails the test."""
    context = browser.new_context(**{"viewport": DESKTOP} | options)
    page, problems = context.new_page(), []

    def requested(request):
        if not request.url.startswith((origin, "data:")):
            problems.append(f"requested {request.url}")

    page.on("request", requested)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    try:
        yield page
        assert problems == []
    finally:
        context.close()


def serious_findings(page):
    """What axe-core rates serious or critical."""
    from axe_playwright_python.sync_playwright import Axe

    # Preloading fetches the style sheet again, which file:// forbids.
    results = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
    return [
        f"{violation['id']}: {node['html'][:120]} {node['failureSummary']}"
        for violation in results.response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:3]
    ]

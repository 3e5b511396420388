"""Headless Chromium, with a record of what each page asks for and complains of."""

from contextlib import contextmanager
from dataclasses import dataclass, field

from playwright.sync_api import Page, sync_playwright

from tests.support import program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclass
class Visit:
    page: Page
    errors: list[str] = field(default_factory=list)
    """Console errors, uncaught exceptions and dialogs."""
    requests: list[str] = field(default_factory=list)
    outside: list[str] = field(default_factory=list)
    """Requests that left the allowed prefix. They were stopped."""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, url, *, within=None, width=1200, height=900):
    """Open a page that may load only URLs that start with `within`, by default its own."""
    context = browser.new_context(viewport={"width": width, "height": height})
    seen = Visit(context.new_page())

    def guard(route):
        allowed = route.request.url.startswith(within or url)
        (seen.requests if allowed else seen.outside).append(route.request.url)
        route.continue_() if allowed else route.abort()

    def refuse(dialog):
        seen.errors.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    context.route("**/*", guard)
    seen.page.on("console", lambda message: message.type == "error" and seen.errors.append(message.text))
    seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
    seen.page.on("dialog", refuse)
    try:
        seen.page.goto(url)
        yield seen
    finally:
        context.close()

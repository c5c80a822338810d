"""Chromium and Firefox behind the same few verbs. Playwright cannot drive a stock Firefox, so Marionette does."""

import base64
import json
import os
import shutil
import time
from contextlib import contextmanager

import pytest

from tests.support import free_port

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Browser:
    """Points are (x, y) in the window. Keys have Playwright's names."""

    def run(self, expression):
        """Its value, once the page has drawn whatever is pending."""
        return self.evaluate(
            f"new Promise(done => requestAnimationFrame(() => setTimeout(done))).then(() => ({expression}))"
        )

    def wait(self, condition):
        deadline = time.monotonic() + 60
        while not self.evaluate(f"!!({condition})"):
            assert time.monotonic() < deadline, condition
            time.sleep(0.05)

    def each(self, selector, expression="e.innerText"):
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => ({expression}))")

    def point(self, selector, across=0.5, down=0.5):
        """In the first match, which is scrolled into view."""
        box = self.run(
            f"(e => (e.scrollIntoView({{block: 'nearest'}}), e.getClientRects()[0].toJSON()))"
            f"(document.querySelector({json.dumps(selector)}))"
        )
        return round(box["x"] + across * box["width"]), round(box["y"] + down * box["height"])

    def click(self, selector, across=0.5, down=0.5):
        self.drag(*[self.point(selector, across, down)] * 2)


class Chromium(Browser):
    def __init__(self, page):
        self.page, self.evaluate, self.back, self.forward = page, page.evaluate, page.go_back, page.go_forward

    def open(self, path):
        self.page.goto("about:blank")
        self.page.goto(path.as_uri())

    def wait(self, condition):
        self.page.wait_for_function(f"() => {condition}")

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    @contextmanager
    def _holding(self, key):
        key and self.page.keyboard.down(key)
        yield self.page.mouse
        key and self.page.keyboard.up(key)

    def drag(self, start, end, button="left", key=None):
        with self._holding(key) as mouse:
            mouse.move(*start), mouse.down(button=button), mouse.move(*end), mouse.up(button=button)

    def wheel(self, point, down, key=None):
        with self._holding(key) as mouse:
            mouse.move(*point), mouse.wheel(0, down)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def screenshot(self):
        return self.page.screenshot()

    def print(self):
        return self.page.pdf(format="A4", margin=dict.fromkeys(("top", "right", "bottom", "left"), "1cm"))


class Firefox(Browser):
    """Its window is at least 500 pixels wide."""

    def __init__(self, driver):
        self.driver, self.back, self.forward = driver, driver.go_back, driver.go_forward

    def evaluate(self, expression):
        return self.driver.execute_script(f"return ({expression})", sandbox=None)

    def open(self, path):
        self.driver.navigate("about:blank")
        self.driver.navigate(path.as_uri())

    def resize(self, width, height):
        self.driver.set_window_rect(width=width, height=height + self.evaluate("outerHeight - innerHeight"))

    @contextmanager
    def _holding(self, key):
        from marionette_driver.keys import Keys

        if key:
            code = getattr(Keys, key.replace("Arrow", "Arrow_").replace("Page", "Page_").upper(), key)
            self.driver.actions.sequence("key", "keys").key_down(code).perform()
        yield self.driver.actions
        self.driver.actions.release()

    def drag(self, start, end, button="left", key=None):
        number = ["left", "middle", "right"].index(button)
        with self._holding(key) as actions:
            mouse = actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
            mouse.pointer_move(*start).pointer_down(number).pointer_move(*end).pointer_up(number).perform()

    def wheel(self, point, down, key=None):
        with self._holding(key) as actions:
            actions.sequence("wheel", "wheel").scroll(*point, 0, down).perform()

    def press(self, *keys):
        for key in keys:
            with self._holding(key):
                pass

    def screenshot(self):
        return self.driver.screenshot(format="binary", full=False)

    def print(self):
        options = {"page": {"width": 21, "height": 29.7}}
        return base64.b64decode(self.driver._send_message("WebDriver:Print", options, key="value"))


@contextmanager
def start_chromium():
    """Playwright turns background networking off. A script's error or a request to the network fails the test."""
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=program).new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        yield Chromium(page)
        assert faults == []


@contextmanager
def start_firefox(**preferences):
    if not FIREFOX:
        pytest.skip("Firefox is not installed")
    marionette = pytest.importorskip("marionette_driver.marionette")
    driver = marionette.Marionette(
        bin=FIREFOX, headless=True, port=free_port(), gecko_log=os.devnull, prefs=FIREFOX_OFFLINE | preferences
    )
    try:
        driver.start_session()
        yield Firefox(driver)
    finally:
        driver.cleanup()


BROWSERS = {"chromium": start_chromium, "firefox": start_firefox}

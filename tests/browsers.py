"""Two real browsers behind one small interface: Chromium through Playwright, and Firefox through its Marionette."""

import contextlib
import json
import shutil
import socket
import subprocess

import pytest
from helpers import wait_until
from playwright.sync_api import sync_playwright

_OFFLINE = {
    "marionette.port": 0,
    "network.dns.disabled": "true",
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": "false",
    "network.connectivity-service.enabled": "false",
}
_LOCAL = ("file:", "data:", "http://127.0.0.1:")


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on the PATH")


class Browser:
    def open(self, path):
        self.visit(path.as_uri())
        wait_until(lambda: self.evaluate("!document.querySelector('.player:not([data-ready])')"))
        return self

    def all(self, selector, attribute="textContent"):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(one => one.{attribute})")

    def click(self, selector, across=0.5, down=0.5):
        """With the mouse, at these shares of the element's width and height."""
        box = self.evaluate(
            f"(one => (one.scrollIntoView({{block: 'center'}}), one.getBoundingClientRect().toJSON()))"
            f"(document.querySelector({json.dumps(selector)}))"
        )
        self.click_at(round(box["x"] + across * box["width"]), round(box["y"] + down * box["height"]))


class Chromium(Browser):
    def __init__(self, page):
        self.page, self.problems = page, []
        self.visit, self.evaluate, self.click_at = page.goto, page.evaluate, page.mouse.click
        self.press = page.keyboard.press
        page.on("pageerror", self.problems.append)
        page.on("console", lambda message: message.type == "error" and self.problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(_LOCAL) or self.problems.append(sent.url))

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end)
        self.page.mouse.up()


class Firefox(Browser):
    def __init__(self, connection):
        self._file = connection.makefile("rwb")
        self._receive()
        self.ask("NewSession")

    def _receive(self):
        size = b"".join(iter(lambda: self._file.read(1).strip(b":"), b""))
        return json.loads(self._file.read(int(size)))

    def ask(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._file.write(b"%d:%s" % (len(message), message))
        self._file.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def visit(self, address):
        self.ask("Navigate", url=address)

    def evaluate(self, expression):
        return self.ask("ExecuteScript", script=f"return {expression}", args=[])

    def click_at(self, x, y):
        self.drag((x, y), (x, y))

    def drag(self, start, end):
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        to_start, to_end = ({"type": "pointerMove", "x": x, "y": y} for x, y in (start, end))
        self._perform("pointer", to_start, down, *([to_end] if end != start else []), up)

    def press(self, key):
        key = {"ArrowLeft": "\ue012", "ArrowRight": "\ue014", "Enter": "\ue007", "Escape": "\ue00c"}.get(key, key)
        self._perform("key", *({"type": kind, "value": key} for kind in ("keyDown", "keyUp")))

    def _perform(self, device, *actions):
        self.ask("PerformActions", actions=[{"type": device, "id": device, "actions": actions}])


@contextlib.contextmanager
def chromium(offline=True):
    program = _program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=program).new_context(offline=offline).new_page())


@contextlib.contextmanager
def firefox(profile):
    """It picks a free port, and writes that into its profile."""
    (profile / "user.js").write_text("".join(f'user_pref("{key}", {value});\n' for key, value in _OFFLINE.items()))
    arguments = [_program("firefox-esr", "firefox"), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = profile / "MarionetteActivePort"
            wait_until(lambda: port.exists() and port.read_text(), seconds=120)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=120) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()

"""How promptly the live page works, in Chromium.

The installed command drives an emulator on a pseudo-terminal, in real time, at 38,400 baud. The emulator notes when it
hears each command, and stamps a number into one sensor's readings, by which the page tells which one it has drawn.
"""

import itertools
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable

import click
import numpy as np
from playwright.sync_api import Page, sync_playwright

import khepera
from khepera.settings import Settings
from khepera.sim.emulator import Emulator
from khepera.sim.serving import PtyServer
from khepera.sim.wire import Wire
from tools.jobs import new_file
from tools.manual import Rows, table

STAMPS = 16  # A rear sensor's reading is moved to the next number with the stamp as its remainder.
NOTE_DRAWINGS = f"""
    window.drawings = [];
    const drawPlainly = drawRings;
    drawRings = (pen, robot, readings) => {{
      drawPlainly(pen, robot, readings);
      drawings.push([Date.now() / 1000, readings.proximity.at(-1) % {STAMPS}]);
    }};
    undefined"""


class StampingEmulator(Emulator):
    def __init__(self, settings: Settings) -> None:
        self.readings: list[float] = []  # when each was taken
        self.changed_at = 0.0  # when the wheels last started or stopped
        super().__init__(khepera.load_arena("corner"), settings)

    def answer(self, line: bytes) -> bytes:
        was_moving, reply = any(self.speeds), super().answer(line)
        if any(self.speeds) != was_moving:
            self.changed_at = time.time()
        if line.strip() == b"N":
            rest, _, last = reply.rpartition(b",")
            reply = b"%s,%d\r\n" % (rest, int(last) // STAMPS * STAMPS + len(self.readings) % STAMPS)
            self.readings.append(time.time())
        return reply

    def delay(self, action: Callable[[], object], moving: bool) -> float:
        time.sleep(random.uniform(0.2, 0.4))  # at any phase of the step
        started = time.time()
        action()
        while any(self.speeds) != moving or self.changed_at < started:
            assert time.time() < started + 10, "the wheels did not answer"
            time.sleep(0.002)
        return self.changed_at - started


def ages(drawings: list[list[float]], readings: list[float]) -> list[float]:
    """Of the readings on show, at the last moment before each drawing replaces them."""
    found = []
    for (drawn, stamp), (replaced, _) in itertools.pairwise(drawings):
        latest = int(np.searchsorted(readings, drawn)) - 1
        found.append(replaced - readings[latest - (latest - int(stamp)) % STAMPS])
    return found


def measure(new_page: Callable[[], Page], emulator: StampingEmulator, rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}

    def note(name: str, action: Callable[[], object], moving: bool) -> None:
        times.setdefault(name, []).append(emulator.delay(action, moving))

    def click_far_away(page: Page) -> Callable[[], None]:
        x, y = page.evaluate("""(box => {
            const share = (state.located.pose?.[0] ?? 0) < map.middle[0] ? 0.5 : -0.5;
            return [box.x + box.width / 2 + share * 300 * map.view.scale, box.y + box.height / 2];
        })(map.canvas.getBoundingClientRect())""")
        page.mouse.move(x, y)
        return lambda: page.mouse.click(x, y)

    for _ in range(rounds):
        page = new_page()
        page.evaluate(NOTE_DRAWINGS)
        note("From a click until the wheels start", click_far_away(page), True)
        note("From Esc until they stop", lambda page=page: page.keyboard.press("Escape"), False)
        note("From a click until the wheels start", click_far_away(page), True)
        times.setdefault("The age of the readings on show", []).extend(
            ages(page.evaluate("drawings"), emulator.readings)
        )
        freeze = "setTimeout(() => { for (const end = Date.now() + 1000; Date.now() < end; ); })"
        note("From the page freezing until they stop", lambda page=page, freeze=freeze: page.evaluate(freeze), False)
        page.wait_for_timeout(1000)
        note("From a click until the wheels start", click_far_away(page), True)
        missed = page.evaluate("state.missedTicks")
        note("From closing the page until they stop", page.close, False)
    click.echo(f"The loop missed {missed} ticks in {len(emulator.readings)} steps.", err=True)
    return times


@table
@click.option("--rounds", default=20)
def page(rounds: int) -> Rows:
    """The delays of the live page. It needs Chromium."""
    (folder := new_file()).mkdir()
    khepera.collect(khepera.Connection("sim://corner", unpaced=True), folder / "log", steps=4500, seed=0)
    khepera.train(folder / "log", folder / "policy")
    settings = khepera.load_settings({"line": {"baud": 38400}})
    emulator = StampingEmulator(settings)
    with PtyServer(Wire(emulator, settings.line)) as robot, sync_playwright() as playwright:
        arguments = [sys.executable, "-m", "khepera", "ui", "policy", "--port", robot.port, "--no-browser"]
        with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

                def new_page() -> Page:
                    tab = browser.new_page()
                    tab.goto(address)
                    tab.locator("#legend").wait_for()
                    return tab

                times = measure(new_page, emulator, rounds)
            finally:
                server.send_signal(signal.SIGTERM)
    yield "delay", "median", "95%", "worst"
    for name, seconds in times.items():
        yield name, *(f"{1000 * value:.0f} ms" for value in np.percentile(seconds, [50, 95, 100]))

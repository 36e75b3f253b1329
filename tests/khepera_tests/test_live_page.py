"""The installed `khepera ui`, with real browsers and the real driver. The simulator's truth is the judge."""

import asyncio
import contextlib
import http.client
import json
import shutil
import socket
import threading
import time
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
import browsers
import numpy as np
import pytest
from helpers import COMMAND, on_pty, press_ctrl_c, running, wait_until

import khepera

HOSTILE = "<img src=x onerror=alert(1)>"


@contextlib.contextmanager
def serving(folder, *arguments):
    with running(COMMAND, "ui", *arguments, "--no-browser", cwd=folder) as process:
        address = process.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:"), process.stderr.read()
        yield address
        assert process.poll() is None, process.stderr.read()
        press_ctrl_c(process)
        assert process.wait(30) == 130
        assert "Traceback" not in (errors := process.stderr.read()), errors


class Script:
    """Talks to the server as a page does, and can be made to fall silent."""

    def __init__(self, address):
        self.state, self.answers, self._loop = {}, True, asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(self._listen(address),))

    def __enter__(self):
        self._thread.start()
        wait_until(lambda: self.state.get("step"))
        return self

    def __exit__(self, *_):
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._socket.close(), self._loop)
        self._thread.join()

    async def _listen(self, address):
        async with aiohttp.ClientSession() as client, client.ws_connect(address.replace("/?", "/socket?")) as opened:
            self._socket = opened
            async for message in opened:
                self.state = self.state | json.loads(message.data)
                if self.answers:
                    await opened.send_json({"do": "seen"})

    def write(self, text):
        asyncio.run_coroutine_threadsafe(self._socket.send_str(text), self._loop).result()

    def send(self, do, **details):
        self.write(json.dumps({"do": do} | details))

    def refusal_of(self, text):
        count = self.state["refusal"][0]
        self.write(text)
        wait_until(lambda: self.state["refusal"][0] > count)
        return self.state["refusal"][1]

    def has_said(self, words):
        wait_until(lambda: words in self.state["said"][-1][1])


# Safety and the guards, on a robot that moves in real time and takes a whole second for a step.


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outer") / "inner"
    folder.mkdir()
    (folder / "slow.toml").write_text("period = 1\ntop_speed = 16")
    with (
        on_pty(clock=time.perf_counter) as robot,
        serving(folder, "--port", robot.port, "--config", "slow.toml") as address,
    ):
        yield SimpleNamespace(address=address, emulator=robot.emulator, folder=folder)


def test_the_wheels_stop_within_six_tenths_when_the_driving_page_closes_or_falls_silent(slow):
    for ending in ("closed", "silent"):
        with Script(slow.address) as page:
            page.send("steer", forward=0, left=1)
            wait_until(lambda: slow.emulator.moving)
            page.answers, since = False, time.perf_counter()
            if ending == "closed":
                page.__exit__()
            wait_until(lambda: not slow.emulator.moving)
            assert time.perf_counter() - since < 0.6
            if ending == "silent":  # What such a page sends may be of any age.
                page.send("steer", forward=1, left=0)
                page.answers = True
                page.send("seen")
                wait_until(lambda page=page: "fallen behind" in page.state["refusal"][1])
                page.has_said("fell silent")
                assert not slow.emulator.moving and page.state["missedTicks"] == 0


def test_one_page_drives_while_another_watches_stops_and_takes_over(slow):
    with Script(slow.address) as first, Script(slow.address) as second:
        assert (first.state["mayDrive"], second.state["mayDrive"]) == (True, False)
        assert "Another page" in second.refusal_of('{"do": "steer", "forward": 1, "left": 0}')
        first.send("steer", forward=0, left=-1)
        wait_until(lambda: slow.emulator.moving)
        second.send("stop")
        wait_until(lambda: not slow.emulator.moving, 0.6)
        second.send("takeover")
        wait_until(lambda: second.state["mayDrive"] and not first.state["mayDrive"])


def test_only_the_page_itself_with_its_token_gets_in(slow):
    address = urlsplit(slow.address)

    def status(path, **headers):
        with contextlib.closing(http.client.HTTPConnection(address.netloc)) as client:
            client.request("GET", path, headers=headers)
            return client.getresponse().status

    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    for path, headers, welcome in (("/", {}, 200), ("/socket", upgrade, 101)):
        whole = f"{path}?{address.query}"
        assert status(whole, Origin=f"http://{address.netloc}", **headers) == welcome
        assert status(whole, Host=f"localhost:{address.port}", **headers) == welcome
        assert {status(wrong, **headers) for wrong in (path, whole[:-1], f"{path}?token=%C3%A9")} == {403}
        for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
            assert status(whole, Origin=origin, **headers) == 403
        for host in (f"other.example:{address.port}", "127.0.0.1.other.example", "["):
            assert status(whole, Host=host, Origin=f"http://{host}", **headers) in (400, 403)
    assert status("/", Long="x" * 10_000) == 400
    assert {status(f"{path}?{address.query}") for path in ("/slow.toml", "/../slow.toml", "/live.js")} == {404}


def test_bad_messages_and_names_are_refused_and_the_session_goes_on(slow):
    with Script(slow.address) as page:
        for text in (
            *("", "{", "[]", '{"do": "fly"}', '{"do": "go"}', '{"x":' + "[" * 8000, " " * 100_000),
            *('{"do": "go", "place": [NaN, 1]}', '{"do": "go", "place": "\\ud800"}'),
            *('{"do": "steer", "forward": 9, "left": 0}', '{"do": "steer", "forward": 1e999, "left": 0}'),
        ):
            assert "refused" in page.refusal_of(text)
        (slow.folder / "old.log").write_text("mine")
        for name in ("../out", str(slow.folder.parent / "out"), "..\\out", "a\0b", "NUL", "old"):
            page.send("explore", log=name)
        page.has_said("already exists")
        assert sum("plain files" in words for _, words, _ in page.state["said"]) == 5
        assert [path.name for path in slow.folder.parent.rglob("*.log")] == ["old.log"]
        assert (slow.folder / "old.log").read_text() == "mine" and not slow.emulator.moving


def test_a_page_that_cannot_be_served_is_an_error_in_plain_words():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(khepera.KheperaError, match="--http-port"):
        khepera.ui(http_port=taken.getsockname()[1])


# Real browsers


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium(offline=False) as browser:
        yield browser
        assert browser.problems == []


@pytest.fixture(params=["chromium", "firefox"])
def browser(request, tmp_path):
    if request.param == "chromium":
        yield request.getfixturevalue("chromium")
    else:
        with browsers.firefox(tmp_path) as opened:
            yield opened


class Tab:
    def __init__(self, browser, address):
        self.browser = browser
        browser.visit(address)
        self.until("state.step > 0 && map.view")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.browser.visit("about:blank")

    def read(self, expression):
        """Marionette's scripts cannot see the page's constants, but a script of the page's own can."""
        return self.browser.evaluate(
            "(() => { const script = document.createElement('script');"
            "script.nonce = document.querySelector('script').nonce;"
            f"script.text = {json.dumps(f'document.body.dataset.read = JSON.stringify([{expression}])')};"
            "document.body.append(script); script.remove(); return JSON.parse(document.body.dataset.read)[0]; })()"
        )

    def until(self, expression):
        try:
            wait_until(lambda: self.read(f"Boolean({expression})") or time.sleep(0.05))
        except AssertionError:
            pytest.fail(f"Never {expression}. The page has {self.read('[state.doing, state.said, state.refusal]')}")

    def has_said(self, words):
        self.until(f"byId('said').textContent.includes({json.dumps(words)})")

    def pixel(self, floor, x, y):
        _, box, across, down = self.read(
            f"(({{canvas, view}}) => [canvas.scrollIntoView({{block: 'center'}}), canvas.getBoundingClientRect(),"
            f"view.x({x}), view.y({y})])({floor})"
        )
        return round(box["x"] + across), round(box["y"] + down)

    def use(self, tool, start, end=None, floor="map"):
        self.browser.click(f"[name={floor}-tool][value={tool}] + span")
        self.browser.drag(self.pixel(floor, *start), self.pixel(floor, *(end or start)))


@pytest.fixture(scope="module")
def mapped(policy, tmp_path_factory):
    """`on_map` takes a true point of the square arena into the map's frame, which is turned by quarters."""
    folder = tmp_path_factory.mktemp("mapped")
    plan = khepera.load_agent(policy).arena_map.plan()
    corners = np.array(plan.corners)
    middle = complex(*(corners.min(axis=0) + corners.max(axis=0)) / 2)
    turn = 1j ** round(np.angle((complex(plan.lamp.x, plan.lamp.y) - middle) / (1 + 1j)) / (np.pi / 2))

    def on_map(x, y):
        point = middle + turn * complex(x - 300, y - 300)
        return round(point.real), round(point.imag)

    own = shutil.copy(policy, folder)
    with (
        on_pty({"robot": {"wheels": {"slip": 0}}}) as robot,
        serving(folder, own, "--port", robot.port, "--unpaced") as address,
    ):
        yield SimpleNamespace(address=address, emulator=robot.emulator, policy=own, on_map=on_map)


def show_where_it_is(tab, mapped):
    """By dragging the way that it truly faces. Its search for itself, at random, is for other tests."""
    tab.until("state.plan && map.choice")
    x, y, heading = (mapped.emulator.world.bodies[name][0] for name in ("x", "y", "heading"))
    tab.use("locate", mapped.on_map(x, y), mapped.on_map(x + 80 * np.cos(heading), y + 80 * np.sin(heading)))
    tab.has_said("takes itself to be")


def test_a_click_sends_the_robot_there(browser, mapped):
    on_map, emulator = mapped.on_map, mapped.emulator
    with Tab(browser, mapped.address) as tab:
        show_where_it_is(tab, mapped)
        goal = (55, 55) if emulator.world.positions[0, 1] > 100 else (545, 55)  # In a corner it is sure of the spot.
        tab.use("go", on_map(*goal))
        tab.has_said("Arrived")
        assert np.hypot(*(emulator.world.positions[0] - goal)) < 50
        tab.use("go", on_map(-25, 300))
        tab.has_said("cannot get to")


def test_places_zones_and_a_tour_are_drawn_on_the_map_and_saved(chromium, mapped):
    browser, on_map, emulator = chromium, mapped.on_map, mapped.emulator
    with Tab(browser, mapped.address) as tab:
        show_where_it_is(tab, mapped)
        tab.use("place", on_map(500, 150))
        tab.until("document.activeElement.dataset.name === 'place 1'")
        tab.read(f"document.execCommand('insertText', false, {json.dumps(HOSTILE)})")
        browser.press("Enter")
        tab.until(f"state.places[0][0] === {json.dumps(HOSTILE)}")
        tab.use("place", on_map(500, 150), on_map(55, 55))
        tab.use("zone", on_map(240, 220), on_map(360, 380))
        tab.until("state.zones.length")
        saved = khepera.places(mapped.policy)
        assert saved.names[HOSTILE] == pytest.approx(on_map(55, 55), abs=5) and len(saved.keep_out) == 1

        tab.use("tour", on_map(55, 55))
        tab.use("tour", on_map(545, 55))
        tab.until("state.tour.length === 2 && !byId('resume').hidden")
        assert not emulator.moving and HOSTILE in browser.all("#tour")[0] and not browser.all("img")
        emulator.poses.clear()
        browser.click("#resume")
        tab.until("!state.tour.length")
        way = np.array(emulator.poses)[:, :2]
        assert np.hypot(*(way - (55, 55)).T).min() < 50 and np.hypot(*(way[-1] - (545, 55))) < 50
        assert not (np.abs(way - 300) < (50, 70)).all(axis=1).any()

        tab.use("zone", on_map(300, 300))
        browser.click("#places [name=delete]")
        tab.until("!state.zones.length && !state.places.length")


def test_the_keys_drive_choose_a_goal_and_stop(chromium, mapped):
    keyboard, emulator = chromium.page.keyboard, mapped.emulator
    with Tab(chromium, mapped.address) as tab:
        tab.until("state.plan && map.choice")
        tab.read("send('pace', {times: 1})")
        for end in (lambda: keyboard.up("a"), lambda: keyboard.press("Escape")):
            keyboard.down("a")
            wait_until(lambda: emulator.speeds[0] < 0 < emulator.speeds[1])
            end()
            wait_until(lambda: not emulator.moving)
        keyboard.up("a")
        chromium.page.focus("#map")
        keyboard.press("Shift+ArrowUp")
        keyboard.press("Enter")
        tab.until("state.activity === 'going'")
        assert "{:.0f},{:.0f} mm".format(*tab.read("state.tour[0]")[1:]) == chromium.all("#map-pointer")[0]
        chromium.click("#stop")
        tab.until("state.activity === 'standing'")
        assert not emulator.moving
        tab.read("send('finish'), send('pace', {times: 30})")


def test_a_newcomer_explores_trains_and_drives_a_simulated_robot_with_no_terminal(chromium, tmp_path):
    (tmp_path / "short.toml").write_text("[collect]\nsteps = 1500")
    (tmp_path / "box.toml").write_text(
        "size = [500, 360]\nlamp = { x = 470, y = 330 }\nwalls = [{ start = [250, 0], end = [250, 170] }]"
    )
    with (
        serving(tmp_path, "--port", "sim://box.toml", "--config", "short.toml") as address,
        Tab(chromium, address) as tab,
    ):
        chromium.click("#explore button")
        tab.until("state.trail.length > 20")
        chromium.press("Escape")
        tab.until("!byId('resume').hidden")
        chromium.click("#resume")
        tab.has_said("Now train")
        tab.until("!document.querySelector('#train button').disabled")
        chromium.click("#train button")
        tab.has_said("table.policy is saved")
        assert khepera.load_policy(tmp_path / "table.policy").metadata.logs[0].name == "table.log"

        tab.use("move", tab.read("state.truth.pose")[:2], (100, 100), floor="table")
        tab.use("door", (255, 265), floor="table")
        tab.until("state.table.shapes.length === 3")
        door = np.array(tab.read("state.table.shapes[2][1]"))
        assert (door[:, 1].min(), door[:, 1].max()) == pytest.approx((170, 360), abs=6)
        assert tab.read("state.truth.pose")[:2] == pytest.approx((100, 100), abs=5)
        tab.use("remove", (255, 265), floor="table")
        tab.until("state.table.shapes.length === 2")
        tab.use("move", (250, 60), (200, 60), floor="table")
        tab.use("move", (470, 330), (460, 300), floor="table")
        tab.until("distance(state.table.lamps[0], [460, 300]) < 5")
        assert np.mean(tab.read("state.table.shapes[1][1]"), axis=0) == pytest.approx((200, 85), abs=5)
        tab.use("move", (200, 60), (250, 60), floor="table")
        tab.use("move", (460, 300), (470, 330), floor="table")

        chromium.page.select_option("#pace", "30")
        tab.use("go", tab.read("state.plan.lamps[0]"))
        tab.has_said("Arrived at lamp")
        assert np.hypot(*np.subtract(tab.read("state.truth.pose")[:2], (470, 330))) < 200

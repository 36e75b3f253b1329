"""Serves the page to those who have the token, and stops the robot when the driving page falls silent."""

import asyncio
import contextlib
import ipaddress
import json
import logging
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jinja2
from aiohttp import WSMsgType, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from khepera.errors import PortError
from khepera.live.messages import Message, Refused, Seen, Stop, TakeOver, read_message
from khepera.live.page_state import PageState
from khepera.live.station import Station

PATIENCE = 0.5  # seconds from sending the last picture that the driving page has answered
_FRAME, _GLANCE = 0.02, 0.02  # seconds between a page's answer and its next picture, and between checks on the driver
_OWN_STALL = 0.2  # seconds. If the server itself stood still for longer, the page is not to blame for its silence.
_LONGEST_READ = 1 << 20  # bytes. A longer one is not even read, and ends its connection.
_SILENT = "The driving page fell silent, so the robot has stopped."
_LOG = logging.getLogger(__name__)
# A malformed request gets its answer, and is no fault of the server's.
_LOG.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@dataclass(eq=False)
class _Page:
    """It has one picture under way at most, so a slow page gets fewer, and nothing queues up for it."""

    socket: web.WebSocketResponse
    has_answered: asyncio.Event = field(default_factory=asyncio.Event)
    sent_at: float = field(default_factory=time.perf_counter)
    alive_at: float = field(default_factory=time.perf_counter)
    refusal: tuple[int, str] = 0, ""  # with its number, so that the same words are shown again

    @property
    def is_silent(self) -> bool:
        return time.perf_counter() > self.alive_at + PATIENCE


class PageServer:
    def __init__(self, station: Station, listener: socket.socket, host: str) -> None:
        self._station, self._picture, self._listener = station, PageState(station), listener
        self._agenda, self._token = station.agenda, secrets.token_urlsafe(24)
        number, port = listener.getsockname()[:2]
        self._name = (socket.gethostname() if ipaddress.ip_address(number).is_unspecified else host).lower()
        self.address = f"http://{f'[{self._name}]' if ':' in self._name else self._name}:{port}/?token={self._token}"
        self._driver: _Page | None = None
        self._may_be_moving = False  # whether anything has been asked for since the last stop
        folders = [Path(__file__).parent, Path(__file__).parents[1] / "reports"]
        templates = jinja2.Environment(loader=jinja2.FileSystemLoader(folders), autoescape=True)
        self._template = templates.get_template("live.html")

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """From a thread of its own."""
        finished = threading.Event()
        thread = threading.Thread(target=lambda: asyncio.run(self._serve(finished)), daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join(2)

    async def _serve(self, finished: threading.Event) -> None:
        application = web.Application(middlewares=[self._admit])
        application.add_routes([web.get("/", self._send_page), web.get("/socket", self._converse)])
        runner = web.AppRunner(application, access_log=None, logger=_LOG, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.SockSite(runner, self._listener).start()
            await self._watch_driver(finished)
        finally:
            self._stop("The page's server has ended, so the robot has stopped.")
            await runner.cleanup()

    async def _watch_driver(self, finished: threading.Event) -> None:
        while not finished.is_set():
            before = time.perf_counter()
            await asyncio.sleep(_GLANCE)
            if self._driver and (stall := time.perf_counter() - before) > _OWN_STALL:
                self._driver.alive_at += stall
            if self._may_be_moving and self._driver and self._driver.is_silent:
                self._stop(_SILENT)
            if self._agenda.is_stopping and not self._agenda.pace:  # A simulated robot only moves when told.
                await asyncio.to_thread(self._station.brake)

    def _stop(self, reason: str) -> None:
        self._may_be_moving = False
        self._agenda.stop(reason)

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Host keeps out a site that has pointed its own name at this computer, and Origin keeps out all others."""
        host, own_number = request.headers.get("Host", ""), request.get_extra_info("sockname", [""])[0]
        if _name_in(host) not in ("localhost", self._name, own_number):
            raise web.HTTPForbidden(text="Refused: open the very address that `khepera ui` printed.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Refused: no other site may use this page.")
        if not secrets.compare_digest(request.query.get("token", "").encode(errors="replace"), self._token.encode()):
            raise web.HTTPForbidden(text="Refused: open the whole address that `khepera ui` printed, with its token.")
        return await handler(request)

    async def _send_page(self, request: web.Request) -> web.Response:
        nonce = secrets.token_urlsafe(16)
        headers = {
            "Content-Security-Policy": f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
            "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }
        return web.Response(text=self._template.render(nonce=nonce), content_type="text/html", headers=headers)

    async def _converse(self, request: web.Request) -> web.WebSocketResponse:
        page = _Page(web.WebSocketResponse(max_msg_size=_LONGEST_READ, compress=False, timeout=0.1, heartbeat=60))
        await page.socket.prepare(request)
        self._driver = self._driver or page
        showing = asyncio.create_task(self._show(page))
        try:
            async for sent in page.socket:
                if sent.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    try:
                        self._take(page, read_message(sent.data))
                    except Refused as error:
                        page.refusal = page.refusal[0] + 1, str(error)
                    await asyncio.sleep(0.001)  # A flood of messages must not keep the loop from its turn.
        finally:
            showing.cancel()
            if self._driver is page:
                self._driver = None
                self._stop("The driving page was closed, so the robot has stopped.")
        return page.socket

    def _take(self, page: _Page, message: Message) -> None:
        if isinstance(message, Seen):
            page.alive_at = max(page.alive_at, page.sent_at)
            page.has_answered.set()
        elif isinstance(message, Stop):
            self._stop("Stopped." if page is self._driver else "Stopped from a page that is watching.")
        elif page.is_silent:  # It may have been held up on its way for any time.
            if page is self._driver:  # It may have been the release of a key.
                self._stop(_SILENT)
            raise Refused("This page had fallen behind, so that was not done. Try again.")
        elif isinstance(message, TakeOver):
            self._driver = page
            self._stop("Another page has taken over, so the robot has stopped.")
        elif self._driver not in (page, None):
            raise Refused("Another page is driving. Take over first.")
        else:
            self._driver, self._may_be_moving = page, True
            self._agenda.give(message)

    async def _show(self, page: _Page) -> None:
        """Send those parts of the picture that have changed."""
        shown: dict[str, Any] = {}
        with contextlib.suppress(ConnectionError):
            while True:
                may_drive = self._driver in (page, None)
                picture = self._picture.parts() | {"mayDrive": may_drive, "refusal": page.refusal}
                news = {name: part for name, part in picture.items() if name not in shown or shown[name] != part}
                shown, page.sent_at = picture, time.perf_counter()
                page.has_answered.clear()
                await page.socket.send_str(json.dumps(news))
                await page.has_answered.wait()
                await asyncio.sleep(_FRAME)


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise PortError(
            f"Cannot serve the page on {host}, port {port}: {error}. Give --host one of this computer's own "
            "addresses, and --http-port another number, or 0 for any free one."
        ) from error


def _name_in(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None

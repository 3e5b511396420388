"""The web server: a fixed set of files, and answers about slides that are named by number."""

import asyncio
import html
import importlib.util
import json
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler

from hgdist import files
from hgdist.errors import HgdistError, InputError
from hgdist.viewer.library import Library, OpenSlide
from hgdist.viewer.tiles import BLANK

ADDRESS = "127.0.0.1"
# With any port, so that an SSH tunnel works. A page that points a name of its own at loopback is refused.
OWN_HOSTS = (ADDRESS, "localhost")
THREADS = 6  # a browser opens no more connections
MEDIA = {".html": "text/html; charset=utf-8", ".css": "text/css", ".js": "text/javascript; charset=utf-8"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",  # keeps patients' slides off the browser's disk
}
NUMBER = "([0-9]{1,9})"

Reply = tuple[str, bytes]


class Viewer:
    """A running viewer. Its address holds a random key, since other users of a machine can reach loopback too."""

    def __init__(self, library: Library, port: int) -> None:
        if not 0 <= port < 2**16:
            raise InputError(f"{port} is not a port. Choose one up to 65535, or leave it out for a free one.")
        try:
            self._sockets = bind_sockets(port, ADDRESS)
        except OSError as error:
            raise InputError(f"Cannot use port {port}: {error.strerror}. Choose another, or leave it out.") from None
        key = secrets.token_hex(16)
        self.url = f"http://{ADDRESS}:{self._sockets[0].getsockname()[1]}/{key}/"
        routes = [(f"/{key}/{path}", _Handler, {"answer": answer}) for path, answer in _routes(library).items()]
        self._application = Application(list(routes), default_handler_class=_Handler, log_function=lambda _: None)
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._loop.set_default_executor(ThreadPoolExecutor(THREADS, "hgdist-viewer"))
        self._thread = threading.Thread(target=self._run, name="hgdist-viewer", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with suppress(RuntimeError):  # closed already
            self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = HTTPServer(self._application, max_body_size=1)
        server.add_sockets(self._sockets)
        await self._closing.wait()
        server.stop()
        await server.close_all_connections()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<hgdist viewer at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<iframe src="{html.escape(self.url)}" style="width: 100%; height: 640px; border: 0"></iframe>'


def _routes(library: Library) -> dict[str, Callable[..., Reply]]:
    def slide(number: str) -> OpenSlide:
        return library.open(int(number))

    def pixels(number: str, zoom: str, column: str, row: str) -> Reply:
        tile = slide(number).tiles.pixels(int(zoom), int(column), int(row))
        return ("image/jpeg", tile) if tile else ("image/png", BLANK)

    def overlay(number: str, layers: str, zoom: str, column: str, row: str) -> Reply:
        return "image/png", slide(number).tiles.overlay(int(zoom), int(column), int(row), layers.split(",")) or BLANK

    def feature(number: str, size_um: str, name: str) -> Reply:
        return _json(slide(number).heat.feature(name, int(size_um)))

    tile = f"{NUMBER}/{NUMBER}/{NUMBER}"
    return {name.replace(".", r"\."): partial(_file, path) for name, path in _assets().items()} | {
        "slides": lambda: _json(library.describe()),
        f"slides/{NUMBER}": lambda n: _json(slide(n).describe()),
        f"slides/{NUMBER}/pixels/{tile}": pixels,
        f"slides/{NUMBER}/overlay/([a-z,]+)/{tile}": overlay,
        f"slides/{NUMBER}/maps": lambda n: _json(slide(n).heat.describe()),
        f"slides/{NUMBER}/maps/{NUMBER}/prediction": lambda n, size: _json(slide(n).heat.prediction(int(size))),
        f"slides/{NUMBER}/maps/{NUMBER}/feature/(.+)": feature,
    }


def _assets() -> dict[str, Path]:
    """Our page, and Bokeh's scripts where they are installed. Importing Bokeh would only delay the start."""
    ours, bokeh = Path(__file__).with_name("static"), importlib.util.find_spec("bokeh")
    assert bokeh and bokeh.origin
    scripts = Path(bokeh.origin).parent / "server" / "static" / "js"
    paths = [*ours.glob("*.js"), *ours.glob("*.css"), scripts / "bokeh.min.js", scripts / "bokeh-api.min.js"]
    return {"": ours / "index.html"} | {path.name: path for path in paths}


def _file(path: Path) -> Reply:
    return MEDIA[path.suffix], path.read_bytes()


def _json(value: Any) -> Reply:
    return "application/json", json.dumps(value, allow_nan=False).encode()


class _Handler(RequestHandler):
    def initialize(self, answer: Callable[..., Reply] | None = None) -> None:
        self.answer = answer

    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        """Nothing is cached, so nothing need be hashed."""

    async def get(self, *arguments: str) -> None:
        status, (media, body) = await asyncio.to_thread(self._reply, arguments)
        self.set_status(status)
        self.set_header("Content-Type", media)
        self.write(body)

    def _reply(self, arguments: tuple[str, ...]) -> tuple[int, Reply]:
        if self.request.host_name not in OWN_HOSTS:
            return 403, _text(f"The viewer answers only at {' and '.join(OWN_HOSTS)}.")
        if self.answer is None:
            return 404, _text("Nothing is here. Open the whole address that `hgdist view` printed.")
        try:
            with files.impatience():
                return 200, self.answer(*arguments)
        except HgdistError as error:
            return 404 if isinstance(error, InputError) else 502, _text(str(error))


def _text(message: str) -> Reply:
    return "text/plain; charset=utf-8", message.encode(errors="replace")

"""What the server answers, and to whom."""

import json
import signal
import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from hgdist.errors import InputError
from hgdist.store.root import Store
from hgdist.viewer import start_viewer
from tests.pipeline.common import start
from tests.support import listens
from tests.viewer.stores import draw_discs, make_giant

RGB = draw_discs(2)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_giant(tmp_path_factory.mktemp("store"), RGB, side_px=600)


@pytest.fixture(scope="module")
def url(store):
    with start_viewer(store=store) as viewer:
        yield viewer.url


def ask(url, path="", method="GET", **headers):
    address = urlsplit(url)
    with closing(HTTPConnection(address.hostname, address.port)) as connection:
        connection.request(method, path if path.startswith("/") else address.path + path, headers=headers)
        response = connection.getresponse()
        assert not [name for name in response.headers if name.lower().startswith("access-control")]
        return response.status, response.read()


@pytest.mark.parametrize("host", ["rebound.invalid", "localhost.invalid", "127.0.0.1.invalid:80"])
@pytest.mark.parametrize("path", ["", "slides", "slides/0/pixels/0/0/0", "bokeh.min.js"])
def test_foreign_hosts_are_refused(url, host, path):
    assert ask(url, path, Host=host)[0] == 403
    assert ask(url, path, Host="localhost:9000", Origin=f"http://{host}")[0] == 200


@pytest.mark.parametrize(
    "path",
    [
        *("/", "/slides", f"/{'0' * 32}/slides", "../server.py", "%2e%2e/server.py", "appxjs", "hgdist.json"),
        *("slides/1", "slides/-1", "slides/s00000", "slides/0/../../hgdist.json", "slides/0/pixels/0/0/-1"),
        *("slides/0/maps/250/feature/..%2f..%2fhgdist.json", "slides/0/maps/250/prediction"),
    ],
)
def test_nothing_else_is_served(url, path):
    assert ask(url, path)[0] == 404


def test_nothing_can_be_written(url):
    assert {ask(url, "slides", method)[0] for method in ("POST", "PUT", "DELETE", "OPTIONS")} == {405}


def test_tiles_hold_the_stored_pixels_and_are_clear_past_the_slide(url):
    def tile(place):
        return cv2.imdecode(np.frombuffer(ask(url, f"slides/0/{place}")[1], np.uint8), cv2.IMREAD_UNCHANGED)

    assert np.abs(tile("pixels/1/1/0")[:300, :88, ::-1] - RGB[:300, 512:600].astype(int)).mean() < 2
    for place in ("pixels/1/2/0", "pixels/2/0/0", "pixels/999999999/0/0", "overlay/tissue,stain,regions/1/0/0"):
        assert not tile(place).any()


def test_bad_input(url, store, tmp_path):
    with pytest.raises(InputError, match="Cannot use port"):
        start_viewer(store=store, port=urlsplit(url).port)
    with pytest.raises(InputError, match="not a port"):
        start_viewer(store=store, port=70_000)
    with pytest.raises(InputError, match="no run"):
        start_viewer(store=store, run="absent")
    with pytest.raises(InputError, match="no slides"):
        start_viewer(store=Store.create(tmp_path).url)


def test_closing_frees_the_port_though_a_browser_is_connected(store):
    viewer = start_viewer(store=store)
    port = urlsplit(viewer.url).port
    with socket.create_connection(("127.0.0.1", port)):
        assert ask(viewer.url)[0] == 200
        viewer.close()
    viewer.close()
    assert not listens(port)


def test_the_command_serves_until_interrupted(store):
    with start("view", "--store", store, "--no-browser") as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            assert json.loads(ask(url, "slides")[1])["slides"][0]["id"] == "s00000"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()

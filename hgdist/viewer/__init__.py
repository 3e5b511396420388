"""A store's slides, nuclei and heat maps in a browser, on loopback."""

import time
import webbrowser
from contextlib import suppress

from hgdist.api.reading import open_store
from hgdist.api.request import Url
from hgdist.viewer.library import Library
from hgdist.viewer.server import Viewer

__all__ = ["Viewer", "start_viewer", "view"]


def start_viewer(*, store: Url, run: str | None = None, port: int = 0) -> Viewer:
    """Serve in the background until `close()`, or the end of a `with` block. A notebook shows it in a frame."""
    return Viewer(Library(open_store(store, run=run)), port)


def view(*, store: Url, run: str | None = None, port: int = 0, browser: bool = True) -> None:
    """Print the viewer's address, open it in a browser, and serve until Ctrl-C."""
    with start_viewer(store=store, run=run, port=port) as viewer, suppress(KeyboardInterrupt):
        print(viewer.url, flush=True)
        if browser:
            webbrowser.open(viewer.url)
        while True:
            time.sleep(3600)

"""A store's slides, nuclei and heat maps in a browser, on loopback."""

import os
import time
import webbrowser
from contextlib import suppress

from hgdist.store.root import Store
from hgdist.store.view import View
from hgdist.viewer.library import Library
from hgdist.viewer.server import Viewer

__all__ = ["Viewer", "start_viewer", "view"]


def start_viewer(*, store: str | os.PathLike[str], run: str | None = None, port: int = 0) -> Viewer:
    """Serve in the background until `close()`, or the end of a `with` block. A notebook shows it in a frame."""
    opened = Store.open(store)
    return Viewer(Library(View(opened, opened.run(run) if run else None)), port)


def view(*, store: str | os.PathLike[str], run: str | None = None, port: int = 0, browser: bool = True) -> None:
    """Print the viewer's address, open it in a browser, and serve until Ctrl-C."""
    with start_viewer(store=store, run=run, port=port) as viewer, suppress(KeyboardInterrupt):
        print(viewer.url, flush=True)
        if browser:
            webbrowser.open(viewer.url)
        while True:
            time.sleep(3600)

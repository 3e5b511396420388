"""The manual and the notebooks work as written."""

import os
import re
import runpy
import subprocess
import sys
import urllib.request
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_generated_pages_are_current():
    for name, make in runpy.run_path(ROOT / "docs/generate.py")["PAGES"].items():
        assert (ROOT / "docs" / name).read_text("utf-8") == make(), "run python docs/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_getting_started_runs_as_written(tmp_path):
    _install, *blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/getting-started.md").read_text(), re.S)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "BROWSER": "true"}
    options = {"cwd": tmp_path, "env": environment}
    for language, code in blocks:
        code, _, viewer = code.partition("hgdist view")
        subprocess.run(["bash", "-ec", code] if language == "sh" else ["python", "-c", code], check=True, **options)
        if viewer:
            with subprocess.Popen(["hgdist", "view", *viewer.split()], stdout=subprocess.PIPE, **options) as server:
                try:
                    url = re.search(r"http://\S+", server.stdout.readline().decode())[0]
                    assert urllib.request.urlopen(url).status == 200
                finally:
                    server.kill()
    assert {"fovs.csv", "nuclei.geojson", "roc.svg", "nuclei.png"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs(path, tmp_path):
    notebook = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": tmp_path}}).execute()
    shown = [set(output.get("data", ())) for cell in notebook.cells for output in cell.get("outputs", ())]
    pictures = sum(cell.source.count(".show(") + cell.source.count(".plot_roc(") for cell in notebook.cells)
    assert sum(bool({"image/png", "image/svg+xml"} & kinds) for kinds in shown) == pictures
    assert any("text/html" in kinds for kinds in shown)

"""The store's folder: its format version, its runs, and where results lie."""

import json
import os
import re
from dataclasses import dataclass
from typing import Self

from hgdist import files
from hgdist.errors import InputError, StoreError
from hgdist.store.result import IMAGE_SUFFIX, Result
from hgdist.store.runs import Run

FORMAT = 1
MARKER = "hgdist.json"
HARMLESS = re.compile(rf"\.DS_Store|Thumbs\.db|lost\+found|hgdist\.json\.\w+{files.PARTIAL_SUFFIX}")
RUN_NAME = re.compile(r"\d{8}-\d{6}-\d{6}-[0-9a-f]{4}")


def slide_folder(slide: str) -> str:
    return f"slides/{files.safe_name(slide)}"


def image_folder(slide: str, source: str, base_level: int) -> str:
    return f"{slide_folder(slide)}/{source}-{base_level}{IMAGE_SUFFIX}"


def table_folder(table: str, key: str) -> str:
    return f"tables/{table}/{key}"


@dataclass(frozen=True)
class Store:
    url: str

    @classmethod
    def open(cls, url: str | os.PathLike[str], *, new: bool = False) -> Self:
        """Check that the folder is a store that this release can read or, with `new`, that it is empty."""
        store = cls(files.absolute(url))
        if files.redact(store.url) != store.url:
            raise InputError("The store's URL holds a password. Give credentials through the AWS configuration.")
        try:
            with files.impatience():
                store._check(new=new)
        except StoreError as error:
            raise InputError(f"Cannot open the store. {error}") from None
        return store

    def _check(self, *, new: bool) -> None:
        # Listed first: a run that starts beside us writes its marker before anything else.
        names = [name for name in files.list_names(self.url) if not HARMLESS.fullmatch(name)]
        if MARKER in names:
            try:
                version = json.loads(files.read_bytes(f"{self.url}/{MARKER}"))["format"]
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{self.url}/{MARKER} does not give the store's format. Restore that file.") from None
            if version != FORMAT:
                raise InputError(f"{self.url} has format {version}, and this hgdist reads {FORMAT}. Upgrade hgdist.")
        elif names:
            raise InputError(f"{self.url} holds other files and is not an hgdist store. Choose a new or empty folder.")
        elif not new:
            raise InputError(f"There is no store at {self.url}. Check the path or the bucket's name.")

    @classmethod
    def create(cls, url: str | os.PathLike[str]) -> Self:
        """Open a store, making it if the folder is new or empty."""
        store = cls.open(url, new=True)
        try:
            files.write_bytes(f"{store.url}/{MARKER}", json.dumps({"format": FORMAT}).encode())
        except FileNotFoundError:
            raise InputError(f"The bucket of {store.url} does not exist. Create it, or check its name.") from None
        except StoreError as error:
            raise InputError(f"Cannot write to the store. {error}") from None
        return store

    def result(self, folder: str) -> Result:
        return Result(f"{self.url}/{folder}")

    def runs(self) -> list[Run]:
        """Oldest first."""
        names = filter(RUN_NAME.fullmatch, files.list_names(f"{self.url}/runs"))
        return [Run(f"{self.url}/runs/{name}") for name in names]

    def run(self, name: str) -> Run:
        runs = self.runs()
        for run in runs:
            if run.name == name:
                return run
        raise InputError(f"{self.url} has no run {name!r}. Its latest are: {', '.join(r.name for r in runs[-5:])}.")

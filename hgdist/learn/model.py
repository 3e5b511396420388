"""A trained model and its file: a zip of one JSON document and plain arrays, which runs no code when it is opened."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from hgdist.errors import InputError
from hgdist.learn.bags import SlideClassifier
from hgdist.learn.state import Arrays, restore

FORMAT_VERSION = 1
MAX_BYTES = 2**30
MAX_HEADER_BYTES = 2**26
MAX_ARRAYS = 10_000


class _Header(BaseModel):
    format: Literal["hgdist model"]
    study: str
    origin: Literal["hgdist", "table"]
    settings: dict[str, Any]
    classes: tuple[str, ...] = Field(min_length=2)
    features: tuple[str, ...] = Field(min_length=1)
    trained_on: tuple[str, ...]
    stages: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True, eq=False)
class Model:
    study: str
    origin: Literal["hgdist", "table"]
    """`table`: trained on features that were measured elsewhere."""
    settings: dict[str, Any]
    """Those of the run that trained it."""
    classes: tuple[str, ...]
    features: tuple[str, ...]
    """The columns that it reads."""
    trained_on: tuple[str, ...]
    """Digests of the training slides' content. They name no patient."""
    arrays: Arrays
    """The classifier and the training distribution; see `state.py`."""
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    """How its features were measured: each stage's version and settings."""

    def classifier(self) -> SlideClassifier:
        return restore(self.arrays, classes=len(self.classes), features=len(self.features))

    def __repr__(self) -> str:
        return f"Model(study={self.study!r}, classes={self.classes}, {len(self.features)} features)"

    def to_bytes(self) -> bytes:
        header = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "arrays"}
        header |= {"format": "hgdist model", "version": FORMAT_VERSION}
        members = {"model.json": json.dumps(header, indent=1, sort_keys=True).encode()}
        for name in sorted(self.arrays):
            np.save(buffer := io.BytesIO(), np.asarray(self.arrays[name], order="C"), allow_pickle=False)
            members[f"{name}.npy"] = buffer.getvalue()
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, data in members.items():
                entry = zipfile.ZipInfo(name)  # with a fixed date and system, so that equal models give equal files
                entry.create_system = 3
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                _refuse_oversize(archive)
                header = _read_header(_unpack(archive, "model.json"))
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                arrays = {name.removesuffix(".npy"): _read_array(_unpack(archive, name)) for name in names}
            model = cls(**header.model_dump(exclude={"format"}), arrays=arrays)
            model.classifier()
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError) as error:
            cause = "its description is incomplete" if isinstance(error, ValidationError) else error
            raise InputError(
                f"This is not an hgdist model, or it is damaged ({cause}). Give the file that `run` lists as `model`."
            ) from error
        return model


def _refuse_oversize(archive: zipfile.ZipFile) -> None:
    entries = archive.infolist()
    if (
        len(entries) > MAX_ARRAYS
        or sum(entry.file_size for entry in entries) > MAX_BYTES
        or archive.getinfo("model.json").file_size > MAX_HEADER_BYTES
    ):
        raise InputError(
            f"This model is too large: the limits are {MAX_BYTES >> 20} MB unpacked, {MAX_HEADER_BYTES >> 20} MB "
            f"of description and {MAX_ARRAYS} arrays."
        )


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    """Only deflate can be stopped at the size that was checked."""
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in an unknown way")
    with archive.open(entry) as member:
        return member.read(entry.file_size + 1)


def _read_header(data: bytes) -> _Header:
    document = json.loads(data)
    version = document.get("version") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise ValueError("it states no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"This model has format {version}, and this hgdist reads up to {FORMAT_VERSION}. Upgrade hgdist."
        )
    return _Header.model_validate(document)


def _read_array(data: bytes) -> np.ndarray:
    """Unlike `np.load`, this sets aside no memory on the word of the array's header."""
    file = io.BytesIO(data)
    np.lib.format.read_magic(file)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "biuf" or fortran_order:
        raise ValueError("an array holds something other than numbers")
    return np.frombuffer(data, dtype, offset=file.tell()).reshape(shape)

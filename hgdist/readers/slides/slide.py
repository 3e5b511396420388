"""What every reader gives, the limits that it keeps to, and how its faults reach the user."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hgdist.errors import SlideError, StoreError
from hgdist.files import redact
from hgdist.imaging.geometry import Box

MAX_SIDE_PX = 1_000_000
MAX_PIXELS = 200 * 10**9
MAX_DECODED_BYTES = 2 * 10**9
# Tasks would decode the same wider tiles, or strips, again and again.
WIDEST_TILE_PX = 8192
GLASS = 255
COPY_AGAIN = "Copy it again from its source, or rescan the slide."


class File(NamedTuple):
    """One version of one file, and so a safe key for a cache."""

    url: str
    size: int
    version: str


@dataclass(frozen=True)
class Header:
    """A slide's full-resolution image. It holds no text from the file, which could name a patient."""

    height: int
    width: int
    mpp: float | None
    """None unless the file states a scale that can be trusted."""
    format: str
    colour: bool = True
    """False for grey and fluorescence images."""
    by_range: bool = True
    """Whether tasks can each read their own part. If not, one task should open the slide and read all of it."""
    bounds_px: tuple[int, int] = (0, 0)
    """The x and y at which the scanned area, and QuPath's coordinates, start."""
    icc: str = ""
    """What is done about the file's colour profile; empty if it has none."""
    stated_mpp: tuple[float, float] | None = None
    """The x and y scales in the file, trusted or not."""

    def __post_init__(self) -> None:
        if min(self.height, self.width) < 1:
            raise SlideError(f"the header is damaged: it gives an image without pixels. {COPY_AGAIN}")
        if max(self.height, self.width) > MAX_SIDE_PX or self.height * self.width > MAX_PIXELS:
            raise SlideError(
                f"the header claims {self.width:,} × {self.height:,} pixels; the limit is {MAX_SIDE_PX:,} a side and "
                f"{MAX_PIXELS // 10**9} gigapixels. If the slide is really so large, export it in parts."
            )


class Slide(ABC):
    """An open slide, for one thread."""

    url: str
    header: Header
    files: tuple[File, ...] = ()
    """The files as they were when the header was read."""

    def read(self, box: Box) -> np.ndarray:
        """A box of the slide at full resolution, as new rows × columns × sRGB bytes."""
        if box.clip(Box(0, 0, self.header.height, self.header.width)) != box:
            raise ValueError(f"{box} is not inside the slide")
        if 0 in box.shape:
            return np.empty((*box.shape, 3), np.uint8)
        with faults(self.url):
            return self._read(box)

    def prefetch(self, box: Box) -> None:  # noqa: B027
        """Say that the next reads lie in this box, so that a bucket gets fewer and larger requests."""

    def close(self) -> None:  # noqa: B027
        """Free decoded pixels and remove local copies."""

    @abstractmethod
    def _read(self, box: Box) -> np.ndarray: ...


def check_decoded_size(what: str, size: int) -> None:
    """Refuse a piece that must be decoded in one go and is too large for that."""
    if size > MAX_DECODED_BYTES:
        raise SlideError(
            f"{what} takes {size / 1e9:,.1f} GB to decode in one piece; the limit is {MAX_DECODED_BYTES // 10**9} GB. "
            "Save the image as a TIFF with small tiles."
        )


def is_photograph(name: object) -> bool:
    """Whether an image's name is one that converters give to the label and the overviews."""
    return re.search(r"\b(label|macro|overview|thumbnail)( image)?$", str(name), re.IGNORECASE) is not None


def several_planes(count: int) -> SlideError:
    return SlideError(
        f"it holds {count} scenes, focal planes or time points. Export each one to use as a file of its own."
    )


@contextmanager
def faults(url: str) -> Iterator[None]:
    """Turn whatever a decoder raises into a SlideError that names the file. A bucket's faults stay StoreErrors."""
    name = redact(url).rpartition("/")[2]
    try:
        yield
    except StoreError:
        raise
    except SlideError as error:
        raise SlideError(f"{name}: {error}") from None
    except FileNotFoundError:
        raise SlideError(f"{redact(url)}: there is no such file. Check the path.") from None
    except PermissionError:
        raise SlideError(f"{redact(url)}: permission denied. Make it readable for the workers.") from None
    except MemoryError:
        raise SlideError(f"{name}: decoding it takes more memory than there is. Save it as a tiled TIFF.") from None
    except Exception as error:
        raise SlideError(
            f"{name}: it is truncated or damaged ({type(error).__name__}: {error!s:.200}). {COPY_AGAIN}"
        ) from error

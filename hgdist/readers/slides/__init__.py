"""Other people's slides behind one interface: a header, and sRGB pixels at full resolution."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache

from hgdist.errors import SlideError
from hgdist.files import absolute
from hgdist.readers.slides.access import changed, read_ranges
from hgdist.readers.slides.members import distinct_slides, fingerprint, is_zarr, list_members, suffix
from hgdist.readers.slides.scale import choose_scale
from hgdist.readers.slides.slide import File, Header, Slide, faults

__all__ = [
    "SLIDE_SUFFIXES",
    "Header",
    "Slide",
    "choose_scale",
    "distinct_slides",
    "fingerprint",
    "is_zarr",
    "open_slide",
    "read_header",
]

SLIDE_SUFFIXES: tuple[str, ...] = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".czi", ".dcm", ".vms", ".vmu", ".svslide", ".avs"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".png", ".jpg", ".jpeg", ".zarr"),
)


def read_header(url: str) -> Header:
    """What a slide says of itself. No pixels are decoded."""
    url = absolute(url)
    with faults(url), closing(_open(url)) as slide:
        return slide.header


@contextmanager
def open_slide(url: str) -> Iterator[Slide]:
    """A slide to read boxes from. Opening it again in this process is cheap as long as its files are unchanged."""
    url = absolute(url)
    with faults(url):
        slide = _open(url)
    with closing(slide):
        yield slide
    with faults(url):
        if slide.files and list_members(url) != slide.files:
            raise changed()


def _open(url: str) -> Slide:
    # Each reader is imported on first use: most runs need one.
    if is_zarr(url):
        from hgdist.readers.slides.ome_zarr import ZarrSlide

        return ZarrSlide(url)
    files = list_members(url)
    signature = _signature(files[0])
    if signature.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")) and suffix(url) != ".dcm":
        from hgdist.readers.slides.tiff import open_tiff

        return open_tiff(files)
    if signature.startswith((b"\x89PNG", b"\xff\xd8\xff")) and suffix(url) != ".mrxs":  # which is a JPEG preview
        from hgdist.readers.slides.picture import Picture

        return Picture(files, png=signature.startswith(b"\x89PNG"))
    from hgdist.readers.slides.scanner import ScannerSlide

    return ScannerSlide(files)


@lru_cache(maxsize=64)
def _signature(file: File) -> bytes:
    if file.size == 0 and suffix(file.url) != ".mrxs":
        raise SlideError("the file is empty. Copy it again from its source.")
    return bytes(read_ranges(file, [(0, min(4, file.size))])[0]) if file.size else b""

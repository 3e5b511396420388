"""Where each kind of TIFF keeps its image and its scale."""

import math
import re
from dataclasses import dataclass
from itertools import islice
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import TiffFile, TiffPage

from hgdist.errors import SlideError
from hgdist.readers.slides import scale
from hgdist.readers.slides.colour import names_fluorophore, rgb_order
from hgdist.readers.slides.slide import is_photograph, several_planes

NDPI_FOCUS_OFFSET, NDPI_FILTER, ARGOS_METADATA, XMP = 65424, 65434, 65000, 700
MOST_OME_PLANES = 10_000
RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}


@dataclass(frozen=True)
class Image:
    format: str
    pages: list[TiffPage]
    stated: scale.Scale
    colour: bool = True
    significant_bits: int = 0


def find_image(tiff: TiffFile, pages: list[TiffPage]) -> Image | None:
    """The slide among a file's pages, never its label or overview. None if only OpenSlide can assemble it."""
    first = pages[0]
    if first.is_ndpi:
        return _ndpi(first)
    if first.is_ome:
        return _ome(tiff)
    if _is_stitched(first):
        return None
    page = next((page for page in pages if not page.is_reduced), first)  # cameras put a thumbnail first
    if first.is_svs:
        found = re.search(r"\|\s*MPP\s*=\s*([^|\s]+)", first.description)
        mpp = scale.to_microns(found and found[1], "µm")
        return Image("aperio", [page], scale.state(mpp, mpp) or _tagged_scale(page))
    if first.software.startswith("Philips") and "DPUfsImport" in first.description:
        return Image("philips", [page], _philips_scale(first.description))
    planes = sum(other.shape == page.shape for other in pages)
    if planes > 1 and page.samplesperpixel >= 3:
        raise several_planes(planes)
    return Image("tiff", [page], _tagged_scale(page, (tiff.imagej_metadata or {}).get("unit")))


def is_fluorescent_ndpi(page: TiffPage) -> bool:
    return page.is_ndpi and bool(page.tags.valueof(NDPI_FILTER))


def _is_stitched(page: TiffPage) -> bool:
    """Whether this is Leica's, Ventana's, Trestle's, Huron's or ARGOS's dialect, by the marks that OpenSlide knows."""
    return (
        "leica-microsystems.com/scn" in page.description
        or "iScan" in str(page.tags.valueof(XMP, ""))
        or page.software.startswith("MedScan")
        or (page.is_tiled and str(page.tags.valueof("Make", "")).startswith("Huron"))
        or "Argos" in str(page.tags.valueof(ARGOS_METADATA, ""))
    )


def _tagged_scale(page: TiffPage, imagej_unit: str | None = None) -> scale.Scale:
    unit = RESOLUTION_UNITS.get(page.resolutionunit, imagej_unit)
    densities = (page.tags.valueof(tag, (0, 1)) for tag in ("XResolution", "YResolution"))
    return scale.state(*(scale.from_density(pixels / per if per else 0, unit) for pixels, per in densities))


def _ndpi(page: TiffPage) -> Image | None:
    indexed = page.jpegheader and min(page.databytecounts) > 0  # the index wraps round in old files past 4 GB
    if not indexed or page.tags.valueof(NDPI_FOCUS_OFFSET, 0) != 0:
        return None
    return Image("hamamatsu", [page], _tagged_scale(page), colour=not is_fluorescent_ndpi(page))


def _philips_scale(description: str) -> scale.Scale:
    """The scan's spacing, as in OpenSlide, unless that of the first exported level contradicts it."""
    for image in ElementTree.fromstring(description).iterfind(".//DataObject[@ObjectType='DPScannedImage']"):
        if image.findtext("Attribute[@Name='PIM_DP_IMAGE_TYPE']") == "WSI":
            scan = _philips_spacing(image)
            level = _philips_spacing(image.find(".//DataObject[@ObjectType='PixelDataRepresentation']"))
            return None if scan and level and not math.isclose(scan[0], level[0], rel_tol=0.05) else scan
    return None


def _philips_spacing(owner: Element | None) -> scale.Scale:
    text = "" if owner is None else owner.findtext("Attribute[@Name='DICOM_PIXEL_SPACING']", "")
    y_and_x = [scale.to_microns(value, "mm") for value in text.replace('"', " ").split()]
    return scale.state(*y_and_x[::-1]) if len(y_and_x) == 2 else None


def _ome(tiff: TiffFile) -> Image:
    images = ElementTree.fromstring(tiff.pages.first.description).findall("{*}Image")
    scans = [image for image in images if not is_photograph(image.get("Name"))] or images
    pixels = _ome_scene([image.find("{*}Pixels") for image in scans])
    series = next((series for series in tiff.series if series.keyframe.shaped[2:4] == _ome_shape(pixels)), ())
    found = list(islice(series, 4))
    pages = [page.aspage() for page in found if page is not None]
    if not pages or len(pages) < len(found):
        raise SlideError("its pixels are missing or in other files. Export the image as one OME-TIFF.")
    channels = pixels.findall("{*}Channel")
    fluorescent = names_fluorophore(channel.get("Name") for channel in channels) or any(
        channel.get("Fluor") or channel.get("ContrastMethod") == "Fluorescence" for channel in channels
    )
    page_a_colour = len(pages) == 3 and pages[0].samplesperpixel == 1 and pages[0].bitspersample == 8
    return Image(
        "ome-tiff",
        [pages[i] for i in rgb_order([_ome_colour(channel) for channel in channels])] if page_a_colour else pages[:1],
        _ome_scale(pixels) or _tagged_scale(pages[0]),
        colour=not fluorescent,
        significant_bits=int(pixels.get("SignificantBits", 0)),
    )


def _ome_scene(images: list[Element]) -> Element:
    """The largest image. Others at its scale are further scenes; those at another are labels, overviews or levels."""
    largest = max(images, key=lambda pixels: math.prod(_ome_shape(pixels)))
    stated = _ome_scale(largest)
    scenes = sum(
        _ome_scale(pixels) == stated and not _is_level(_ome_shape(pixels), _ome_shape(largest)) for pixels in images
    )
    planes = (scenes if stated else 1) * int(largest.get("SizeZ", 1)) * int(largest.get("SizeT", 1))
    if planes > 1:
        raise several_planes(planes)
    if sum(math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "CZT") for pixels in images) > MOST_OME_PLANES:
        raise SlideError(f"it claims more planes than the limit of {MOST_OME_PLANES:,}. Export one RGB image.")
    return largest


def _is_level(shape: tuple[int, int], full: tuple[int, int]) -> bool:
    factor = round(full[1] / shape[1])
    return factor > 1 and all(abs(length - whole / factor) <= 1 for length, whole in zip(shape, full, strict=True))


def _ome_shape(pixels: Element) -> tuple[int, int]:
    return int(pixels.attrib["SizeY"]), int(pixels.attrib["SizeX"])


def _ome_scale(pixels: Element) -> scale.Scale:
    sizes = (f"PhysicalSize{axis}" for axis in "XY")
    return scale.state(*(scale.to_microns(pixels.get(size), pixels.get(f"{size}Unit", "µm")) for size in sizes))


def _ome_colour(channel: Element) -> str:
    return f"{int(channel.get('Color', -1)) >> 8 & 0xFFFFFF:06X}"  # stored as a signed RGBA integer

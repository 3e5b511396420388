import math

import pytest
import tifffile

from hgdist.errors import SlideError
from hgdist.readers.slides import choose_scale, read_header
from tests.readers import slide_files as files


def tiff(pixels, unit, y=None):
    return lambda folder: files.tiff(folder / "a.tif", resolution=(pixels, y or pixels), resolutionunit=unit)


def ome_tiff(size, unit):
    sizes = {"PhysicalSizeX": size, "PhysicalSizeY": size, "PhysicalSizeXUnit": unit, "PhysicalSizeYUnit": unit}
    return lambda folder: files.ome_tiff(folder / "a.ome.tif", metadata=sizes)


def ome_zarr(scale, unit):
    return lambda folder: files.ome_zarr(folder / "a.zarr", scale=scale, unit=unit)


def image(suffix, dpi):
    return lambda folder: files.image(folder / f"a.{suffix}", dpi=dpi and (dpi, dpi))


def imagej(folder):
    tifffile.imwrite(folder / "a.tif", files.RGB, imagej=True, resolution=(2, 2), metadata={"unit": "\\u00B5m"})
    return folder / "a.tif"


@pytest.mark.parametrize(
    "write",
    [
        tiff(50_800, "inch"),
        tiff(20_000, "centimeter"),
        ome_tiff(500, "nm"),
        ome_tiff(0.0005, "mm"),
        ome_zarr(500, "nanometer"),
        ome_zarr(0.0005, "millimeter"),
        image("png", 50_800),
        image("jpg", 50_800),
        imagej,
        lambda folder: files.svs(folder / "a.svs", mpp="0,5000"),
    ],
)
def test_every_unit_gives_the_same_microns(tmp_path, write):
    assert read_header(write(tmp_path)).mpp == 0.5


@pytest.mark.parametrize(
    "write",
    [
        *(tiff(dpi, "inch") for dpi in (1, 72, 96, 150, 300, 600, 1200, 2400, 10**7)),
        tiff(600 / 2.54, "centimeter"),
        tiff(2, "none"),
        ome_tiff(352.78, "µm"),
        ome_tiff(1, "pixel"),
        ome_zarr(1, None),
        image("png", None),
        image("png", 96),
        image("jpg", 300),
        *(lambda folder, mpp=mpp: files.svs(folder / "a.svs", mpp=mpp) for mpp in ("0", "-1", "nan", "n/a")),
    ],
)
def test_an_absent_default_or_implausible_scale_is_refused_with_the_remedy(tmp_path, write):
    header = read_header(write(tmp_path))
    assert header.mpp is None
    with pytest.raises(SlideError, match=r"--mpp.*`mpp` column"):
        choose_scale(header, given=None, fallback=None)
    assert choose_scale(header, given=None, fallback=0.3) == 0.3


def test_the_column_wins_then_the_file_then_the_option(tmp_path):
    header = read_header(files.tiff(tmp_path / "a.tif"))
    assert choose_scale(header, given=0.25, fallback=0.3) == 0.25
    assert choose_scale(header, given=None, fallback=0.3) == 0.5
    assert choose_scale(header, given=math.nan, fallback=0.3) == 0.5


def test_nearly_square_pixels_are_accepted(tmp_path):
    assert read_header(tiff(20_000, "centimeter", y=20_010)(tmp_path)).mpp == pytest.approx(0.499875)


def test_oblong_pixels_are_refused_unless_the_column_overrides_the_file(tmp_path):
    header = read_header(tiff(20_000, "centimeter", y=40_000)(tmp_path))
    with pytest.raises(SlideError, match=r"not square: 0\.5 by 0\.25"):
        choose_scale(header, given=None, fallback=0.5)
    assert choose_scale(header, given=0.5, fallback=None) == 0.5


def test_what_a_lower_level_declares_is_not_used(tmp_path):
    path = files.jpeg_tiff(tmp_path / "a.tif")
    files.jpeg_tiff(path, files.RGB[::2, ::2], append=True, subfiletype=1, resolution=(80_000, 80_000))
    header = read_header(path)
    assert (header.width, header.mpp) == (200, 0.5)

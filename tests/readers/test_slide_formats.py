import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import openslide
import pytest
import simplejpeg
import tifffile
import zarr

from hgdist.errors import SlideError
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import SLIDE_SUFFIXES, distinct_slides, fingerprint, open_slide, read_header
from tests.benchmarks.slides import make_slide
from tests.readers import slide_files as files
from tests.readers.slide_files import KINDS, RGB, openslide_pixels, read, read_in_boxes


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_its_pixels_and_scale_under_an_awkward_name(tmp_path, kind):
    path = files.write(tmp_path, kind, prefix="cas é [1] #2 50%25 a+b ")
    header = read_header(path)
    assert (header.height, header.width, header.mpp, header.colour, header.icc) == (150, 200, 0.5, True, "")
    assert np.abs(read(path) - RGB.astype(int)).mean() <= (0 if KINDS[kind][1] else 2)
    assert np.array_equal(read_in_boxes(path), read(path))
    assert path.suffix in SLIDE_SUFFIXES
    assert all(name.startswith(path.name) for name, _, _ in fingerprint(path))


@pytest.mark.parametrize(
    ("name", "format", "mpp", "colour"),
    [
        ("boxes.tiff", "tiff", None, True),
        ("boxes_0.dcm", "dicom", 0.499, True),
        ("cmu-1-small-region.svs", "aperio", 0.499, True),
        ("multi_frame_jpeg_camelyon_challenge_image.dcm", "dicom", 28.9685, True),
        ("small.svs", "aperio", 0.499, True),
        ("tcga-cr-7395-01a-01-ts1.svs", "aperio", None, True),
        ("test3-TRITC 2 (560).ndpi", "hamamatsu", 0.228175, False),
    ],
)
def test_scanner_files_equal_openslide(data, name, format, mpp, colour):
    path = data / "formats" / name
    header = read_header(path)
    assert (header.format, header.mpp, header.colour, header.by_range) == (format, pytest.approx(mpp), colour, True)
    assert np.array_equal(read_in_boxes(path, 2000), openslide_pixels(path))


@pytest.mark.parametrize(
    "write",
    [
        *(
            KINDS[kind][0]
            for kind in ("tiled.tif", "planar-tiled.tif", "jpeg.tif", "jpeg.svs", "33003.svs", "33005.svs")
        ),
        lambda path: files.jpeg_tiff(path, subsampling=(2, 1)),
        lambda path: files.jpeg_tiff(path, compressionargs={"outcolorspace": "rgb"}),
        files.philips,
    ],
)
def test_the_fast_path_equals_openslide(tmp_path, monkeypatch, write):
    path = write(tmp_path / "slide.tif")
    monkeypatch.setitem(sys.modules, "hgdist.readers.slides.scanner", None)
    assert np.array_equal(read_in_boxes(path), openslide_pixels(path))


def test_philips_scale_is_openslides(tmp_path):
    path = files.philips(tmp_path / "slide.tiff")
    with openslide.OpenSlide(path) as slide:
        assert slide.properties["openslide.vendor"] == read_header(path).format == "philips"
        theirs = [float(slide.properties[f"openslide.mpp-{axis}"]) for axis in "xy"]
    assert read_header(path).stated_mpp == pytest.approx(theirs) == (0.501, 0.5)
    assert read_header(files.philips(tmp_path / "contradictory.tiff", '"0.001" "0.001"')).mpp is None


@pytest.mark.parametrize(
    ("write", "name", "format", "bounds"),
    [(files.leica, "slide.scn", "leica", (40, 20)), (files.mirax, "slide.mrxs", "mirax", (0, 64))],
)
def test_stitched_formats_keep_openslides_grid_and_are_glass_where_unscanned(tmp_path, write, name, format, bounds):
    path = write(tmp_path / name)
    header, rgb = read_header(path), read_in_boxes(path)
    assert (header.format, header.mpp, header.bounds_px) == (format, 0.5, bounds)
    assert np.array_equal(rgb, openslide_pixels(path))
    assert (rgb[: bounds[1]] == 255).all()
    assert 0 < rgb[100, 100].min() <= rgb[100, 100].max() < 240


def test_unscanned_tiles_are_glass(tmp_path):
    expected = RGB.copy()
    expected[64:128, 64:128] = 255
    sparse = files.encoded_tiff(tmp_path / "a.tif", lambda tile: imagecodecs.zlib_encode(tile), skip=[5], compression=8)
    assert np.array_equal(read_in_boxes(sparse), expected)
    path = files.ome_zarr(tmp_path / "a.zarr")
    for channel in "012":
        (path / "s0" / "c" / channel / "1" / "1").unlink()
    assert np.array_equal(read_in_boxes(path), expected)


@pytest.mark.parametrize("kind", ["plain.jpg", "jpeg-strips.tif"])
def test_an_image_without_tiles_is_decoded_once_and_not_for_its_header(tmp_path, monkeypatch, kind):
    path, rows, decode = files.write(tmp_path, kind), [], simplejpeg.decode_jpeg

    def counting(*arguments, **options):
        rows.append(len(pixels := decode(*arguments, **options)))
        return pixels

    monkeypatch.setattr(simplejpeg, "decode_jpeg", counting)
    assert not read_header(path).by_range
    assert not rows
    read_in_boxes(path, 32)
    assert sum(rows) == 150


def test_a_jpeg_of_92_megapixels_is_read(data):
    path = sorted((data / "sections").glob("*.jpg"))[0]
    assert read_header(path).mpp is None  # 72 dpi
    assert read(path, Box(9000, 9000, 9100, 9200)).shape == (100, 200, 3)


def test_a_large_uncompressed_strip_is_read_in_parts(tmp_path):
    rgb = files.picture(1300, 1400)
    path = files.tiff(tmp_path / "a.tif", rgb.astype(">u2") * 257, byteorder=">", rowsperstrip=1300)
    assert np.array_equal(read_in_boxes(path, 900), rgb)


@pytest.mark.parametrize(("axes", "version"), [("yxc", "0.4"), ("cxy", "0.5"), ("czyx", "0.5"), ("tcyx", "0.4")])
def test_ome_zarr_axes_come_in_any_order(tmp_path, axes, version):
    assert np.array_equal(read_in_boxes(files.ome_zarr(tmp_path / "a.zarr", axes=axes, version=version)), RGB)


def test_channels_stored_as_blue_green_red_are_reordered(tmp_path):
    channels = [{"color": colour} for colour in ("0000ff", "00ff00", "ff0000")]
    assert np.array_equal(read(files.ome_zarr(tmp_path / "a.zarr", RGB[..., ::-1], channels=channels)), RGB)
    metadata = {"Channel": {"Color": [65535, 16711935, -16776961]}}
    path = files.ome_tiff(tmp_path / "a.ome.tif", RGB.transpose(2, 0, 1)[::-1], axes="CYX", metadata=metadata)
    assert np.array_equal(read(path), RGB)


def test_an_image_of_our_own_store_is_ordinary_input(tmp_path):
    from hgdist.imaging.pyramid import Grid
    from hgdist.store.image import Image
    from hgdist.store.result import Result

    image = Image(Result(str(tmp_path / "a.ome.zarr")), Grid(150, 200, 1.0), 0)
    image.commit({}, [image.write_block(0, Box.of(RGB.shape), RGB)])
    assert read_header(tmp_path / "a.ome.zarr").mpp == 1
    assert np.array_equal(read(tmp_path / "a.ome.zarr"), RGB)


def test_labels_overviews_and_free_text_are_never_exposed(tmp_path):
    label = np.zeros((300, 300, 3), np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(label, metadata={"Name": "label image"})
        file.write(label[:90, :90], metadata={"Name": files.PATIENT})
        file.write(RGB, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    files.ome_zarr(tmp_path / "a.zarr" / "0", label, version="0.4")
    files.ome_zarr(tmp_path / "a.zarr" / "1", version="0.4")
    root["0"].attrs["multiscales"] = [root["0"].attrs["multiscales"][0] | {"name": "label image"}]
    for path in (files.svs(tmp_path / "a.svs"), tmp_path / "a.ome.tif", tmp_path / "a.zarr", tmp_path / "a.zarr" / "1"):
        assert np.abs(read(path) - RGB.astype(int)).mean() <= 2
        assert files.PATIENT not in repr(read_header(path))


def test_several_scenes_or_focal_planes_are_not_silently_cut_to_one(tmp_path):
    with tifffile.TiffWriter(tmp_path / "scenes.ome.tif") as file:
        for scene in (RGB, RGB[:100, :90]):
            file.write(scene, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    files.ome_tiff(tmp_path / "z.ome.tif", np.stack([RGB, RGB]), axes="ZYXS")
    files.tiff(tmp_path / "stack.tif", np.stack([RGB, RGB]))
    zarr.open_array(files.ome_zarr(tmp_path / "z.zarr", axes="czyx") / "s0").resize((3, 2, 150, 200))
    for path in tmp_path.iterdir():
        with pytest.raises(SlideError, match="2 scenes, focal planes"):
            read_header(path)


def test_a_fingerprint_covers_every_file_of_the_slide_and_no_other(tmp_path, data):
    for path in (data / "formats").glob("*.dcm"):
        shutil.copyfile(path, tmp_path / path.name)
    files.mirax(tmp_path / "m.mrxs")
    (tmp_path / "h.vms").write_text("[Virtual Microscope Specimen]\r\nImageFile=h.jpg\r\nImageFile(1,0)=h(1,0).jpg\r\n")
    for name in ("h.jpg", "h(1,0).jpg", "other.jpg"):
        files.image(tmp_path / name)

    def names(slide):
        return [name for name, _, _ in fingerprint(tmp_path / slide)]

    assert names("boxes_1.dcm") == ["boxes_0.dcm", "boxes_1.dcm"]
    assert names("m.mrxs") == ["m.mrxs", "m/Data0000.dat", "m/Index.dat", "m/Slidedat.ini"]
    assert names("h.vms") == ["h(1,0).jpg", "h.jpg", "h.vms"]
    found = distinct_slides(sorted(str(path) for path in tmp_path.iterdir() if path.is_file()))
    assert [url.rpartition("/")[2][:7] for url in found] == ["boxes_0", "h.vms", "m.mrxs", "multi_f", "other.j"]


@pytest.mark.parametrize("write", [files.jpeg_tiff, files.leica])
def test_a_replaced_file_is_never_served_from_the_cache(tmp_path, write):
    path = write(tmp_path / "a.tif")
    before, old = fingerprint(path), read(path)
    write(tmp_path / "b.tif", files.picture(seed=1)).replace(path)
    assert fingerprint(path) != before
    assert np.array_equal(read(path), openslide_pixels(path))
    assert not np.array_equal(read(path), old)
    with pytest.raises(SlideError, match="changed while"), open_slide(path):
        write(path)


def test_importing_the_package_loads_no_reader():
    code = (
        "import sys, hgdist.readers.slides; print(*{'tifffile', 'openslide', 'zarr', 'numba', 'PIL'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_benchmark_slides_have_their_scale_tissue_share_and_pyramid(tmp_path, data):
    path = make_slide(tmp_path / "a.tif", width=2048, height=2048, mpp=0.5, tissue_share=0.25)
    rgb = read(path)
    assert read_header(path).mpp == 0.5
    assert np.mean([rgb[cell.slices].std() > 10 for cell in Box.of(rgb.shape).tiles(512)]) == 0.25
    reduced = rgb.reshape(512, 4, 512, 4, 3).mean(axis=(1, 3))
    assert np.abs(tifffile.imread(path, key=1) - reduced).mean() < 4

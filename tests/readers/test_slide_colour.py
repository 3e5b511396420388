import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from hgdist.errors import SlideError
from hgdist.readers.slides import read_header
from hgdist.readers.slides.colour import ALL_COLOURS, Colours
from tests.readers import slide_files as files
from tests.readers.slide_files import RGB, difference, read, read_in_boxes

DEEP = RGB.astype(np.uint16)
OPACITY = np.broadcast_to(np.clip(np.arange(200) * 2 - 60, 0, 255).astype(np.uint8)[:, None], (150, 200, 1))
RGBA = np.dstack([RGB, OPACITY])
ON_GLASS = np.round(RGB * (OPACITY / 255) + 255.0 - OPACITY)


def png(path, samples):
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(samples)))
    return path


def test_jpeg_tiles_stored_as_rgb_and_as_ycbcr_have_the_same_colours(tmp_path):
    def bare(tile, space):
        """As Aperio writes them: only the TIFF tag tells the colour space."""
        stream = imagecodecs.jpeg8_encode(tile, level=98, outcolorspace=space, subsampling="444")
        stream = b"\xff\xd8" + stream[4 + int.from_bytes(stream[4:6]) :]
        return stream.replace(b"\x03R\x11\x00G\x11\x00B", b"\x03\1\x11\x00\2\x11\x00\3").replace(
            b"\x03R\0G\0B", b"\x03\1\0\2\0\3"
        )

    for tag, encode in [
        (2, lambda tile: bare(tile, "rgb")),
        (6, lambda tile: bare(tile, "ycbcr")),
        (2, lambda tile: imagecodecs.jpeg8_encode(tile, level=98)),  # JFIF, which is YCbCr whatever the tag says
    ]:
        path = files.encoded_tiff(tmp_path / f"{id(encode)}.tif", encode, compression="jpeg")
        assert difference(read(files.overwrite_tag(path, PhotometricInterpretation=tag)), RGB) <= 8


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: files.tiff(folder / "a.tif", DEEP * 257, tile=(64, 64), compression="zlib"),
        lambda folder: files.tiff(folder / "a.tif", DEEP << 8),
        lambda folder: files.tiff(folder / "a.tif", DEEP << 4, extratags=[(281, "H", 3, (4095,) * 3)]),
        lambda folder: files.ome_tiff(folder / "a.ome.tif", DEEP << 4, metadata={"SignificantBits": 12}),
        lambda folder: png(folder / "a.png", DEEP * 257),
        lambda folder: files.ome_zarr(folder / "a.zarr", DEEP * 257),
        lambda folder: files.image(folder / "a.png", mode="RGBA"),
        lambda folder: files.image(folder / "a.tif", mode="RGBA"),
        lambda folder: files.image(folder / "a.tif", mode="CMYK"),
    ],
)
def test_other_encodings_equal_8_bit_rgb(tmp_path, write):
    path = write(tmp_path)
    assert read_header(path).colour
    assert np.array_equal(read_in_boxes(path), RGB)


@pytest.mark.parametrize(("name", "count"), [("a.png", 256), ("a.png", 16), ("a.tif", 256)])
def test_a_palette_equals_its_colours(tmp_path, name, count):
    indexed = Image.fromarray(RGB).quantize(count)
    indexed.save(tmp_path / name)
    assert read_header(tmp_path / name).colour
    assert np.array_equal(read(tmp_path / name), indexed.convert("RGB"))


def test_a_cmyk_jpeg_is_not_read_as_its_negative(tmp_path):
    assert difference(read(files.image(tmp_path / "a.jpg", mode="CMYK", quality=98)), RGB) <= 6


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: png(folder / "a.png", RGBA),
        lambda folder: png(folder / "a.png", RGBA.astype(np.uint16) * 257),
        lambda folder: files.tiff(folder / "a.tif", RGBA, extrasamples=["unassalpha"], tile=(64, 64)),
        lambda folder: files.tiff(
            folder / "a.tif", np.dstack([np.round(RGB * (OPACITY / 255)), OPACITY]).astype("u1"), extrasamples=[1]
        ),
        lambda folder: files.ome_zarr(folder / "a.zarr", RGBA),
    ],
)
def test_transparency_is_glass(tmp_path, write):
    assert np.array_equal(read(write(tmp_path)), ON_GLASS)


def test_a_transparent_colour_key_is_glass(tmp_path):
    keyed = RGB.copy()
    keyed[:20] = 0
    Image.fromarray(keyed).save(tmp_path / "rgb.png", transparency=(0, 0, 0))
    indexed = Image.fromarray(keyed).quantize(64)
    indexed.save(tmp_path / "indexed.png", transparency=indexed.getpixel((0, 0)))
    for path in tmp_path.iterdir():
        assert np.array_equal((read(path) == 255).all(axis=(1, 2)), np.arange(150) < 20)


def test_exif_orientation_leaves_the_stored_grid_alone(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert difference(read(files.image(tmp_path / "a.jpg", exif=exif, quality=95)), RGB) <= 12


def with_pillow(rgb, profile):
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    return np.asarray(ImageCms.profileToProfile(Image.fromarray(rgb), source, ImageCms.createProfile("sRGB")))


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_an_icc_profile_is_converted_to_srgb_and_recorded(tmp_path, name):
    profile = files.wide_gamut_profile()
    path = files.image(tmp_path / name, icc_profile=profile)
    assert read_header(path).icc.startswith("converted to sRGB")
    assert difference(read_in_boxes(path), with_pillow(RGB, profile)) <= 1
    assert difference(read(path), RGB) > 20


def test_an_srgb_profile_changes_nothing(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    path = files.image(tmp_path / "a.png", icc_profile=profile)
    assert read_header(path).icc.startswith("already sRGB")
    assert np.array_equal(read(path), RGB)


def test_the_table_for_large_slides_equals_the_direct_conversion():
    rgb, profile = np.random.default_rng(0).integers(0, 256, (300, 300, 3), dtype=np.uint8), files.wide_gamut_profile()
    direct = Colours(profile=profile).to_srgb(rgb.copy())
    assert np.array_equal(Colours(profile=profile, pixels=ALL_COLOURS).to_srgb(rgb.copy()), direct)


def test_colours_that_cannot_be_known_are_refused(tmp_path):
    with pytest.raises(SlideError, match="ICC colour profile is damaged"):
        read(files.tiff(tmp_path / "icc.tif", iccprofile=files.wide_gamut_profile()[:140]))
    with pytest.raises(SlideError, match="exceed the 12 bits"):
        read(files.ome_tiff(tmp_path / "a.ome.tif", DEEP << 8, metadata={"SignificantBits": 12}))
    with pytest.raises(SlideError, match="float32"):
        read(files.tiff(tmp_path / "float.tif", RGB.astype(np.float32)))
    with pytest.raises(SlideError, match="CIELAB"):
        read(files.tiff(tmp_path / "lab.tif", photometric="cielab"))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
def test_grey_is_read_but_is_not_colour(tmp_path, name):
    path = (
        files.image(tmp_path / name, RGB[..., 0], quality=100)
        if "jpg" in name
        else files.image(tmp_path / name, RGB[..., 0])
    )
    assert not read_header(path).colour
    assert difference(read(path), RGB[..., :1]) <= 2


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: files.image(folder / "a.png", RGB[..., 0], mode="P"),
        lambda folder: files.ome_tiff(folder / "a.ome.tif", DEEP.transpose(2, 0, 1), axes="CYX"),
        lambda folder: files.ome_tiff(
            folder / "a.ome.tif", RGB.transpose(2, 0, 1), axes="CYX", metadata={"Channel": {"Name": ["DAPI", "a", "b"]}}
        ),
        lambda folder: files.ome_zarr(folder / "a.zarr", RGB[..., 0], axes="yx"),
        lambda folder: files.ome_zarr(folder / "a.zarr", RGB[..., :2]),
        lambda folder: files.ome_zarr(folder / "a.zarr", channels=[{"label": name} for name in ("Cy5", "a", "b")]),
        lambda folder: files.mirax(folder / "a.mrxs", kind="FLUORESCENCE"),
    ],
)
def test_fluorescence_and_grey_palettes_are_not_colour(tmp_path, write):
    path = write(tmp_path)
    assert not read_header(path).colour
    assert read(path).shape[2] == 3

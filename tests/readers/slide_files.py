"""Small slides in each format, and the ways that tests read them."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import openslide
import tifffile
import zarr
from PIL import Image

from hgdist.imaging.geometry import Box
from hgdist.readers.slides import open_slide

HALF_MICRON = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
PATIENT = "Jane Roe"


def picture(height=150, width=200, seed=0):
    """Smooth colours, which survive JPEG, with no black and no white."""
    coarse = np.random.default_rng(seed).integers(40, 220, (height // 40 + 2, width // 40 + 2, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR))


RGB = picture()


def read(url, box=None):
    with open_slide(str(url)) as slide:
        return slide.read(box or Box(0, 0, slide.header.height, slide.header.width))


def read_in_boxes(url, side=70):
    with open_slide(str(url)) as slide:
        rgb = np.zeros((slide.header.height, slide.header.width, 3), np.uint8)
        for box in Box.of(rgb.shape).tiles(side):
            rgb[box.slices] = slide.read(box)
    return rgb


def openslide_pixels(path):
    with openslide.OpenSlide(path) as slide:
        region = slide.read_region((0, 0), 0, slide.dimensions)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", region.size, "white"), region))[..., :3]


def difference(first, second):
    return np.abs(first.astype(int) - second).max()


def tiff(path, data=RGB, **options):
    tifffile.imwrite(path, data, **{"photometric": "rgb", "metadata": None} | HALF_MICRON | options)
    return path


def jpeg_tiff(path, data=RGB, **options):
    return tiff(path, data, **{"tile": (64, 64), "compression": "jpeg", "compressionargs": {"level": 98}} | options)


def encoded_tiff(path, encode, *, skip=(), **options):
    """64-pixel tiles as `encode` gives them, but for those skipped."""
    padded = np.pad(RGB, [(0, 42), (0, 56), (0, 0)], mode="edge")
    cells = enumerate(Box.of(RGB.shape).cells(64))
    tiles = (b"" if number in skip else encode(padded[cell.slices].copy()) for number, cell in cells)
    return tiff(path, tiles, shape=RGB.shape, dtype=np.uint8, tile=(64, 64), **options)


def svs(path, mpp="0.5", **options):
    """With a thumbnail, a black label and a patient's name, as scanners write them."""
    description = f"Aperio Image Library v12\r\n200x150|AppMag = 20|User = {PATIENT}|MPP = {mpp}"
    jpeg_tiff(path, description=description, resolution=(72, 72), resolutionunit="inch", **options)
    tiff(path, RGB[::2, ::2], append=True, description="Aperio Image Library v12\r\n200x150 -> 100x75")
    return tiff(
        path, np.zeros((300, 300, 3), np.uint8), append=True, description="Aperio\r\nlabel 300x300", subfiletype=1
    )


def j2k_svs(path, compression=33005):
    def encode(tile):
        tile = np.asarray(Image.fromarray(tile).convert("YCbCr")) if compression == 33003 else tile
        return imagecodecs.jpeg2k_encode(tile, codecformat="j2k", reversible=True, mct=False)

    return encoded_tiff(path, encode, compression=compression, description="Aperio Image Library|MPP = 0.5")


def ome_tiff(path, data=RGB, *, axes="YXS", metadata=None, **options):
    metadata = {"axes": axes, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5} | (metadata or {})
    options = {"photometric": "rgb" if "S" in axes else "minisblack", "tile": (64, 64)} | options
    tifffile.imwrite(path, data, ome=True, metadata=metadata, **options)
    return path


def image(path, data=RGB, mode=None, **options):
    Image.fromarray(data).convert(mode).save(path, **{"dpi": (50_800, 50_800)} | options)
    return path


def ome_zarr(path, data=RGB, *, axes="cyx", version="0.5", unit="micrometer", scale=0.5, channels=None, **array):
    """`data` is rows × columns × channels. Its second level declares a scale that its size contradicts."""
    values = np.atleast_3d(data)[..., None, None].transpose(
        ["yxctz".index(axis) for axis in [*axes, *sorted({*"ctz"} - {*axes})]]
    )
    values = values.reshape(values.shape[: len(axes)])
    kinds = {"c": {"type": "channel"}, "t": {"type": "time"}}
    space = {"type": "space"} | ({"unit": unit} if unit else {})
    multiscale = {
        "axes": [{"name": axis, **kinds.get(axis, space)} for axis in axes],
        "datasets": [
            {
                "path": f"s{level}",
                "coordinateTransformations": [
                    {"type": "scale", "scale": [scale * 7**level if axis in "yx" else 1 for axis in axes]}
                ],
            }
            for level in (0, 1)
        ],
    }
    ome = {"version": version, "multiscales": [multiscale]} | ({"omero": {"channels": channels}} if channels else {})
    group = zarr.open_group(Path(path), mode="w", zarr_format=3 if version == "0.5" else 2)
    group.attrs.update({"ome": ome} if version == "0.5" else ome)
    array = {"chunks": tuple(64 if axis in "yx" else 1 for axis in axes)} | array
    group.create_array("s0", data=values, **array)
    group.create_array("s1", data=values[tuple(slice(None, None, 2 if axis in "yx" else 1) for axis in axes)])
    return path


def philips(path, level_spacing='"0.000502" "0.000502"'):
    """Its TIFF tags give a wrong scale, and one tile was not scanned."""

    def attribute(name, text):
        return f'<Attribute Name="{name}" PMSVR="IString">{text}</Attribute>'

    def array(name, kind, content):
        return attribute(name, f'<Array><DataObject ObjectType="{kind}">{content}</DataObject></Array>')

    level = attribute("DICOM_PIXEL_SPACING", level_spacing)
    scan = attribute("PIM_DP_IMAGE_TYPE", "WSI") + attribute("DICOM_PIXEL_SPACING", '"0.0005" "0.000501"')
    scan += array("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", "PixelDataRepresentation", level)
    xml = f'<DataObject ObjectType="DPUfsImport">{array("PIM_DP_SCANNED_IMAGES", "DPScannedImage", scan)}</DataObject>'
    options = {"description": '<?xml version="1.0"?>' + xml, "software": "Philips DP v1.0", "resolution": (1, 1)}
    return encoded_tiff(path, imagecodecs.jpeg8_encode, skip=[5], compression="jpeg", photometric="ycbcr", **options)


def leica(path, data=RGB):
    """A black overview comes first. The scan starts 40 pixels right of the slide's corner and 20 below."""
    height, width, _ = data.shape
    whole = f'sizeX="{(width + 100) * 500}" sizeY="{(height + 50) * 500}"'

    def scan(ifd, shape, view):
        return (
            f'<image><view {view}/><pixels><dimension sizeX="{shape[1]}" sizeY="{shape[0]}" ifd="{ifd}"/></pixels>'
            "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
            "<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    images = scan(0, (64, 64), f'{whole} offsetX="0" offsetY="0"')
    images += scan(1, data.shape, f'sizeX="{width * 500}" sizeY="{height * 500}" offsetX="20000" offsetY="10000"')
    xml = (
        f'<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection {whole}>{images}</collection></scn>'
    )
    jpeg_tiff(path, np.zeros((64, 64, 3), np.uint8), description='<?xml version="1.0"?>' + xml)
    return jpeg_tiff(path, data, append=True)


def mirax(path, data=RGB, kind="BRIGHTFIELD"):
    """Whole 64-pixel tiles of `data`, without the top row, which was not scanned."""
    rows, columns = data.shape[0] // 64, data.shape[1] // 64
    folder = image(path, data[::8, ::8], format="JPEG").with_suffix("")
    folder.mkdir()
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_VERSION=01.03\nSLIDE_ID=abc\nSLIDE_TYPE=SLIDE_TYPE_{kind}\nIMAGENUMBER_X={columns}\n"
        f"IMAGENUMBER_Y={rows}\nOBJECTIVE_MAGNIFICATION=20\nCameraImageDivisionsPerSide=1\n"
        "[HIERARCHICAL]\nINDEXFILE=Index.dat\nHIER_COUNT=1\nHIER_0_NAME=Slide zoom level\nHIER_0_COUNT=1\n"
        "HIER_0_VAL_0_SECTION=L0\nNONHIER_COUNT=1\nNONHIER_0_NAME=Other\nNONHIER_0_COUNT=1\n"
        "[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        "[L0]\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X=0.5\nMICROMETER_PER_PIXEL_Y=0.5\nIMAGE_FORMAT=JPEG\n"
        "IMAGE_FILL_COLOR_BGR=0\nDIGITIZER_WIDTH=64\nDIGITIZER_HEIGHT=64\nIMAGE_CONCAT_FACTOR=0\n"
    )
    records, stream = [], b""
    for number, cell in list(enumerate(Box(0, 0, rows * 64, columns * 64).cells(64)))[columns:]:
        tile = imagecodecs.jpeg8_encode(data[cell.slices].copy(), level=95)
        records += [number, len(stream), len(tile), 0]
        stream += tile
    (folder / "Data0000.dat").write_bytes(stream)
    index = [16, 0, 20, 0, 28, len(records) // 4, 0, *records]  # roots, the level, an empty page, the page of tiles
    (folder / "Index.dat").write_bytes(b"01.02abc" + struct.pack(f"<{len(index)}i", *index))
    return path


def czi(path, data=RGB):
    """Uncompressed 128-pixel tiles, with a thumbnail among them."""
    stream = bytearray(544)

    def append(name, content):
        start = len(stream)
        stream.extend(struct.pack("<16s2q", name, len(content), len(content)) + content)
        return start

    entries = []
    for number, tile in enumerate(Box.of(data.shape).tiles(128)):
        if number == 2:
            thumbnail = imagecodecs.jpeg8_encode(RGB)
            attachment = struct.pack("<12sq20x8s80s", b"A1", len(stream), b"JPG", b"Thumbnail")
            append(b"ZISRAWATTACH", struct.pack("<i12x240s", len(thumbnail), attachment) + thumbnail)
        axes = [(b"X", tile.left, tile.shape[1]), (b"Y", tile.top, tile.shape[0]), (b"M", number, 1)]
        entry = struct.pack("<2siq14xi", b"DV", 3, len(stream), len(axes))  # 3 is BGR in 24 bits
        entries.append(entry + b"".join(struct.pack("<4s2i4xi", axis, at, size, size) for axis, at, size in axes))
        pixels = data[tile.slices][..., ::-1].tobytes()
        append(b"ZISRAWSUBBLOCK", struct.pack("<8xq240s", len(pixels), entries[-1]) + pixels)
    size = f"<SizeX>{data.shape[1]}</SizeX><SizeY>{data.shape[0]}</SizeY>"
    scale = "".join(f'<Distance Id="{axis}"><Value>5E-07</Value></Distance>' for axis in "XY")
    facts = f"<Information><Image>{size}</Image></Information><Scaling><Items>{scale}</Items></Scaling>"
    xml = f"<ImageDocument><Metadata>{facts}</Metadata></ImageDocument>".encode()
    places = (
        append(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries)),
        append(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml),
        append(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + attachment),
    )
    struct.pack_into("<16s2qi48x2q4xq", stream, 0, b"ZISRAWFILE", 512, 512, 1, *places)
    path.write_bytes(stream)
    return path


def wide_gamut_profile():
    return imagecodecs.cms_profile("adobergb")


def overwrite_tag(path, **values):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in values.items():
            file.pages.first.tags[name].overwrite(value)
    return path


# name: (writer, whether it is lossless)
KINDS = {
    "tiled.tif": (lambda path: tiff(path, tile=(32, 48), compression="zlib", predictor=True), True),
    "big.tif": (lambda path: tiff(path, tile=(64, 64), bigtiff=True, byteorder=">", compression="zstd"), True),
    "striped.tif": (lambda path: tiff(path, rowsperstrip=16, compression="lzw"), True),
    "raw.tif": (tiff, True),
    "planar.tif": (lambda path: tiff(path, RGB.transpose(2, 0, 1), planarconfig="separate"), True),
    "planar-tiled.tif": (
        lambda path: tiff(path, RGB.transpose(2, 0, 1), planarconfig="separate", tile=(64, 64), compression="lzw"),
        True,
    ),
    "rgb.ome.tif": (lambda path: ome_tiff(path, compression="zlib"), True),
    "pages.ome.tif": (lambda path: ome_tiff(path, RGB.transpose(2, 0, 1), axes="CYX"), True),
    "plain.png": (image, True),
    "raw.czi": (czi, True),
    "33005.svs": (j2k_svs, True),
    "0.4.ome.zarr": (lambda path: ome_zarr(path, axes="tczyx", version="0.4"), True),
    "0.5.ome.zarr": (lambda path: ome_zarr(path, chunks=(3, 32, 32), shards=(3, 128, 128)), True),
    "33003.svs": (lambda path: j2k_svs(path, 33003), False),
    "jpeg.svs": (svs, False),
    "jpeg.tif": (jpeg_tiff, False),
    "jpeg-strips.tif": (lambda path: tiff(path, rowsperstrip=32, compression="jpeg"), False),
    "plain.jpg": (lambda path: image(path, quality=95), False),
    "progressive.jpg": (lambda path: image(path, quality=95, progressive=True), False),
}


def write(folder, kind, prefix=""):
    return KINDS[kind][0](Path(folder) / f"{prefix}{kind}")

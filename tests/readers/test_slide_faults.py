import json
import os
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import tifffile
import zarr

from hgdist.errors import SlideError
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import fingerprint, read_header
from tests.readers import slide_files as files
from tests.readers.slide_files import KINDS, read


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "zarr" not in kind])
def test_a_truncated_file_is_called_so(tmp_path, kind):
    whole = files.write(tmp_path, kind).read_bytes()
    for size in (6, 30, 150, len(whole) // 2, len(whole) * 9 // 10, len(whole) - 40):
        path = tmp_path / f"{size}-{kind}"
        path.write_bytes(whole[:size])
        with pytest.raises(SlideError, match=rf"^{path.name}: .*truncated"):
            read(path)


@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "test3-TRITC 2 (560).ndpi", "multi_frame_*.dcm"])
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_truncated_scanner_file_is_called_so(tmp_path, data, name, share):
    [source] = (data / "formats").glob(name)
    whole = source.read_bytes()
    (tmp_path / source.name).write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(SlideError, match="truncated"):
        read(tmp_path / source.name)


@pytest.mark.parametrize("kind", ["jpeg.svs", "33005.svs", "33003.svs", "rgb.ome.tif"])
@pytest.mark.parametrize("kept", [0, 0.8])
def test_a_broken_tile_fails_with_its_place_and_is_never_filled_in(tmp_path, kind, kept):
    path = files.write(tmp_path, kind)
    with tifffile.TiffFile(path) as file:
        start, size = file.pages.first.dataoffsets[6], file.pages.first.databytecounts[6]
    with path.open("r+b") as stream:
        stream.seek(start + int(size * kept))
        stream.write(bytes(size - int(size * kept)))
    with pytest.raises(SlideError, match="x=128, y=64 is broken"):
        read(path)
    assert read(path, Box(0, 0, 64, 200)).min() > 20


def test_a_hole_in_a_jpeg_is_not_painted_grey(tmp_path):
    path = files.write(tmp_path, "plain.jpg")
    whole = path.read_bytes()
    path.write_bytes(whole[:3000] + whole[6000:])
    with pytest.raises(SlideError, match="damaged"):
        read(path)


def test_a_flipped_bit_in_a_png_fails_its_checksum(tmp_path):
    whole = files.image(tmp_path / "a.png", compress_level=0).read_bytes()
    for place in (200, len(whole) // 2, len(whole) - 30):
        path = tmp_path / f"{place}.png"
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(SlideError, match="damaged"):
            read(path)


def test_a_broken_mirax_tile_fails_and_spoils_no_later_read(tmp_path):
    path = files.mirax(tmp_path / "a.mrxs")
    with (tmp_path / "a" / "Data0000.dat").open("r+b") as stream:
        stream.write(bytes(100))
    with pytest.raises(SlideError, match="tile near"):
        read(path)
    assert read(path, Box(64, 140, 128, 192)).min() > 20


def test_a_broken_or_lost_zarr_chunk_fails(tmp_path):
    path = files.ome_zarr(tmp_path / "a.zarr")
    chunk = path / "s0" / "c" / "1" / "1" / "1"
    chunk.write_bytes(chunk.read_bytes()[:100])
    with pytest.raises(SlideError, match="is broken"):
        read(path)
    chunk.unlink()
    with pytest.raises(SlideError, match="x=64, y=64 is missing"):
        read(path)


def test_what_is_no_slide_is_called_what_it_is(tmp_path):
    (tmp_path / "empty.svs").touch()
    (tmp_path / "page.svs").write_text("<html>Please log in</html>")
    (tmp_path / "folder.svs").mkdir()
    files.mirax(tmp_path / "alone.mrxs")
    shutil.rmtree(tmp_path / "alone")
    zarr.open_group(tmp_path / "plain.zarr", mode="w")
    causes = {
        "empty.svs": "is empty",
        "page.svs": "no slide format",
        "folder.svs": "a folder",
        "alone.mrxs": "folder 'alone' beside it",
        "plain.zarr": "no OME image",
        "absent.svs": "no such file",
        "absent.zarr": "no OME-Zarr image",
    }
    for name, cause in causes.items():
        with pytest.raises(SlideError, match=f"{name}: .*{cause}"):
            read_header(tmp_path / name)
    for name in ("absent.svs", "absent.zarr", "alone.mrxs"):
        with pytest.raises(SlideError):
            fingerprint(tmp_path / name)


def claiming_png(path, side):
    whole = files.image(path).read_bytes()
    chunk = b"IHDR" + struct.pack(">2I", side, side) + whole[24:29]
    path.write_bytes(whole[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + whole[33:])
    return path


def test_absurd_dimensions_are_refused_from_the_header_with_the_limit(tmp_path):
    zarr.open_array(files.ome_zarr(tmp_path / "a.zarr") / "s0").resize((3, 900_000, 900_000))
    huge = files.overwrite_tag(files.jpeg_tiff(tmp_path / "a.tif"), ImageWidth=2**31, ImageLength=2**31)
    for path in (tmp_path / "a.zarr", huge, claiming_png(tmp_path / "a.png", 2**30)):
        with pytest.raises(SlideError, match="limit is 1,000,000 a side and 200 gigapixels"):
            read_header(path)
    strip = files.tiff(tmp_path / "b.tif", compression="zlib", rowsperstrip=150)
    files.overwrite_tag(strip, ImageWidth=90_000, ImageLength=90_000, RowsPerStrip=90_000)
    for path in (strip, claiming_png(tmp_path / "b.png", 90_000)):
        with pytest.raises(SlideError, match="limit is 2 GB"):
            read_header(path)


def test_a_box_outside_the_slide_is_the_callers_mistake(tmp_path):
    with pytest.raises(ValueError, match="not inside"):
        read(files.jpeg_tiff(tmp_path / "a.tif"), Box(0, 0, 151, 10))


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_truncated_and_bit_flipped_copies_end_in_pixels_or_a_clear_error(tmp_path):
    command = [sys.executable, "-m", "tests.readers.slide_mutations", tmp_path, "0", "25"]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    run = subprocess.run(command, cwd=Path(__file__).parents[2], env=one_thread, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-300:] + run.stderr[-2000:]
    outcome = json.loads(run.stdout.splitlines()[-1])
    assert outcome["read"] > 50
    assert outcome["refused"] > 200
    assert outcome["peak_mb"] < 1000

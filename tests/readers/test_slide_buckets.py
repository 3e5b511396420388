import shutil
import tempfile

import numpy as np
import pytest
import s3fs
from botocore.exceptions import EndpointConnectionError

from hgdist.errors import SlideError, StoreError
from hgdist.files import impatience, write_bytes
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import fingerprint, open_slide, read_header
from tests.readers import slide_files as files
from tests.readers.slide_files import openslide_pixels, read, read_in_boxes

AWKWARD = "cas é [1] #2 50%25 a+b "
NOISE = np.random.default_rng(0).integers(0, 256, (2048, 2048, 3), dtype=np.uint8)


def upload(path, bucket):
    """Put a slide's whole folder in the bucket, and return the slide's URL."""
    for file in path.parent.rglob("*"):
        if file.is_file():
            write_bytes(f"{bucket}/in [a]/{file.relative_to(path.parent)}", file.read_bytes())
    return f"{bucket}/in [a]/{path.name}"


class Traffic:
    """Counts what the real server sends, and drops the GET requests whose numbers are in `failing`."""

    def __init__(self):
        self.requests, self.gets, self.bytes, self.failing = 0, 0, 0, ()


@pytest.fixture
def traffic(monkeypatch):
    seen, call = Traffic(), s3fs.S3FileSystem._call_s3

    async def counting(self, method, *arguments, **options):
        seen.requests += 1
        seen.gets += method == "get_object"
        if method == "get_object" and seen.gets in seen.failing:
            raise EndpointConnectionError(endpoint_url="the test server")
        answer = await call(self, method, *arguments, **options)
        seen.bytes += answer["ContentLength"] if method == "get_object" else 0
        return answer

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counting)
    return seen


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize(
    "kind", ["jpeg.svs", "33003.svs", "pages.ome.tif", "striped.tif", "plain.png", "0.4.ome.zarr", "0.5.ome.zarr"]
)
def test_a_slide_in_a_bucket_equals_the_one_on_disk(tmp_path, bucket, scratch, kind):
    path = files.write(tmp_path, kind, prefix=AWKWARD)
    url = upload(path, bucket)
    assert read_header(url) == read_header(path)
    assert np.array_equal(read_in_boxes(url, 128), read(path))
    assert [file[:2] for file in fingerprint(url)] == [file[:2] for file in fingerprint(path)]
    assert not any(scratch.iterdir())


def test_an_ndpi_is_read_by_range(data, bucket, traffic):
    path = data / "formats" / "test3-TRITC 2 (560).ndpi"
    write_bytes(f"{bucket}/a.ndpi", path.read_bytes())
    box = Box(1000, 1000, 1200, 1200)
    assert np.array_equal(read(f"{bucket}/a.ndpi", box), read(path, box))
    assert traffic.bytes < path.stat().st_size / 2


def test_a_tiled_tiff_takes_few_requests_and_its_header_is_read_once(tmp_path, bucket, traffic):
    path = files.jpeg_tiff(tmp_path / "a.tif", NOISE)
    url, box = upload(path, bucket), Box(512, 512, 768, 1536)
    assert read_header(url).by_range
    assert traffic.bytes < 300_000
    traffic.__init__()
    with open_slide(url) as slide:
        slide.prefetch(box)
        for part in box.tiles(128):
            assert np.array_equal(slide.read(part), read(path, part))
    assert (traffic.requests, traffic.gets) == (3, 1)  # the object's version, before and after
    assert traffic.bytes < path.stat().st_size / 7


@pytest.mark.parametrize("kind", ["jpeg.svs", "striped.tif", "plain.png"])
def test_a_small_slide_is_fetched_in_one_request(tmp_path, bucket, traffic, kind):
    path = files.write(tmp_path, kind)
    assert np.array_equal(read_in_boxes(upload(path, bucket), 128), read(path))
    assert (traffic.gets, traffic.bytes) == (1, path.stat().st_size)


@pytest.mark.parametrize("name", ["a.mrxs", "a.scn", "a.czi", "a.dcm"])
def test_other_formats_are_copied_once_and_the_copy_is_removed(tmp_path, data, bucket, traffic, scratch, name):
    path = tmp_path / (AWKWARD + name)
    if name == "a.dcm":
        shutil.copyfile(data / "formats" / "multi_frame_jpeg_camelyon_challenge_image.dcm", path)
    else:
        {"a.mrxs": files.mirax, "a.scn": files.leica, "a.czi": files.czi}[name](path, NOISE)
    url, size = upload(path, bucket), sum(size for _, size, _ in fingerprint(path))
    header, overhead = read_header(url), 400_000
    assert (header.by_range, header.mpp, header.bounds_px) == (
        False,
        read_header(path).mpp,
        read_header(path).bounds_px,
    )
    assert traffic.bytes < overhead
    for_header = traffic.bytes
    with open_slide(url) as slide:
        boxes = Box(0, 0, header.height, header.width).tiles(1024)
        expected = openslide_pixels(path)
        assert all(np.array_equal(slide.read(box), expected[box.slices]) for box in boxes)
        assert len(list(scratch.iterdir())) == 1
    assert size <= traffic.bytes < for_header + size + overhead
    assert not any(scratch.iterdir())


def test_a_dicom_file_brings_its_series_and_no_other(data, bucket, scratch):
    for path in (data / "formats").glob("*.dcm"):
        write_bytes(f"{bucket}/{path.name}", path.read_bytes())
    with open_slide(f"{bucket}/boxes_1.dcm") as slide:
        assert np.array_equal(slide.read(Box(0, 0, 16, 16)), openslide_pixels(data / "formats" / "boxes_1.dcm"))
        assert sorted(path.name for path in scratch.glob("*/*")) == ["boxes_0.dcm", "boxes_1.dcm"]


def test_faults_of_a_slide_in_a_bucket_are_its_own_and_leave_no_copy(tmp_path, bucket, scratch):
    write_bytes(f"{bucket}/page.czi", b"<html>Please log in</html>")
    write_bytes(f"{bucket}/empty.svs", b"")
    write_bytes(f"{bucket}/cut.svs", files.svs(tmp_path / "a.svs").read_bytes()[:4000])
    write_bytes(f"{bucket}/alone.mrxs", b"preview")
    write_bytes(f"{bucket}/cut.czi", files.czi(tmp_path / "a.czi").read_bytes()[:4000])
    causes = {"page.czi": "no slide format", "empty.svs": "empty", "cut.svs": "truncated", "alone.mrxs": "folder"}
    causes |= {"cut.czi": "truncated", "absent.svs": "no such file", "absent.zarr": "no OME-Zarr"}
    for name, cause in causes.items():
        with pytest.raises(SlideError, match=cause):
            read(f"{bucket}/{name}")
    assert not any(scratch.iterdir())


def test_a_replaced_object_is_never_served_from_the_cache(tmp_path, bucket):
    for rgb in (files.RGB, files.picture(seed=1)):  # two files of one size
        assert np.array_equal(read(upload(files.tiff(tmp_path / "a.tif", rgb, tile=(64, 64)), bucket)), rgb)


@pytest.mark.parametrize("suffix", [".svs", ".jpg", ".zarr", ".mrxs"])
def test_a_dropped_request_is_retried_or_a_store_error_never_the_slides_fault(tmp_path, bucket, traffic, suffix):
    small = files.RGB[:128, :64]
    path = {".svs": files.jpeg_tiff, ".jpg": files.image, ".zarr": files.ome_zarr, ".mrxs": files.mirax}[suffix](
        tmp_path / f"a{suffix}", small
    )
    read(upload(path, f"{bucket}/count"))
    for number in {1, 2, 3, traffic.gets // 2 + 1, traffic.gets} & {*range(traffic.gets + 1)}:
        url = upload(path, f"{bucket}/{number}")
        traffic.gets, traffic.failing = 0, [number]
        with impatience(), pytest.raises(StoreError):
            read(url)
    traffic.gets, traffic.failing = 0, [1, 3]
    assert np.array_equal(read(upload(path, bucket)), read(path))

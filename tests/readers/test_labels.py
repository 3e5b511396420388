from itertools import count

import numpy as np
import pytest
import tifffile

from hgdist import files
from hgdist.errors import SlideError, StoreError
from hgdist.imaging.geometry import Box
from hgdist.readers.labels import read_labels
from tests.pipeline.proxy import proxy

LABELS = np.random.default_rng(0).integers(0, 70_000, (700, 600), dtype=np.uint32)
WHOLE = Box.of(LABELS.shape)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">", "rowsperstrip": 9},
        {"compression": "zlib", "rowsperstrip": 64},
        {"compression": "zstd", "tile": (128, 64), "bigtiff": True},
    ],
    ids=str,
)
def test_any_box_of_any_layout(tmp_path, monkeypatch, dtype, layout):
    monkeypatch.setattr(files, "REQUEST_BYTES", 50_000)
    url, labels = str(tmp_path / "a.labels.tif"), LABELS.astype(dtype)
    tifffile.imwrite(url, labels, **layout)
    for box in [WHOLE, *WHOLE.tiles(333)]:
        np.testing.assert_array_equal(read_labels(url, labels.shape, box), labels[box.slices], strict=True)


def test_a_tile_that_was_never_written_is_background(tmp_path):
    url = str(tmp_path / "a.labels.tif")
    tifffile.imwrite(url, iter([LABELS[:16, :16], None]), shape=(16, 32), dtype="u4", tile=(16, 16))
    assert np.array_equal(read_labels(url, (16, 32), Box(0, 0, 16, 32)), np.pad(LABELS[:16, :16], [(0, 0), (0, 16)]))


def test_unfit_files_get_their_cause(tmp_path):
    tifffile.imwrite(tmp_path / "float.tif", LABELS.astype("f4"))
    tifffile.imwrite(tmp_path / "small.tif", LABELS[1:])
    tifffile.imwrite(tmp_path / "whole.tif", LABELS, tile=(64, 64))
    (tmp_path / "cut.tif").write_bytes((tmp_path / "whole.tif").read_bytes()[:500_000])
    (tmp_path / "page.tif").write_text("<html>Please log in</html>")
    causes = {"float": "whole numbers", "small": "699", "cut": "truncated", "page": "readable TIFF", "gone": "no such"}
    for name, cause in causes.items():
        with pytest.raises(SlideError, match=f"{name}.tif: .*{cause}"):
            read_labels(str(tmp_path / f"{name}.tif"), LABELS.shape, WHOLE)


@pytest.mark.parametrize("spared", [0, 1], ids=["header", "pixels"])
def test_a_buckets_fault_is_waited_out_and_never_the_slides(tmp_path, bucket, shared_s3_server, monkeypatch, spared):
    tifffile.imwrite(tmp_path / "a.tif", LABELS, tile=(128, 128))
    url = f"{bucket}/a.labels.tif"
    files.write_bytes(url, (tmp_path / "a.tif").read_bytes())
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # botocore's and s3fs's own retries would hide the fault
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    gets = count()

    def spoil(method, _):
        return "503" if method == "GET" and spared <= next(gets) < spared + 3 else None

    with proxy(shared_s3_server.port, spoil) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.variables["AWS_ENDPOINT_URL"])
        shared_s3_server.forget_clients()
        with files.impatience(), pytest.raises(StoreError):
            read_labels(url, LABELS.shape, WHOLE)
        assert np.array_equal(read_labels(url, LABELS.shape, WHOLE), LABELS)
    assert next(gets) > spared + 3

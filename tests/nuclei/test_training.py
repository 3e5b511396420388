"""What training does without PyTorch: reading folders, and turning dots into outlines."""

import shutil

import cv2
import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from hgdist.errors import InputError
from hgdist.nuclei import net
from hgdist.nuclei.training.__main__ import app
from hgdist.nuclei.training.blanks import make_blanks
from hgdist.nuclei.training.folders import read_folders
from hgdist.nuclei.training.samples import FINER, UNSURE, UNTYPED, from_dots, grow


@pytest.fixture
def folder(tmp_path):
    """One red image of 80×60 with two nuclei, one of which has a dot."""
    for name in ("images", "labels", "dots"):
        (tmp_path / name).mkdir()
    cv2.imwrite(str(tmp_path / "images/a.png"), np.full((60, 80, 3), (10, 20, 200), np.uint8))
    mask = np.zeros((60, 80), np.uint8)
    mask[4:12, 8:20] = mask[30:50, 40:60] = 255
    cv2.imwrite(str(tmp_path / "labels/a.png"), mask)
    (tmp_path / "dots/a.csv").write_text("x,y,type\n50,40,stromal\n")
    return tmp_path


@pytest.mark.parametrize(("mpp", "pixels"), [(0.25, 1), (0.5, 4)])
def test_outlines_take_their_types_from_dots(folder, mpp, pixels):
    [sample] = read_folders([(folder, mpp)])
    assert sample.rgb.shape == (120 * mpp, 160 * mpp, 3)
    assert sample.rgb[0, 0].tolist() == [200, 20, 10]
    assert np.bincount(sample.labels.ravel())[1:].tolist() == [96 * pixels, 400 * pixels]
    assert sample.types.tolist() == [UNTYPED, 2]


def test_files_as_other_programs_save_them(folder):
    [clean] = read_folders([(folder, 0.25)])
    (folder / "labels/a.png").unlink()
    tifffile.imwrite(folder / "labels/a.TIF", clean.labels.astype(np.uint32) * 70_000)
    (folder / "dots/a.csv").write_bytes("\ufeffType, Y, X\r\n Stromal, 40.2, 50.1\r\n".encode())
    (folder / "images/._a.png").write_bytes(b"\0")
    [sample] = read_folders([(folder, 0.25)])
    np.testing.assert_array_equal(sample.labels, clean.labels)
    np.testing.assert_array_equal(sample.types, clean.types)


def test_dots_alone_are_scaled_with_their_image(folder):
    shutil.rmtree(folder / "labels")
    [sample] = read_folders([(folder, 0.25)])
    assert sample.dots.tolist() == [[20.25, 25.25]]
    assert np.argwhere(sample.labels == 1).mean(0).tolist() == [40, 50]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dots/a.csv", b"x,y,type\n5,5,tumour\n", "types .'tumour'."),
        ("dots/a.csv", b"x,y,type\n500,5,stromal\n", "outside its image"),
        ("dots/a.csv", b"x;y;type\n5;5;stromal\n", "columns x, y"),
        ("dots/a.csv", b"", "columns x, y"),
        ("dots/a.csv", b"x,y,type\n", "no nucleus has a type"),
        ("images/a.png", b"", "not a readable image"),
        ("images/a.jpg", b"", "share a name"),
        ("images/b.png", cv2.imencode(".png", np.zeros((9, 9), np.uint8))[1].tobytes(), "no file of its name"),
        ("labels/a.png", cv2.imencode(".png", np.zeros((9, 9), np.uint8))[1].tobytes(), "80×60"),
    ],
    ids=range(9),
)
def test_bad_files_are_named(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_folders([(folder, 0.25)])


def test_leaving_images_out(folder):
    (folder / "images/test_1.png").write_bytes(b"never read")
    assert len(read_folders([(folder, 0.25)], leave_out=["test_*"])) == 1
    with pytest.raises(InputError, match=r"'tset_\*' matches no image"):
        read_folders([(folder, 0.25)], leave_out=["test_*", "tset_*"])


def test_the_command_never_overwrites(folder):
    (folder / "old.onnx").write_bytes(b"old")
    result = CliRunner().invoke(app, [str(folder), "--mpp", "0.25", "--out", str(folder / "old.onnx")])
    assert (result.exit_code, (folder / "old.onnx").read_bytes()) == (2, b"old")
    assert "must be a new file" in result.output


def test_what_bare_dots_tell():
    sample = from_dots(np.zeros((20, 60, 3), np.uint8), np.array([[10.0, 10], [10, 26]]), np.zeros(2, np.int8))
    row = sample.labels[10 * FINER, ::FINER]
    assert row[[10, 15, 18, 21, 26, 35, 45]].tolist() == [1, UNSURE, 0, UNSURE, 2, UNSURE, 0]


def test_grown_outlines_follow_the_nuclei(data):
    image = next(iter(sorted(data.glob("nuclei/tnbc/images/*.png"))))
    rgb = cv2.resize(cv2.imread(str(image))[..., ::-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    true = cv2.imread(str(image.parents[1] / "labels" / image.name), cv2.IMREAD_UNCHANGED)
    dots = np.array([np.argwhere(true == label).mean(0) + 0.5 for label in range(1, true.max() + 1)]) / 2
    bare = from_dots(rgb, dots, np.zeros(len(dots), np.int8))

    def dice(labels):
        return 2 * ((labels == true) & (true > 0)).sum() / ((labels > 0).sum() + (true > 0).sum())

    assert dice(bare.labels) < 0.6 < dice(grow(bare, net.read_weights(None)).labels)


def test_blanks_are_seeded():
    first, again, other = (np.array([blank.rgb for blank in make_blanks(4, seed)]) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert (first != other).mean() > 0.9

import hashlib
import json
import os
import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from hgdist.errors import InputError
from hgdist.imaging.geometry import Box
from hgdist.imaging.pyramid import Pyramid
from hgdist.nuclei import net
from hgdist.nuclei.outlines import paint, trace
from hgdist.nuclei.segmenter import ALIGNMENT_PX
from hgdist.settings.net import NetSettings


@pytest.fixture(scope="module")
def segmenter():
    return net.segmenter(NetSettings())


@pytest.fixture(scope="module")
def tissue(data):
    return read(data / "tcga-grade/images/TCGA-A7-A0DB_1.png")[:451, :445]


def read(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def outline(segmenter, rgb, box=None):
    box = box or Box.of(rgb.shape)
    return trace(segmenter.segment(rgb[box.slices], None), box=box, mpp=segmenter.mpp)


def test_chunks_do_not_show(segmenter, tissue):
    def inside(nuclei, box):
        y, x = nuclei.y_um / segmenter.mpp, nuclei.x_um / segmenter.mpp
        return nuclei.take((box.top <= y) & (y < box.bottom) & (box.left <= x) & (x < box.right))

    whole, halo = outline(segmenter, tissue), round(segmenter.halo_um / segmenter.mpp)
    assert len(whole) > 100
    for chunk in Box.of(tissue.shape).tiles(112):
        seen = chunk.grow(halo).clip(Box.of(tissue.shape))
        seen = seen._replace(top=seen.top - seen.top % ALIGNMENT_PX, left=seen.left - seen.left % ALIGNMENT_PX)
        found, expected = inside(outline(segmenter, tissue, seen), chunk), inside(whole, chunk)
        for column in ("x_um", "y_um", "types", "vertices"):
            np.testing.assert_array_equal(getattr(found, column), getattr(expected, column))


def test_tiles_leave_no_trace(tissue):
    weights = net.read_weights(None)
    whole, tiled = net.predict(tissue, weights), net.predict(tissue, weights, tile_px=100)
    np.testing.assert_array_equal(tiled.cells, whole.cells)
    np.testing.assert_array_equal(tiled.types, whole.types)


def test_the_network_sees_no_further_than_it_states(tissue):
    weights = net.read_weights(None)
    changed = tissue.copy()
    changed[200:208, 200:208] ^= 128
    rows = np.flatnonzero((net.predict(changed, weights).cells != net.predict(tissue, weights).cells).any(axis=(0, 2)))
    assert 16 < max(200 - 2 * rows[0], 2 * rows[-1] + 1 - 207) <= net._reach_px(weights)


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 1), (7, 9), (33, 65)])
def test_any_size(segmenter, tissue, shape):
    labels, types = segmenter.segment(tissue[: shape[0], : shape[1]], None)
    assert (labels.shape, labels.dtype, types.dtype, labels.max()) == (shape, np.int32, np.uint8, len(types))


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (215, 205, 220), (30, 60, 160), (20, 110, 70)])
def test_glass_and_ink_hold_no_nuclei(segmenter, colour):
    rgb = np.full((256, 256, 3), 235.0)
    cv2.line(rgb, (0, 40), (255, 200), colour, 110)
    rgb = cv2.GaussianBlur(rgb, (0, 0), 2) + np.random.default_rng(0).normal(0, 3, rgb.shape)
    assert len(segmenter.segment(rgb.clip(0, 255).astype(np.uint8), None).types) == 0


def test_outlines_of_a_set_that_it_never_saw(segmenter, data):
    overlaps, nuclei = 0, 0
    for image in sorted(data.glob("nuclei/monuseg/images/*.png")):
        true = cv2.imread(str(image.parents[1] / "labels" / image.name), cv2.IMREAD_UNCHANGED).astype(np.int64)
        found = outline(segmenter, Pyramid.from_array(read(image), 0.25).read(segmenter.mpp, quick=True))
        shared = np.zeros((len(found) + 1, true.max() + 1))
        np.add.at(shared, (paint(found, box=Box.of(true.shape), mpp=0.25), true), 1)
        iou = (shared / (shared.sum(0) + shared.sum(1)[:, None] - shared).clip(1))[1:, 1:]
        overlaps, nuclei = overlaps + iou[iou > 0.5].sum(), nuclei + len(found) + len(np.unique(true)) - 1
    assert 2 * overlaps / nuclei > 0.43  # panoptic quality; a tuned watershed has 0.37


def test_the_key_follows_the_content_of_the_weights(segmenter, tmp_path):
    weights = net.SHIPPED_WEIGHTS.read_bytes()
    assert len(weights) < 2_000_000
    assert json.loads(json.dumps(segmenter.parameters))["weights"] == hashlib.sha256(weights).hexdigest()
    own = tmp_path / "own.onnx"
    own.write_bytes(weights)
    assert net.segmenter(NetSettings(weights=str(own))).parameters == segmenter.parameters
    own.write_bytes(weights.replace(b"pytorch", b"PyTorch"))
    assert net.segmenter(NetSettings(weights=str(own))).parameters != segmenter.parameters


def test_workers_need_no_copy_of_the_weights(segmenter, tissue, tmp_path):
    own = tmp_path / "own.onnx"
    own.write_bytes(net.SHIPPED_WEIGHTS.read_bytes())
    sent = pickle.dumps(net.segmenter(NetSettings(weights=str(own))))
    own.unlink()
    assert len(outline(pickle.loads(sent), tissue)) == len(outline(segmenter, tissue))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (None, "Cannot read"),
        (lambda weights: b"", "not a weights file"),
        (lambda weights: weights[:5000], "not a weights file"),
        (lambda weights: weights.replace(b"hgdist_format", b"others_format"), "not a weights file"),
        (lambda weights: weights.replace(b"hgdist_format\x12\x011", b"hgdist_format\x12\x012"), "newer hgdist"),
    ],
)
def test_bad_weights_are_named(tmp_path, spoil, message):
    path = tmp_path / "own.onnx"
    if spoil:
        path.write_bytes(spoil(net.SHIPPED_WEIGHTS.read_bytes()))
    with pytest.raises(InputError, match=message) as caught:
        net.segmenter(NetSettings(weights=str(path)))
    assert "own.onnx" in str(caught.value)


def test_telemetry_is_off_before_onnx_runtime_is_imported():
    # The import itself is stopped, so that a failure of this test sends nothing either.
    script = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(0 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 3)
sys.addaudithook(watch)
from hgdist.nuclei import net
net.read_weights(None)
sys.exit(4)
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0

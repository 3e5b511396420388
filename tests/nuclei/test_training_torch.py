"""The parts of training that need the extra `train`."""

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

torch = pytest.importorskip("torch", reason="the extra `train` is not installed")

from hgdist.nuclei import net  # noqa: E402
from hgdist.nuclei.training import augment  # noqa: E402
from hgdist.nuclei.training.__main__ import app  # noqa: E402
from hgdist.nuclei.training.crops import Cropper, make_targets  # noqa: E402
from hgdist.nuclei.training.model import Network, export  # noqa: E402
from hgdist.nuclei.training.samples import UNSURE, UNTYPED, Sample  # noqa: E402


def spotted(side):
    """Dark discs on a pale ground, and their labels."""
    labels = np.zeros((side, side), np.int32)
    for label, (y, x) in enumerate(np.mgrid[20:side:48, 20:side:48].reshape(2, -1).T.tolist(), 1):
        cv2.circle(labels, (x, y), 12, label, -1)
    return np.where(labels[..., None] > 0, (70, 40, 130), (235, 200, 220)).astype(np.uint8), labels


def test_targets_by_hand():
    labels = torch.zeros(1, 12, 16, dtype=torch.long)
    labels[0, 2:8, 4:14], labels[0, 10:] = 1, UNSURE
    targets = make_targets(labels, torch.tensor([[UNTYPED, 2]]))
    assert torch.equal(targets.nuclear, labels)
    assert targets.centre[0, 2, 4] == 1 == targets.centre.max()
    assert targets.votes[0, :, 1, 6].tolist() == [1, -2]
    assert targets.types[0, :, 4].tolist() == [UNTYPED, 2, 2, 2, UNTYPED, UNTYPED]
    assert (targets.weight > 0).sum() == 15


def test_crops_keep_pixels_and_labels_together():
    rgb, labels = spotted(400)
    sample = Sample(cv2.resize(rgb, (200, 200), interpolation=cv2.INTER_AREA), labels, np.zeros(labels.max(), np.int8))
    torch.manual_seed(0)
    crops, targets = Cropper([(1, [sample])], torch.device("cpu")).draw(16)
    dark, nuclear = crops[:, 0] < 0.6, targets.nuclear > 0
    assert (dark & nuclear).sum() / (dark | nuclear).sum() > 0.93


def test_compression_loses_about_what_jpeg_does(data):
    bgr = cv2.imread(str(data / "tcga-grade/images/TCGA-A7-A0DB_1.png"))[3:131, 3:131]
    mild, harsh = (
        np.abs(cv2.imdecode(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1) - bgr * 1.0).mean()
        for quality in (97, 15)
    )
    rgb = torch.tensor(bgr[..., ::-1] / 255).float().permute(2, 0, 1).expand(16, -1, -1, -1)
    torch.manual_seed(0)
    losses = (augment.compress(rgb) - rgb).abs().mean((1, 2, 3)) * 255
    assert mild < losses[losses > 0].min() < losses.max() < harsh


def test_exported_weights_say_what_the_network_says():
    torch.manual_seed(0)
    network, rgb = Network().eval(), spotted(96)[0]
    maps = net.predict(rgb, export(network))
    with torch.no_grad():
        cells, types = network((torch.tensor(rgb).permute(2, 0, 1)[None] - net.MIDDLE) / net.SPREAD)
    np.testing.assert_allclose(maps.cells, cells[0], atol=1e-5)
    np.testing.assert_allclose(maps.types, types[0], atol=1e-5)


def test_the_command_is_seeded(tmp_path):
    rgb, labels = spotted(160)
    for name in ("images", "labels", "dots"):
        (tmp_path / name).mkdir()
    for name in ("images/outlined.png", "images/dotted.png"):
        cv2.imwrite(str(tmp_path / name), rgb)
    cv2.imwrite(str(tmp_path / "labels/outlined.png"), labels.astype(np.uint16))
    (tmp_path / "dots/dotted.csv").write_text("x,y,type\n20,20,epithelial\n68,20,stromal\n")

    def train(name, seed):
        options = ["--mpp", "0.5", "--steps", "4", "--batch", "2", "--seed", seed, "--out", str(tmp_path / name)]
        assert CliRunner().invoke(app, [str(tmp_path), *options], catch_exceptions=False).exit_code == 0
        return net.read_weights(str(tmp_path / name))

    assert train("a", "1") == train("b", "1") != train("c", "2")

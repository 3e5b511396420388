"""All features of a HER2 tile against the scikit-image calls that the 38 would need."""

import cv2
import numpy as np
from PIL import Image
from skimage import color, feature, measure

from hgdist.features.her2 import measure_tile
from hgdist.imaging.pyramid import Pyramid
from hgdist.settings.tiles import Her2Settings
from tests.benchmarks.harness import Row, cpu_seconds, data
from tests.features.test_her2 import assert_matches_twin

GLASS = (234, 233, 242)


def run():
    cv2.setNumThreads(1)
    yield compare("core13", "3+")
    yield compare("core03", "0")


def compare(core, score):
    middle = np.array(Image.open(data() / f"her2/images/{core}.jpg").crop((2200, 2200, 3224, 3224)))
    rgb, inside, settings = Pyramid.from_array(middle, 0.25).read(0.5), np.ones((512, 512), bool), Her2Settings()
    assert_matches_twin(rgb, inside, GLASS)
    # The peer is timed on its library calls alone, with their inputs ready-made.
    hue, saturation, _ = np.moveaxis(color.rgb2hsv(rgb), -1, 0)
    masks = [(hue < 1 / 6) & (saturation > threshold) for threshold in (0.1, 0.2, 0.3, 0.4, 0.5)]
    greys = [np.where(mask, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 255) for mask in masks]

    def chain():
        patterns = [feature.local_binary_pattern(grey, P=8, R=1, method="uniform") for grey in greys]
        return patterns, color.rgb2hsv(rgb), color.rgb2lab(rgb), measure.label(masks[0])

    ours, theirs = cpu_seconds(lambda: measure_tile(rgb, inside, GLASS, settings), 20), cpu_seconds(chain)
    return Row(
        f"HER2 tile of 512² pixels, score {score}, LBP at 21 thresholds",
        f"{ours * 1e3:.1f} ms",
        f"scikit-image (LBP at 5, HSV, Lab, label) {theirs * 1e3:.0f} ms",
        f"{theirs / ours:.0f}×",
        "25×",
    )

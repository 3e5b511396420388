"""The learned segmenter, network and post-processing together, against a scikit-image watershed on one core."""

import numpy as np
from PIL import Image

from hgdist.imaging.geometry import Box
from hgdist.nuclei import net
from hgdist.settings.net import NetSettings
from tests.benchmarks.chained import load_watershed
from tests.benchmarks.harness import Row, cpu_seconds, data

TILE_PX, ACROSS = 448, 5  # about one chunk with its halo


def mosaic():
    tiles = []
    for path in sorted(data().glob("tcga-grade/images/*.png"))[::3]:
        with Image.open(path) as image:
            if min(image.size) >= TILE_PX:
                tiles.append(np.asarray(image.convert("RGB"))[:TILE_PX, :TILE_PX])
    return np.vstack([np.hstack(tiles[row * ACROSS : (row + 1) * ACROSS]) for row in range(ACROSS)])


def run():
    rgb, segmenter, watershed = mosaic(), net.segmenter(NetSettings()), load_watershed()
    # The watershed takes each tile alone: that suits its one threshold, and the processor's cache.
    tiles = [rgb[box.slices].copy() for box in Box.of(rgb.shape).tiles(TILE_PX)]
    found = len(segmenter.segment(rgb, None).types)
    assert 0.7 < found / sum(len(np.unique(watershed(tile))) - 1 for tile in tiles) < 1.4

    ours = cpu_seconds(lambda: segmenter.segment(rgb, None))
    peer = cpu_seconds(lambda: [watershed(tile) for tile in tiles], repeats=3)
    mm2 = rgb.size / 3 * segmenter.mpp**2 / 1e6
    yield Row(
        "Segmentation, `net`, 0.5 µm/px",
        f"{mm2 / ours:.1f} mm²/s",
        f"scikit-image watershed: {mm2 / peer:.1f} mm²/s",
        f"{peer / ours:.1f}×",
        "1.5×",
    )

"""The 196 quantities that Dong et al. (2014) measure on each nucleus, and a case's 392 features."""

from typing import TYPE_CHECKING

import numpy as np

from hgdist.features.chromatin import describe
from hgdist.features.feature import DCIS_PAPER, Feature
from hgdist.features.moments import summaries
from hgdist.features.nuclear_pixels import gather
from hgdist.features.shape import SHAPE, measure_shape
from hgdist.imaging.stains import hematoxylin
from hgdist.nuclei.outlines import Nuclei
from hgdist.settings.tiles import MorphometrySettings

if TYPE_CHECKING:
    from hgdist.imaging.profile import Profile

CHANNELS = {
    "red": "red",
    "green": "green",
    "blue": "blue",
    "value": "V of HSV",
    "lab_l": "L* of Lab",
    "luv_l": "L* of Luv",
    "blue_ratio": "blue ratio",
    "hematoxylin": "hematoxylin",
}
# Lab and Luv share their lightness, so it is measured once.
_MEASURED_AS = [0, 1, 2, 3, 4, 4, 5, 6]
_STATISTICS = {
    "intensity": {
        "mean": "Mean",
        "median": "Median",
        "sd": "Standard deviation",
        "skewness": "Skewness",
        "kurtosis": "Excess kurtosis",
    },
    "co-occurrence": {
        "energy": "Co-occurrence energy, Σp²,",
        "entropy": "Co-occurrence entropy, −Σp log₂p,",
        "inertia": "Inertia, Σ(i−j)²p,",
        "homogeneity": "Homogeneity, Σp/(1+(i−j)²),",
        "cluster_shade": "Cluster shade, Σ(i+j−2μ)³p,",
        "cluster_prominence": "Cluster prominence, Σ(i+j−2μ)⁴p,",
        "correlation": "ITK's correlation, cov(i,j)/σ⁴,",
        "haralick_correlation": "Haralick's correlation, cov(i,j)/σ²,",
    },
    "run-length": {
        "sre": "Short-run emphasis",
        "lre": "Long-run emphasis",
        "gln": "Grey-level non-uniformity of runs",
        "rln": "Run-length non-uniformity",
        "lglre": "Low-grey-level run emphasis",
        "hglre": "High-grey-level run emphasis",
        "srlgle": "Short-run low-grey-level emphasis",
        "srhgle": "Short-run high-grey-level emphasis",
        "lrlgle": "Long-run low-grey-level emphasis",
        "lrhgle": "Long-run high-grey-level emphasis",
    },
}
QUANTITIES = SHAPE + tuple(
    Feature(f"{channel}_{name}", family, f"{meaning} of {words} in a nucleus", channel=channel, paper=DCIS_PAPER)
    for channel, words in CHANNELS.items()
    for family, statistics in _STATISTICS.items()
    for name, meaning in statistics.items()
)
FEATURES = summaries(QUANTITIES, ("mean", "sd"))


def measure_nuclei(
    rgb: np.ndarray, labels: np.ndarray, nuclei: Nuclei, profile: "Profile", settings: MorphometrySettings
) -> np.ndarray:
    """Nuclei × QUANTITIES. Nucleus i is label i + 1; one with no pixels has only its shape.

    `profile` describes `rgb`: for normalised pixels it is the slide's `profile.normalised`.
    """
    pixels = gather(rgb, labels, len(nuclei))
    ranges = np.array([256, 256, 256, 256, 100, settings.max_blue_ratio, settings.max_hematoxylin], np.float64)
    found = describe(pixels, hematoxylin(pixels.colours, profile), ranges=ranges, levels=settings.levels)
    return np.hstack([measure_shape(nuclei), found[:, _MEASURED_AS].reshape(len(nuclei), len(QUANTITIES) - len(SHAPE))])

"""The class and channel of features in a table made elsewhere, as far as their names tell."""

import re
from dataclasses import replace

from hgdist.features.feature import Feature
from hgdist.studies.findings import Measured

# The names in the table of Dong et al. (2014): ImageJ's, then statistic_channel.
_SHAPE = {
    "Area",
    "Perim.",
    "Width",
    "Height",
    "Major",
    "Minor",
    "Circ.",
    "Feret",
    "AR",
    "Round",
    "Solidity",
    "eqSphPeri",
}
_HEMATOXYLIN_INTENSITY = {"Mean", "StdDev", "Median", "Skew", "Kurt"}
_CHANNELS = {
    "R": "red",
    "G": "green",
    "B": "blue",
    "HSV": "value",
    "Lab": "lab_l",
    "Luv": "luv_l",
    "BR": "blue_ratio",
    "HE": "hematoxylin",
}
_FAMILIES = {
    "intensity": "mean|median|variance|kurtosis|skewness",
    "co-occurrence": "correlation|clusterShade|clusterProm|energy|entropy|haraCorr|inertia|IDM",
    "run-length": "[SL]RE|GLN|RLN|[LH]GLRE|[SL]R[LH]GLE",
}


def with_families(measured: Measured) -> Measured:
    if measured.origin != "table":
        return measured
    from hgdist.features import architecture, her2, morphometry, texture
    from hgdist.features.moments import summaries

    ours = (*architecture.FEATURES, *texture.FEATURES, *summaries(morphometry.SHAPE), *morphometry.FEATURES, *her2.ALL)
    known = {feature.name: feature for feature in ours}
    features = (each if each.family else known.get(each.name) or _as_published(each) for each in measured.features)
    return replace(measured, features=tuple(features))


def _as_published(feature: Feature) -> Feature:
    summary, _, quantity = feature.name.partition("_")
    statistic, _, channel = quantity.partition("_")
    if summary not in ("Mean", "SD"):
        return feature
    if quantity in _SHAPE:
        return replace(feature, family="shape")
    if quantity in _HEMATOXYLIN_INTENSITY:
        return replace(feature, family="intensity", channel="hematoxylin")
    for family, pattern in _FAMILIES.items():
        if channel in _CHANNELS and re.fullmatch(pattern, statistic):
            return replace(feature, family=family, channel=_CHANNELS[channel])
    return feature

"""Cohorts of simulated features, with no pixels behind them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

from hgdist.features.feature import Feature
from hgdist.settings.root import Settings
from hgdist.studies.findings import Measured

GRADES = ("low", "intermediate", "high")
SCORES = ("0", "1+", "2+", "3+")
LOOPBACK = {
    "host": "127.0.0.1",
    "threads_per_worker": 1,
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}
SATURATIONS = np.arange(10, 52, 2)


def settings_for(study, **changes):
    label = {"grade": "grade", "dcis": "diagnosis", "her2": "her2"}[study]
    return Settings.model_validate({"study": study, "label": label, "cv": {"repeats": 2, "side_repeats": 1}} | changes)


def slide_table(label, classes, counts, slides_each=1):
    labels = np.repeat(np.repeat(classes, counts), slides_each)
    patients = [f"p{number // slides_each:03}" for number in range(len(labels))]
    slides = [f"s{number:03}" for number in range(len(labels))]
    pixels = [f"digest-{number}" for number in range(len(labels))]
    return pd.DataFrame({"slide": slides, "patient": patients, "case": patients, label: labels, "pixels": pixels})


def as_dask(rows, partitions=3, key="slide"):
    """No slide spans partitions."""
    number = pd.factorize(rows[key])[0] % partitions
    return dd.from_map(rows.iloc.__getitem__, [np.flatnonzero(number == n) for n in range(partitions)], meta=rows[:0])


def grade_cohort(counts=(8, 8, 8), *, fovs=None, signal=None, widths=(4, 4, 2), slides_each=1, seed=0):
    """`fovs` and `signal` give, by size, the FOVs a slide and the step between grades in `architecture_1`."""
    fovs = fovs or {500: 1, 250: 4}
    signal = dict.fromkeys(fovs, 2.0) if signal is None else signal
    random = np.random.default_rng(seed)
    slides = slide_table("grade", GRADES, counts, slides_each)
    families = zip(("architecture", "texture", "shape"), widths, strict=True)
    features = tuple(Feature(f"{family}_{n}", family, "") for family, width in families for n in range(width))
    grade, patient = slides["grade"].map(GRADES.index).to_numpy(), pd.factorize(slides["patient"])[0]
    tables = []
    for size, count in fovs.items():
        slide = np.repeat(np.arange(len(slides)), count)
        own = random.normal(size=(sum(counts), len(features)))[patient]
        values = own[slide] + random.normal(size=(len(slide), len(features))) * (0.05 if slides_each > 1 else 1)
        values[:, 1] += signal.get(size, 0) * grade[slide]
        place = np.tile(np.arange(count), len(slides))
        keys = {
            "slide": slides["slide"].to_numpy()[slide],
            "size_um": size,
            "x_um": place % 50 * size,
            "y_um": place // 50 * size,
        }
        tables.append(pd.concat([pd.DataFrame(keys), pd.DataFrame(values, columns=[f.name for f in features])], axis=1))
    return Measured(slides, as_dask(pd.concat(tables, ignore_index=True)), features)


def dcis_cohort(counts=(15, 15), *, signal=2.0, seed=0):
    random = np.random.default_rng(seed)
    slides = slide_table("diagnosis", ("UDH", "DCIS"), counts)
    features = tuple(Feature(f"shape_{n}", "shape", "") for n in range(3))
    features += tuple(Feature(f"red_{n}", "intensity", "", channel="red") for n in range(3))
    rows = pd.DataFrame(random.normal(size=(len(slides), 6)), columns=[feature.name for feature in features])
    rows["shape_1"] += signal * (slides["diagnosis"] == "DCIS")
    return Measured(slides, as_dask(rows.assign(case=slides["case"]), key="case"), features)


def her2_tiles(slide, strengths, random, *, piece=0, tint=0.0):
    """A tile's strength runs from 0 to 3, as the scores do."""
    strengths = np.asarray(strengths, float)
    stain = np.abs(strengths + random.normal(0, 0.15, len(strengths)))[:, None]
    curve = 25 * stain * np.exp(-(SATURATIONS - 10) / (5 + 10 * stain))
    columns = {f"curve_s{s}": points for s, points in zip(SATURATIONS, curve.T, strict=True)}
    columns |= {f"lbp_u{u}_s{s}": curve[:, 0] * (1 + u) / s for u in range(3) for s in (10, 50)}
    columns |= {"curve_area": np.trapezoid(curve, SATURATIONS / 100), "connectedness": 10 * stain[:, 0] ** 2}
    colour = random.normal(0, 0.05, (len(strengths), 8)) + tint
    columns |= {f"colour_{n}": column for n, column in enumerate(colour.T)}
    return pd.DataFrame(
        {"slide": slide, "piece": piece, "x_um": 256.0 * np.arange(len(curve)), "y_um": 5000.0 * piece} | columns
    )


def her2_measured(slides, tiles):
    names = ["curve_s10", "curve_s24", "curve_s50", "connectedness", *(f"colour_{n}" for n in range(8))]
    return Measured(
        slides, as_dask(pd.concat(tiles, ignore_index=True)), tuple(Feature(name, "curve", "") for name in names)
    )


def her2_cohort(each=4, *, tiles=15, seed=0):
    """The slides, and a table of tiles for each."""
    random = np.random.default_rng(seed)
    slides = slide_table("her2", SCORES, each)
    return slides, [her2_tiles(row.slide, [SCORES.index(row.her2)] * tiles, random) for row in slides.itertuples()]


def assert_same(one, two):
    assert one.model.to_bytes() == two.model.to_bytes()
    for name in ("metrics", "predictions", "selected_features"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(two, name), check_exact=True)
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, two.tables[name], check_exact=True)

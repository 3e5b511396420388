"""From tiles to a HER2 score: the most stained tiles decide, and pieces of tissue that disagree withhold it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from hgdist.features.her2 import count_focal
from hgdist.learn.agreement import calls
from hgdist.learn.bags import Bags, mean_of_known_by
from hgdist.learn.design import Roster
from hgdist.learn.packing import parts_of, shuffle_keys
from hgdist.settings.learn import Her2ModelSettings
from hgdist.studies.findings import Measured
from hgdist.studies.prediction import Evidence, rows_by_slide

STAIN = "curve_area"
EQUIVOCAL = {"2+": "2+ is equivocal: it needs confirming by in situ hybridisation."}
WITHHELD = (
    "Score withheld: the pieces of tissue disagree ({}), so one may be a control. Outline the patient's tissue in the "
    "cohort's `roi` column."
)

UNMEASURED = "another piece has no tile to measure"


@dataclass(frozen=True)
class Pieces:
    evidence: Evidence
    table: pd.DataFrame
    """number (the slide's), slide, piece, tiles, curve_area, focal_curve_area."""
    stained_apart: dict[int, str]
    """The slides whose pieces disagree in stain alone, which takes no model to see, and the reason to give."""


def read_pieces(measured: Measured, roster: Roster, settings: Her2ModelSettings) -> Pieces:
    rows = rows_by_slide(measured.rows, roster)
    outlined = list(roster.slides.loc[roster.slides["outlined"], "slide"])
    features = [feature.name for feature in measured.features]
    marked = rows.map_partitions(partial(_mark_focal, outlined, features, settings.focal_share))
    table = marked[["slide", "piece", "stain", "focal"]].map_partitions(_summarise).compute()
    table.insert(0, "number", pd.Index(roster.slides["slide"]).get_indexer(table["slide"]))
    table = table[table["number"] >= 0].sort_values(["number", "piece"], ignore_index=True)

    levels = table.groupby("number")["focal_curve_area"].agg(["min", "max"])
    # A piece without a tile may be the patient's, so it counts as unstained.
    incomplete = _with_unmeasured_piece(measured.slides, roster, table)
    levels.loc[incomplete, "min"] = 0
    apart = levels[
        levels["max"] >= np.maximum(levels["min"] * settings.control_ratio, levels["min"] + settings.control_gap)
    ]
    reasons = {
        number: WITHHELD.format(
            f"curve area {high:.1f}, and {UNMEASURED}"
            if number in incomplete
            else f"curve area {low:.1f} against {high:.1f}"
        )
        for number, low, high in apart.itertuples()
        if high > low
    }
    evidence = Evidence(
        roster,
        rows,
        marked[marked["focal"]],
        part="piece",
        pool=highest_slide,
        per_case="slide" not in measured.rows.columns,
        withhold=lambda bags, classes: _scored_apart(bags, classes, incomplete) | reasons,
        remarks=EQUIVOCAL,
    )
    return Pieces(evidence, table, reasons)


def _with_unmeasured_piece(slides: pd.DataFrame, roster: Roster, table: pd.DataFrame) -> pd.Index:
    """The numbers of the slides, not outlined, whose tissue lies in more pieces than their tiles do."""
    measured = table.groupby("number").size()
    known = roster.slides.iloc[measured.index]
    found = slides.set_index("slide").reindex(index=known["slide"], columns=["tissue_pieces"])["tissue_pieces"]
    return measured.index[(pd.to_numeric(found, errors="coerce").to_numpy() > measured) & ~known["outlined"].to_numpy()]


def _mark_focal(outlined: list[str], features: list[str], share: float, rows: pd.DataFrame) -> pd.DataFrame:
    """An outlined slide is all the patient's, so it is one piece. Without a measure of stain, every tile is focal."""
    piece = np.where(rows["slide"].isin(outlined), 0, parts_of(rows, "piece").astype(int))
    stain = rows[STAIN].to_numpy(np.float64, na_value=np.nan) if STAIN in rows else np.full(len(rows), np.nan)
    order = np.lexsort((shuffle_keys(rows, features, 0), -stain))
    bags = pd.Series(order).groupby([rows["slide"].to_numpy(object)[order], piece[order]])
    wanted = count_focal(bags.transform("size"), share)
    focal = np.empty(len(rows), bool)
    focal[order] = (bags.cumcount() < wanted) | (STAIN not in rows)
    return pd.concat(
        [
            rows.drop(columns=["piece", "stain", "focal"], errors="ignore"),
            pd.DataFrame({"piece": piece, "stain": stain, "focal": focal}, rows.index),
        ],
        axis=1,
    )


def _summarise(tiles: pd.DataFrame) -> pd.DataFrame:
    tiles = tiles.sort_values("stain")
    pieces = tiles.groupby(["slide", "piece"], observed=True, dropna=False)
    areas = np.column_stack([tiles["stain"], tiles["stain"].where(tiles["focal"])])
    means = mean_of_known_by(pieces.ngroup().to_numpy(), areas)[1]
    return pieces.size().reset_index(name="tiles").assign(curve_area=means[:, 0], focal_curve_area=means[:, 1])


def _scored_apart(bags: Bags, classes: tuple[str, ...], incomplete: pd.Index) -> dict[int, str]:
    """Pieces two scores apart, or the top score on only some of them."""
    scores = pd.Series(calls(bags.probabilities)).groupby(bags.slide).agg(["min", "max"])
    top = scores.index[scores["max"] == len(classes) - 1].intersection(incomplete)
    return dict.fromkeys(top, WITHHELD.format(f"scored {classes[-1]}, and {UNMEASURED}")) | {
        number: WITHHELD.format(f"scored {classes[low]} and {classes[high]}")
        for number, low, high in scores.itertuples()
        if high - low >= 2 or low < high == len(classes) - 1
    }


def highest_slide(cases: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A case takes the probabilities of its slide with the highest expected score."""
    order = np.lexsort((-probabilities @ np.arange(probabilities.shape[1]), cases))
    names, first = np.unique(cases[order], return_index=True)
    return names, probabilities[order[first]]

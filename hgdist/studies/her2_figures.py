"""The data of the HER2 paper's figures, from a bounded sample of tiles."""

import re
from functools import partial
from itertools import combinations

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from hgdist.learn.metrics import stack
from hgdist.learn.packing import shuffle_keys

TILES_A_CLASS = 500
_DRAWN = {"curve_area": "curve_area", "connectedness": "connectedness", "b_entropy": "entropy", "b_energy": "energy"}
_DRAWN |= {f"lbp_u{u}_{part}": f"{part}_{u}" for u in range(8) for part in ("slope", "intercept")}


def along_saturation(columns: pd.Index, prefix: str) -> dict[str, float]:
    """The columns of one curve in order, with their saturations."""
    found = {name: int(match[1]) / 100 for name in columns if (match := re.fullmatch(rf"{prefix}_s(\d+)", name))}
    return dict(sorted(found.items(), key=lambda item: item[1]))


def figure_tables(
    rows: dd.DataFrame, labels: pd.Series, classes: tuple[str, ...], seed: int
) -> dict[str, pd.DataFrame]:
    """`labels` holds the label of each slide to draw from."""
    curve = along_saturation(rows.columns, "curve")
    patterns = {f"U{u}": list(along_saturation(rows.columns, f"lbp_u{u}")) for u in range(8)}
    drawn = [name for name in _DRAWN if name in rows.columns]
    values = [*drawn, *curve, *(name for names in patterns.values() for name in names)]
    if not values:
        return {}
    narrow = rows[["slide", *(name for name in ("x_um", "y_um") if name in rows.columns), *values]]
    sample = dask.delayed(partial(_sample, labels, values, seed))
    tiles = sample(dask.delayed(pd.concat)([sample(piece) for piece in narrow.to_delayed()])).compute()
    tiles = tiles.sort_values("label", key=lambda column: column.map(classes.index), kind="stable", ignore_index=True)
    return {
        "tiles": tiles[["label", "slide", *drawn]].rename(columns=_DRAWN),
        "curves": stack(_mean_curve(label, group, curve) for label, group in tiles.groupby("label", sort=False)),
        "lbp_similarity": _similarity(tiles, {name: names for name, names in patterns.items() if names}),
    }


def _sample(labels: pd.Series, values: list[str], seed: int, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.iloc[np.argsort(shuffle_keys(rows, values, seed), kind="stable")].copy()
    rows["label"] = labels.reindex(rows["slide"]).to_numpy()
    return rows.dropna(subset="label").groupby("label").head(TILES_A_CLASS)


def _mean_curve(label: str, tiles: pd.DataFrame, curve: dict[str, float]) -> pd.DataFrame:
    points = tiles[list(curve)]
    summary = {"mean": points.mean(), "low": points.quantile(0.25), "high": points.quantile(0.75)}
    return pd.DataFrame({"label": label, "saturation": pd.Series(curve), **summary})


def _similarity(tiles: pd.DataFrame, patterns: dict[str, list[str]]) -> pd.DataFrame:
    """One minus the Bray-Curtis distance over all tiles and saturations: 1 only where the curves coincide."""
    rows = []
    for first, second in combinations(patterns, 2):
        one, two = (tiles[patterns[name]].to_numpy() for name in (first, second))
        if one.shape == two.shape and (total := np.nansum(np.abs(one) + np.abs(two))):
            rows.append({"first": first, "second": second, "similarity": 1 - np.nansum(np.abs(one - two)) / total})
    return pd.DataFrame(rows)

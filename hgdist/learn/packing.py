"""From a Dask table to one matrix that lives on the workers, the same whatever the order of rows and partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from hgdist.learn.bags import CASE, KEYS, PART, PATIENT, RANK, SLIDE
from hgdist.learn.design import Roster

SMALL_ROWS = 2000


@dataclass(frozen=True)
class Packed:
    matrix: Delayed
    """The X of `bags.py`, as float32. A row's rank is its place in a seeded shuffle of its bag."""
    bags: pd.DataFrame
    """slide (its number), part, rows."""
    kept: int
    """The most rows of a bag that the matrix holds."""
    trained: int
    """The most rows of a bag that are trained on."""

    @property
    def sampled(self) -> bool:
        return bool((self.bags["rows"] > self.kept).any())

    @property
    def small(self) -> bool:
        """Whether one fit is too little work for a task."""
        return bool(self.bags["rows"].clip(upper=self.kept).sum() < SMALL_ROWS)


def pack(
    rows: dd.DataFrame, roster: Roster, features: Sequence[str], *, part: str, trained: int, max_rows: int, seed: int
) -> Packed:
    """`part` names the column that divides a slide's rows into bags; without that column a slide is one bag."""
    numbers = roster.slides.set_index("slide")[["case_number", "patient_number"]]
    keys = [name for name in ("slide", part, "x_um", "y_um") if name in rows.columns]
    counted = dask.compute(*map(dask.delayed(partial(_count, numbers.index, part)), rows[keys].to_delayed()))
    bags = pd.concat(counted).groupby(["slide", "part"], as_index=False).sum()
    kept = _largest_cap(bags["rows"].to_numpy(), max_rows)
    pack_one = dask.delayed(partial(_pack_partition, numbers, list(features), part, kept, seed))
    pieces = [pack_one(piece) for piece in rows[list(dict.fromkeys([*keys, *features]))].to_delayed()]
    return Packed(dask.delayed(_join)(pieces).persist(), bags, kept, trained)


def parts_of(rows: pd.DataFrame, part: str) -> np.ndarray:
    return np.nan_to_num(values_of(rows, [part])[:, 0]) if part in rows else np.zeros(len(rows), np.float32)


def values_of(rows: pd.DataFrame, features: Sequence[str]) -> np.ndarray:
    """As float32, with NaN for whatever is not finite."""
    with np.errstate(over="ignore"):
        values = rows[list(features)].to_numpy(np.float32, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def to_matrix(rows: pd.DataFrame, features: Sequence[str], part: str) -> np.ndarray:
    """An X of which only the parts and the features are filled in, which is enough to score rows."""
    X = np.zeros((len(rows), KEYS + len(features)), np.float32)
    X[:, PART], X[:, KEYS:] = parts_of(rows, part), values_of(rows, features)
    return X


def shuffle_keys(rows: pd.DataFrame, features: Sequence[str], seed: int) -> np.ndarray:
    """A seeded random number for each row, from where it lies or, lacking that, from what it holds."""
    identity = ["x_um", "y_um"] if {"x_um", "y_um"} <= set(rows.columns) else features
    keys = pd.util.hash_array(rows["slide"].to_numpy(object), hash_key=f"{seed:016d}")
    for column in values_of(rows, identity).T:
        keys = pd.util.hash_array(keys ^ column.view(np.uint32))
    return keys


def _count(slides: pd.Index, part: str, rows: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"slide": slides.get_indexer(rows["slide"]), "part": parts_of(rows, part), "rows": 1})
    return table[table["slide"] >= 0].groupby(["slide", "part"], as_index=False).sum()


def _largest_cap(counts: np.ndarray, budget: int) -> int:
    """The most rows a bag such that all fit the budget."""
    ordered = np.sort(counts)
    shares = (budget - (ordered.cumsum() - ordered)) // np.arange(len(ordered), 0, -1)
    over = shares[shares < ordered]
    return max(int(over[0]), 1) if len(over) else budget


def _pack_partition(
    numbers: pd.DataFrame, features: list[str], part: str, kept: int, seed: int, rows: pd.DataFrame
) -> np.ndarray:
    slides, parts = numbers.index.get_indexer(rows["slide"]), parts_of(rows, part)
    order = np.lexsort((shuffle_keys(rows, features, seed), parts, slides))
    ranks = pd.Series(order).groupby([slides[order], parts[order]]).cumcount().to_numpy()
    wanted = (ranks < kept) & (slides[order] >= 0)
    order = order[wanted]
    X = to_matrix(rows, features, part)[order]
    X[:, SLIDE], X[:, RANK] = slides[order], ranks[wanted]
    X[:, [CASE, PATIENT]] = numbers.to_numpy()[slides[order]]
    return X


def _join(pieces: list[np.ndarray]) -> np.ndarray:
    """By slide. The pieces are sorted within, and share no slide."""
    runs = [run for piece in pieces for run in np.split(piece, np.flatnonzero(np.diff(piece[:, SLIDE])) + 1)]
    return np.concatenate(sorted(runs, key=lambda run: run[:1, SLIDE].tolist()))

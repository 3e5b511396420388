"""From the network's maps to nuclei: peaks mark centres, and each nuclear pixel joins the peak that it votes for.

Every step looks a bounded way, and none takes peaks in turn, so a nucleus is the same in any chunk that holds it.
"""

import math
from typing import NamedTuple

import numpy as np

from hgdist.jit import kernel
from hgdist.nuclei.segmenter import Segmentation
from hgdist.settings.net import NetSettings

MPP = 0.5
CELL_UM = 2 * MPP
# Channels of Maps.cells. The first four are the logits that the cell's pixels, row by row, are nuclear.
CENTRE, DOWN, RIGHT = 4, 5, 6


class Maps(NamedTuple):
    """What the network says of a picture. The maps may run past its bottom and right edges."""

    cells: np.ndarray
    """float32, 7 × rows × columns of 2×2 pixels: nuclear logits, centre logit, and the way to the centre in cells."""
    types: np.ndarray
    """float32, 3 × rows × columns of 4×4 pixels: the logits of epithelial, lymphocyte and stromal."""
    shape: tuple[int, int]
    """The picture's height and width."""


def reach_um(settings: NetSettings) -> float:
    """How far from its centroid the maps can change a nucleus: by its own pixels, or by a rival for them."""
    rivals = 2 * settings.vote_um + settings.merge_um + CELL_UM
    return settings.max_drift_um + max(settings.max_radius_um, rivals) + CELL_UM / 2


def find_peaks(maps: Maps, settings: NetSettings) -> np.ndarray:
    """The row and column of each cell that holds a centre."""
    rows, columns = ((side + 1) // 2 for side in maps.shape)
    return _peaks(maps.cells, rows, columns, _logit(settings.centre_threshold), settings.merge_um / CELL_UM)


def gather(maps: Maps, peaks: np.ndarray, settings: NetSettings) -> tuple[Segmentation, np.ndarray]:
    """The nuclei around the peaks, and which peaks have one."""
    owners = np.zeros(maps.cells.shape[1:], np.int32)
    _elect(maps.cells, peaks, int(settings.max_radius_um / CELL_UM), settings.vote_um / CELL_UM, owners)
    labels, types = np.zeros(maps.shape, np.int32), np.full(len(peaks), -1, np.int8)
    limits = _logit(settings.outline_threshold), settings.min_area_um2 / MPP**2, settings.max_drift_um / MPP
    pixels = np.empty((int(2 * settings.max_radius_um / MPP + 2) ** 2, 2), np.int64)
    _flood(maps.cells, maps.types, peaks, owners, *limits, pixels, labels, types)
    kept = types >= 0
    return Segmentation(labels, types[kept].astype(np.uint8)), kept


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


@kernel(inline="always")
def _is_higher(cells: np.ndarray, y: int, x: int, row: int, column: int) -> bool:
    """Whether (y, x) beats (row, column). Of equals, the first in reading order wins."""
    rival, own = cells[CENTRE, y, x], cells[CENTRE, row, column]
    return rival > own or (rival == own and (y < row or (y == row and x < column)))


@kernel
def _peaks(cells: np.ndarray, rows: int, columns: int, threshold: float, merge: float) -> np.ndarray:
    is_top = np.zeros((rows, columns), np.bool_)
    tops = np.empty(((rows + 1) // 2 * ((columns + 1) // 2), 2), np.int64)
    count = 0
    for row in range(rows):
        for column in range(columns):
            if cells[CENTRE, row, column] >= threshold:
                top = True
                for y in range(max(row - 1, 0), min(row + 2, rows)):
                    for x in range(max(column - 1, 0), min(column + 2, columns)):
                        top &= not _is_higher(cells, y, x, row, column)
                if top:
                    is_top[row, column] = True
                    tops[count, 0], tops[count, 1] = row, column
                    count += 1
    kept, span = 0, int(merge)
    for index in range(count):
        row, column = tops[index, 0], tops[index, 1]
        alone = True
        for y in range(max(row - span, 0), min(row + span + 1, rows)):
            for x in range(max(column - span, 0), min(column + span + 1, columns)):
                if is_top[y, x] and _is_higher(cells, y, x, row, column):
                    down = (y - row) + cells[DOWN, y, x] - cells[DOWN, row, column]
                    right = (x - column) + cells[RIGHT, y, x] - cells[RIGHT, row, column]
                    alone &= down * down + right * right > merge * merge / 4
        if alone:
            tops[kept, 0], tops[kept, 1] = row, column
            kept += 1
    return tops[:kept]


@kernel
def _elect(cells: np.ndarray, peaks: np.ndarray, radius: int, vote: float, owners: np.ndarray) -> None:
    """Give each cell the number, from 1, of the peak nearest its vote."""
    rows, columns = owners.shape
    nearest = np.full((rows, columns), vote * vote, np.float32)
    for index in range(len(peaks)):
        row, column = peaks[index, 0], peaks[index, 1]
        left, right = max(column - radius, 0), min(column + radius + 1, columns)
        for y in range(max(row - radius, 0), min(row + radius + 1, rows)):
            for x in range(np.uint64(left), np.uint64(right)):
                down = np.float32(y - row) + cells[DOWN, y, x]
                across = np.float32(np.int64(x) - column) + cells[RIGHT, y, x]
                distance = down * down + across * across
                if distance < nearest[y, x]:
                    nearest[y, x], owners[y, x] = distance, index + 1


@kernel
def _flood(
    cells: np.ndarray,
    type_logits: np.ndarray,
    peaks: np.ndarray,
    owners: np.ndarray,
    threshold: float,
    min_area: float,
    max_drift: float,
    pixels: np.ndarray,
    labels: np.ndarray,
    types: np.ndarray,
) -> None:
    """Label the nuclear pixels that each peak owns and is joined to, and give it the type that they favour."""
    height, width = labels.shape
    label = 1
    for index in range(len(peaks)):
        top, left = 2 * peaks[index, 0], 2 * peaks[index, 1]
        if owners[top >> 1, left >> 1] != index + 1:
            continue
        pixels[0, 0], pixels[0, 1] = top, left
        labels[top, left] = label
        area, done, down, right = 1, 0, 0, 0
        epithelial = lymphocyte = stromal = 0.0
        while done < area:
            row, column = pixels[done, 0], pixels[done, 1]
            done += 1
            down += row - top
            right += column - left
            epithelial += type_logits[0, row >> 2, column >> 2]
            lymphocyte += type_logits[1, row >> 2, column >> 2]
            stromal += type_logits[2, row >> 2, column >> 2]
            for y, x in ((row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column)):
                if (
                    0 <= y < height
                    and 0 <= x < width
                    and labels[y, x] == 0
                    and owners[y >> 1, x >> 1] == index + 1
                    and cells[(y & 1) * 2 + (x & 1), y >> 1, x >> 1] >= threshold
                ):
                    labels[y, x] = label
                    pixels[area, 0], pixels[area, 1] = y, x
                    area += 1
        if area >= min_area and max(abs(down / area - 0.5), abs(right / area - 0.5)) <= max_drift:
            types[index] = 0 if epithelial >= max(lymphocyte, stromal) else 1 if lymphocyte >= stromal else 2
            label += 1
        else:
            for done in range(area):
                labels[pixels[done, 0], pixels[done, 1]] = 0

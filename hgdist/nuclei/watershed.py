"""Morphology and a watershed of bounded reach, so that a nucleus depends only on the pixels around it.

All arithmetic is on integers and ties go by relative position, so no result depends on where a picture was cut.
"""

import cv2
import numpy as np

from hgdist.jit import kernel

# `contrast` puts the slide's threshold at this level, and compares each pixel with the square this far around it.
LEVEL = 64
SURROUND_UM = 8.0
# Chamfer steps, to the side and diagonally, and the parts that one step is divided into for smoothing.
SIDE, DIAGONAL, FINE = 5, 7, 32
MAX_DEPTH_UM = 8.0
# A threshold's worth of stain raises the relief as much as this much depth, which parts nuclei that have no neck.
STAIN_UM = 1.0
SMOOTHING_UM = 0.8
# A summit joins a higher one this near, unless the ground halfway is this much lower.
MERGE_UM = 3.0
DIP_UM = 0.12
# No pixel of a nucleus lies further from its summit, in x or y.
REACH_UM = 13.0
HALO_UM = REACH_UM + MERGE_UM + 3 * SMOOTHING_UM + MAX_DEPTH_UM + SURROUND_UM


def disc(radius_um: float, mpp: float) -> np.ndarray:
    radius = round(radius_um / mpp)
    return (np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius + 0.25).astype(np.uint8)


def contrast(stain: np.ndarray, threshold: float, *, weight: float, mpp: float) -> np.ndarray:
    """Stain in units of LEVEL / threshold, lowered where the surroundings are dark and raised where they are pale."""
    levels = cv2.convertScaleAbs(stain, alpha=LEVEL / threshold)
    side = 2 * round(SURROUND_UM / mpp) + 1
    around = cv2.boxFilter(levels, cv2.CV_32S, (side, side), normalize=False)
    return _subtract(levels, around, round(weight * 2**20 / side**2), round(weight * LEVEL))


def close(mask: np.ndarray, *, gap_um: float, mpp: float) -> np.ndarray:
    """Bridge gaps up to this wide."""
    gap = round(gap_um / mpp)
    square = np.ones((gap + 1, gap + 1), np.uint8)
    # OpenCV does not mirror an even element between the two steps, which would shift the mask.
    return cv2.erode(cv2.dilate(mask, square, anchor=(0, 0)), square, anchor=(gap, gap))


def fill_holes(mask: np.ndarray, *, max_area_um2: float, mpp: float) -> np.ndarray:
    """Fill enclosed holes that are small and compact; long gaps between nuclei stay."""
    _, holes, stats, _ = cv2.connectedComponentsWithStats(1 - mask, connectivity=4)
    corners, sizes, areas = stats[:, :2], stats[:, 2:4], stats[:, 4]
    enclosed = ((corners > 0) & (corners + sizes < mask.shape[::-1]) & (sizes * mpp <= REACH_UM)).all(axis=1)
    filled = enclosed & (areas * mpp**2 <= max_area_um2)
    filled[0] = True
    return filled.view(np.uint8)[holes]


def relief(mask: np.ndarray, levels: np.ndarray, mpp: float) -> np.ndarray:
    """Distance to the edge of a mask of 0s and 1s, plus some stain, smoothed: positive on the mask and 0 off it."""
    depth = chamfer(mask, min(round(MAX_DEPTH_UM / mpp) * SIDE, 255))
    heights = depth * np.uint16(FINE) + levels * np.uint16(round(STAIN_UM / mpp * SIDE * FINE / LEVEL))
    return cv2.GaussianBlur(heights, (0, 0), SMOOTHING_UM / mpp) * mask


def split(
    mask: np.ndarray,
    levels: np.ndarray,
    *,
    mpp: float,
    areas_um2: tuple[float, float],
    markers: np.ndarray | None = None,
) -> tuple[np.ndarray, int]:
    """Cut a mask at its necks. Returns the labels and count of the parts that are of a size, and hold a marker."""
    merge, reach = round(MERGE_UM / mpp), round(REACH_UM / mpp)
    heights, markers = (
        np.pad(picture, merge) for picture in (relief(mask, levels, mpp), mask if markers is None else markers)
    )
    uphill = point_uphill(heights, merge, round(DIP_UM / mpp * SIDE * FINE))
    least, most = (area / mpp**2 for area in areas_um2)
    labels, count = gather(uphill, markers.ravel(), heights.shape[1], reach, least, most)
    return np.ascontiguousarray(labels.reshape(heights.shape)[merge:-merge, merge:-merge]), count


@kernel
def _subtract(levels: np.ndarray, around: np.ndarray, weight: int, offset: int) -> np.ndarray:
    out = np.empty_like(levels)
    for y in range(levels.shape[0]):
        for x in range(levels.shape[1]):
            out[y, x] = min(max(levels[y, x] + offset - (around[y, x] * weight >> 20), 0), 255)
    return out


@kernel
def chamfer(mask: np.ndarray, cap: int) -> np.ndarray:
    height, width = mask.shape
    depth = np.empty((height + 2, width + 2), np.uint8)
    depth[:] = cap
    for y in range(height):
        for x in range(width):
            depth[y + 1, x + 1] = cap * mask[y, x]
    for step in (1, -1):
        for y in range(1, height + 1) if step > 0 else range(height, 0, -1):
            row, before = depth[y], depth[y - step]
            for x in range(width):
                row[x + 1] = min(row[x + 1], before[x + 1] + SIDE, min(before[x], before[x + 2]) + DIAGONAL)
            running = cap
            for i in range(width):
                column = np.uintp(i + 1 if step > 0 else width - i)
                running = min(running + SIDE, row[column])
                row[column] = running
    return depth[1:-1, 1:-1]


@kernel
def point_uphill(heights: np.ndarray, merge: int, dip: int) -> np.ndarray:
    """For each pixel, the flat index of the next on its way up: itself on a summit, and -1 off the mask.

    The heights have a margin of `merge` zeros. Of equal heights, the later pixel counts as higher.
    """
    width, flat = heights.shape[1], heights.reshape(-1)
    uphill = np.empty(len(flat), np.int32)
    for here in range(len(flat)):
        uphill[here] = -1
        if flat[here]:
            best = np.int64(0)
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    there = here + dy * width + dx
                    best = max(best, np.int64(flat[np.uintp(there)]) << 32 | there)
            if best & 0xFFFFFFFF == here:
                for dy in range(-merge, merge + 1):
                    for dx in range(-merge, merge + 1):
                        there, halfway = here + dy * width + dx, here + dy // 2 * width + dx // 2
                        if dy * dy + dx * dx <= merge * merge and flat[halfway] > max(np.int64(flat[here]) - dip, 0):
                            best = max(best, np.int64(flat[there]) << 32 | there)
            uphill[here] = best & 0xFFFFFFFF
    return uphill


@kernel
def gather(
    uphill: np.ndarray, markers: np.ndarray, width: int, reach: int, least: float, most: float
) -> tuple[np.ndarray, int]:
    """Label, for each summit, the 4-connected pixels within reach that climb to it in at most 2 × reach steps."""
    labels, count = np.zeros(len(uphill), np.int32), 0
    summits = np.empty(len(uphill), np.int32)
    for here in range(len(uphill)):
        there, steps = uphill[here], 1
        while there >= 0 and uphill[np.uintp(there)] != there:
            there = uphill[np.uintp(there)] if steps < 2 * reach else -1
            steps += 1
        summits[here] = there
    queue = np.empty(((2 * reach + 1) ** 2, 2), np.int64)
    for summit in range(len(uphill)):
        if uphill[summit] != summit:
            continue
        queue[0, 0], queue[0, 1], summits[summit] = 0, 0, -1
        area, done, marked = 1, 0, False
        while done < area:
            y, x = queue[done, 0], queue[done, 1]
            done += 1
            marked |= markers[summit + y * width + x] > 0
            for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                there = summit + (y + dy) * width + x + dx
                if summits[np.uintp(there)] == summit and max(abs(y + dy), abs(x + dx)) <= reach:
                    queue[area, 0], queue[area, 1], summits[np.uintp(there)] = y + dy, x + dx, -1
                    area += 1
        if marked and least <= area <= most:
            count += 1
            for i in range(area):
                labels[summit + queue[i, 0] * width + queue[i, 1]] = count
    return labels, count

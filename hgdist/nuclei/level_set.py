"""The colour-gradient geodesic active contour: equation 2 of Basavanhally et al. (2013), by gradient descent.

With φ positive inside, κ the curvature of its level lines and n their unit normal, each step adds

    δ(φ) [α (ψ κ + ∇ψ·n) + β ψ] + γ (Δφ − κ)
"""

import cv2
import numpy as np

from hgdist.jit import kernel

# The contour may move this far from where it starts.
BAND_UM = 3.0
# φ starts between plus and minus this, which is also the half-width of δ.
HEIGHT = 2.0
# Stretches of the band closer than this in a row are swept as one, which vectorises better.
GAP_PX = 16


def edge_stop(rgb: np.ndarray, half_speed: float) -> np.ndarray:
    """ψ = 1 / (1 + s), with s = √(λ₊ − λ₋) of the colour structure tensor, in units of `half_speed` levels a pixel."""
    planes = np.stack(cv2.split(cv2.copyMakeBorder(rgb, 1, 1, 1, 1, cv2.BORDER_REPLICATE)))
    return _edge_stop(planes, np.float32(1 / (2 * half_speed)))


def evolve(
    start: np.ndarray, psi: np.ndarray, *, mpp: float, alpha: float, beta: float, gamma: float, iterations: int
) -> np.ndarray:
    """Move the edge of a mask of 0s and 1s, and return φ."""
    side = 2 * round(BAND_UM / mpp) + 1
    band = cv2.morphologyEx(start, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
    ramp = cv2.GaussianBlur(start * np.uint8(16), (3, 3), 0).astype(np.float32)
    phi, psi = (cv2.copyMakeBorder(p, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for p in ((ramp / 8 - 1) * HEIGHT, psi))
    spare, runs, weights = phi.copy(), _runs(band), np.array([alpha, beta, gamma], np.float32)
    for _ in range(iterations):
        _step(phi, spare, psi, band, runs, weights)
        phi, spare = spare, phi
    return phi[1:-1, 1:-1]


@kernel
def _edge_stop(planes: np.ndarray, scale: float) -> np.ndarray:
    psi = np.empty((planes.shape[1] - 2, planes.shape[2] - 2), np.float32)
    for y in range(psi.shape[0]):
        for x in range(psi.shape[1]):
            difference, mixed = np.float32(0), np.float32(0)
            for channel in range(3):
                dx = np.float32(planes[channel, y + 1, x + 2]) - np.float32(planes[channel, y + 1, x])
                dy = np.float32(planes[channel, y + 2, x + 1]) - np.float32(planes[channel, y, x + 1])
                difference += dx * dx - dy * dy
                mixed += (dx + dx) * dy
            gradient = np.sqrt(np.sqrt(difference * difference + mixed * mixed))
            psi[y, x] = np.float32(1) / (np.float32(1) + scale * gradient)
    return psi


@kernel
def _runs(band: np.ndarray) -> np.ndarray:
    """Row, first column and end of the stretches that cover the band."""
    height, width = band.shape
    runs, count = np.empty((height * (width // GAP_PX + 1), 3), np.int64), 0
    for y in range(height):
        end = -GAP_PX
        for x in range(width):
            if band[y, x]:
                if x - end >= GAP_PX:
                    runs[count, 0], runs[count, 1] = y, x
                    count += 1
                end = runs[count - 1, 2] = x + 1
    return runs[:count]


@kernel
def _step(
    phi: np.ndarray, out: np.ndarray, psi: np.ndarray, band: np.ndarray, runs: np.ndarray, weights: np.ndarray
) -> None:
    alpha, beta, gamma = weights[0], weights[1], weights[2]
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for run in range(len(runs)):
        y, first, end = runs[run, 0], runs[run, 1], runs[run, 2]
        above, row, below, result = phi[y, first:], phi[y + 1, first:], phi[y + 2, first:], out[y + 1, first:]
        psi_above, psi_row, psi_below, moves = psi[y, first:], psi[y + 1, first:], psi[y + 2, first:], band[y, first:]
        for x in range(end - first):
            value = row[x + 1]
            dx, dy = half * (row[x + 2] - row[x]), half * (below[x + 1] - above[x + 1])
            dxx, dyy = row[x + 2] + row[x] - value - value, below[x + 1] + above[x + 1] - value - value
            twice_dxy = half * (below[x + 2] - below[x] - above[x + 2] + above[x])
            inverse = one / np.sqrt(dx * dx + dy * dy + np.float32(1e-2))
            nx, ny = dx * inverse, dy * inverse
            # No curve on a pixel grid bends more sharply than one pixel's radius.
            curvature = min(max((dxx * ny * ny - twice_dxy * nx * ny + dyy * nx * nx) * inverse, -one), one)
            pull = half * (nx * (psi_row[x + 2] - psi_row[x]) + ny * (psi_below[x + 1] - psi_above[x + 1]))
            near = max(one - value * value * np.float32(1 / HEIGHT**2), zero)
            delta = near * near * np.float32(15 / 16 / HEIGHT)
            contour = alpha * (psi_row[x + 1] * curvature + pull) + beta * psi_row[x + 1]
            result[x + 1] = value + np.float32(moves[x]) * (delta * contour + gamma * (dxx + dyy - curvature))

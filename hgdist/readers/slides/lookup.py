"""The one kernel of the readers, apart so that slides without a colour profile need no compiler."""

import numpy as np

from hgdist.jit import kernel


@kernel
def look_up(rgb: np.ndarray, table: np.ndarray) -> None:
    """Replace each RGB triple of a flat array with its entry in a flat 256 × 256 × 256 × 3 table."""
    one, two = np.uint64(1), np.uint64(2)  # unsigned indices spare the test for negative ones
    for pixel in range(rgb.size // 3):
        at = np.uint64(3 * pixel)
        entry = np.uint64(3 * (np.int64(rgb[at]) * 65536 + np.int64(rgb[at + one]) * 256 + np.int64(rgb[at + two])))
        rgb[at], rgb[at + one], rgb[at + two] = table[entry], table[entry + one], table[entry + two]

"""Colour deconvolution and stain normalisation, in optical density (base 10) against the slide's own glass."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hgdist.jit import kernel

if TYPE_CHECKING:
    from hgdist.imaging.profile import Profile

Triple = tuple[float, float, float]

# Ruifrok and Johnston (2001).
HEMATOXYLIN: Triple = (0.65, 0.70, 0.29)
EOSIN: Triple = (0.07, 0.99, 0.11)
DAB: Triple = (0.27, 0.57, 0.78)
# Densities are summed as integers in these steps, so that a pixel's value cannot depend on its place in an array.
STEPS = 2048
DENSEST = 3
DARKNESS = np.array([1, 0, -0.6])


@dataclass(frozen=True)
class Stains:
    """How one slide renders its two stains."""

    glass: Triple
    hematoxylin: Triple
    eosin: Triple
    """The second stain's colour as red, green and blue densities: DAB on an IHC slide."""
    strengths: tuple[float, float]
    """The amount of each stain in the most stained tissue."""
    third: Triple | None = None
    """The colour that takes up the rest; by default the one at right angles to both stains."""

    @property
    def basis(self) -> np.ndarray:
        """Unit rows: the two stains, and the colour that neither explains."""
        rows = np.array([self.hematoxylin, self.eosin, self.third or np.cross(self.hematoxylin, self.eosin)])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    @property
    def gains(self) -> np.ndarray:
        """What brings each row of the basis to the standard's strength."""
        gains = np.divide(STANDARD.strengths, self.strengths)
        return np.append(gains, np.sqrt(gains.prod()))


STANDARD = Stains((245.0, 245.0, 245.0), (0.60, 0.72, 0.35), (0.18, 0.87, 0.46), (0.8, 0.4))


def by_channel(pixels: np.ndarray) -> np.ndarray:
    """The same pixels with the channel first. NumPy reduces that axis many times faster than a last one of three."""
    return np.ascontiguousarray(np.moveaxis(pixels, -1, 0))


def density(rgb: np.ndarray, glass: Triple) -> np.ndarray:
    """Optical density of each channel."""
    return np.log10(np.array(glass, np.float32) / np.maximum(rgb, 1))


def normalise(rgb: np.ndarray, profile: "Profile") -> np.ndarray:
    """The pixels as the standard stains would show them; unchanged for IHC, or if the profile was made not to."""
    if not profile.normalises:
        return rgb
    stains = profile.stains
    matrix = np.linalg.inv(stains.basis) * stains.gains @ STANDARD.basis
    return _recolour(_flat(rgb), _tables(stains.glass, matrix), _LIGHT).reshape(rgb.shape)


def hematoxylin(rgb: np.ndarray, profile: "Profile") -> np.ndarray:
    """The amount of hematoxylin in each pixel: 0 on glass and 0.5 to 1.5 in the darkest nuclei, never negative.

    For raw pixels give the slide's profile; for pixels from `normalise` give `profile.normalised`. Both agree.
    """
    weights = np.linalg.inv(profile.stains.basis)[:, 0] * (profile.stains.gains[0] if profile.normalises else 1)
    return _weigh(rgb, profile.glass, weights)


def darkness(rgb: np.ndarray, profile: "Profile") -> np.ndarray:
    """How dark and how blue each pixel is, in optical density; it needs no stain colours.

    For hues from cyan to blue it is -log(V^0.4 (1 - S)) of HSV; towards red it falls to zero and is held there.
    """
    return _weigh(rgb, profile.glass, DARKNESS)


def _weigh(rgb: np.ndarray, glass: Triple, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of each pixel's three densities, never negative."""
    return _project(_flat(rgb), _tables(glass, weights[:, None])[0]).reshape(rgb.shape[:-1])


def _flat(rgb: np.ndarray) -> np.ndarray:
    return np.require(rgb, np.uint8, ["C", "W"]).reshape(-1)


def _tables(glass: Triple, matrix: np.ndarray) -> np.ndarray:
    """What each level of each input channel adds to each output: outputs × inputs × 256."""
    levels = density(np.arange(256.0)[:, None], glass).T
    return np.ascontiguousarray(np.rint(matrix.T[:, :, None] * levels * STEPS), np.int32)


# The level on the standard glass for each density from -1 up.
_LIGHT = np.rint(STANDARD.glass[0] * 10 ** -(np.arange(-STEPS, DENSEST * STEPS) / STEPS)).clip(0, 255).astype(np.uint8)


@kernel
def _project(flat: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty(len(flat) // 3, np.float32)
    for i in range(len(out)):
        total = table[0, flat[3 * i]] + table[1, flat[3 * i + 1]] + table[2, flat[3 * i + 2]]
        out[i] = np.float32(max(total, 0)) * np.float32(1 / STEPS)
    return out


@kernel
def _recolour(flat: np.ndarray, tables: np.ndarray, light: np.ndarray) -> np.ndarray:
    out = np.empty(len(flat), np.uint8)
    for i in range(len(flat) // 3):
        red, green, blue = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        for channel in range(3):
            total = tables[channel, 0, red] + tables[channel, 1, green] + tables[channel, 2, blue]
            out[3 * i + channel] = light[np.uintp(min(max(total + STEPS, 0), len(light) - 1))]
    return out

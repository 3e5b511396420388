"""Small drawn slides whose right answers are known."""

import cv2
import numpy as np

from hgdist.imaging.profile import profile_slide
from hgdist.imaging.pyramid import Pyramid
from hgdist.settings.profile import ProfileSettings

GLASS = (243, 241, 244)
BLUE, PINK, BROWN = np.array([[0.62, 0.72, 0.31], [0.12, 0.93, 0.35], [0.27, 0.57, 0.78]])
PAPER = {"normalise": False, "estimate_stains": False}


def profile_of(rgb, mpp=1.0, stain="he", **settings):
    return profile_slide(Pyramid.from_array(rgb, mpp), ProfileSettings(**settings), stain=stain)


def render(first, second, *, glass=GLASS, colours=(BLUE, PINK), noise=1.0):
    """Beer and Lambert's law for two pictures of stain amounts."""
    light = np.float32(glass) * 10 ** -(np.stack([first, second], axis=-1) @ np.array(colours)).astype(np.float32)
    grain = np.random.default_rng(0).standard_normal(light.shape, np.float32) * noise
    return np.rint(light + grain).clip(0, 255).astype(np.uint8)


def amounts(shape=(800, 800), seed=0):
    """Hematoxylin in nuclei of 8 µm and eosin in mottled stroma between them, at 1 µm/px."""
    random = np.random.default_rng(seed)
    nuclei = cv2.dilate(
        (random.random(shape) < 0.003).astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    )
    mottle = cv2.GaussianBlur(random.standard_normal(shape), (0, 0), 2)
    return 0.8 * nuclei, (1 - nuclei) * (0.3 + 0.4 * mottle).clip(0.05)


def section(*, strength=1.0, **options):
    """A square of tissue from 200 to 600 µm, 0.16 mm², on 800 µm of glass."""
    inside = np.pad(np.ones((400, 400)), 200)
    return render(*(picture * inside * strength for picture in amounts()), **options)


def share(profile, top, left, bottom, right):
    """How much of a rectangle in microns is tissue."""
    return profile.tissue.area_um2(left, top, right, bottom) / ((bottom - top) * (right - left))

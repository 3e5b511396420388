"""Made-up pictures without nuclei, of what labelled tissue seldom shows: glass, dust, pen and fat."""

import cv2
import numpy as np

from hgdist.nuclei.training.samples import FINER, Sample

SIDE = 256
# Optical densities of red, green and blue.
INKS = np.array([[2.5, 2.5, 2.5], [2.4, 1.4, 0.3], [2.2, 0.6, 1.2], [0.2, 2.0, 1.8], [1.6, 1.8, 0.6]], np.float32)
EOSIN = np.array([0.25, 1.0, 0.45], np.float32)


def make_blanks(count: int, seed: int) -> list[Sample]:
    random = np.random.default_rng(seed)
    labels, types = np.zeros((SIDE * FINER, SIDE * FINER), np.int32), np.empty(0, np.int8)
    kinds = (_dust, _pen, _fat, _pen)
    return [Sample(_on_glass(kinds[index % len(kinds)](random), random), labels, types) for index in range(count)]


def _on_glass(density: np.ndarray, random: np.random.Generator) -> np.ndarray:
    glass = random.uniform(190, 245) + random.uniform(-12, 12, 3)
    mottle = _clouds(random, random.uniform(1, 10))[..., None] * random.uniform(0, 4)
    return np.clip(glass * np.exp(-density) + mottle, 0, 255).astype(np.uint8)


def _clouds(random: np.random.Generator, size: float) -> np.ndarray:
    """Smooth noise of unit spread."""
    noise = cv2.GaussianBlur(random.standard_normal((SIDE, SIDE), np.float32), (0, 0), size)
    return noise / noise.std()


def _dust(random: np.random.Generator) -> np.ndarray:
    """Grey specks, in focus or not."""
    specks = (_clouds(random, random.uniform(1.5, 6)) > random.uniform(2, 3.5)).astype(np.float32)
    return cv2.GaussianBlur(specks, (0, 0), random.uniform(0.5, 5))[..., None] * random.uniform(0.1, 2) * np.ones(3)


def _pen(random: np.random.Generator) -> np.ndarray:
    """Uneven ink that breaks into drops at its edge."""
    cover = _clouds(random, 40) + _clouds(random, random.uniform(1.5, 6)) * random.uniform(0, 0.8)
    stroke = cv2.GaussianBlur((cover > random.uniform(-1, 1)).astype(np.float32), (0, 0), random.uniform(0.7, 6))
    thickness = np.exp(_clouds(random, random.uniform(1, 8)) * random.uniform(0, 0.4)) * random.uniform(0.3, 1.3)
    return (stroke * thickness)[..., None] * random.choice(INKS) * random.uniform(0.8, 1.2, 3)


def _fat(random: np.random.Generator) -> np.ndarray:
    """Thin pink walls between empty cells."""
    centres = random.uniform(0, SIDE, (random.integers(5, 25), 2, 1, 1))
    places = np.indices((SIDE, SIDE)) + 4 * np.stack([_clouds(random, 15), _clouds(random, 15)])
    first, second = np.sort(np.linalg.norm(places - centres, axis=1), axis=0)[:2]
    walls = np.exp(-(((second - first) / random.uniform(1.5, 5)) ** 2) + 0.3 * _clouds(random, 4))
    return walls[..., None] * EOSIN * random.uniform(0.2, 1)

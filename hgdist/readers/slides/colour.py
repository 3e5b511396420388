"""From a file's samples to sRGB bytes: bit depth, palettes, CMYK, ICC profiles and transparency."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import imagecodecs
import numpy as np

from hgdist.errors import SlideError
from hgdist.readers.slides.slide import GLASS

Model = Literal["rgb", "cmyk", "grey", "inverted grey", "palette"]
Alpha = Literal["straight", "premultiplied"] | None

CHANNELS = {"rgb": 3, "cmyk": 4, "grey": 1, "inverted grey": 1, "palette": 1}
ALL_COLOURS = 256**3
BAND_PIXELS = 2**19
FLUOROPHORES = re.compile(
    r"dapi|hoechst|fitc|tritc|alexa|opal|atto|draq|texas|cherry|fluor|[gyrc]fp|\bcy ?\d|\baf ?\d{3}", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Colours:
    """How to read the samples of one image."""

    model: Model = "rgb"
    bits: int = 8
    alpha: Alpha = None
    """The kind of the sample after the colour samples, if it is opacity."""
    palette: np.ndarray | None = None
    profile: bytes | None = None
    pixels: int = 0
    """The size of the whole image, which decides whether a table of all colours pays."""

    @property
    def is_colour(self) -> bool:
        if self.palette is not None:  # a grey or single-dye look-up table is not colour
            return bool(np.ptp(self.palette, axis=1).any() and self.palette.any(axis=0).all())
        return self.model in ("rgb", "cmyk")

    @cached_property
    def icc(self) -> str:
        """What is done about the profile. It is named by a digest, since its description is free text."""
        if not self.profile or not self.is_colour:
            return ""
        name = f"profile {hashlib.sha256(self.profile).hexdigest()[:12]}"
        if self.profile[16:20] in {b"RGB ", b"CMYK", b"GRAY"} - {b"CMYK" if self.model == "cmyk" else b"RGB "}:
            return f"ignored: {name} is for another colour model"
        steps = np.linspace(0, 255, 18).astype(np.uint8)
        probe = np.stack(np.meshgrid(*[steps] * (4 if self.model == "cmyk" else 3)), axis=-1)
        probe = probe.reshape(len(steps), -1, probe.shape[-1])
        try:
            change = _transform(probe, self.profile).astype(int) - probe[..., :3]
        except imagecodecs.CmsError:
            raise SlideError(
                "its ICC colour profile is damaged. Export the image again, or remove the profile."
            ) from None
        return f"already sRGB: {name}" if np.abs(change).max() <= 1 else f"converted to sRGB from {name}"

    def to_srgb(self, samples: np.ndarray) -> np.ndarray:
        """Rows × columns × samples as sRGB on white glass. The input may be overwritten."""
        if self.model == "rgb" and samples.dtype == np.uint8 and samples.shape[2] == 3 and self.bits == 8:
            return self._apply_profile(np.ascontiguousarray(samples))
        rgb = np.empty((*samples.shape[:2], 3), np.uint8)
        rows = max(1, BAND_PIXELS // samples.shape[1])
        for top in range(0, len(rgb), rows):  # in bands, to keep the wider intermediates small
            rgb[top : top + rows] = self._convert(samples[top : top + rows])
        return rgb

    def _convert(self, samples: np.ndarray) -> np.ndarray:
        if self.palette is not None:
            return self._apply_profile(self.palette.take(samples[..., 0], axis=0, mode="clip"))
        count = CHANNELS[self.model]
        values = self._to_bytes(samples[..., : count + bool(self.alpha)])
        colour, opacity = np.ascontiguousarray(values[..., :count]), values[..., count:]
        if self.model == "cmyk" and not self._converts:
            colour = _scale(255 - colour[..., :3], 255 - colour[..., 3:])
        colour = 255 - colour if self.model == "inverted grey" else self._apply_profile(colour)
        if not opacity.size or opacity.min() == 255:
            return colour
        covered = np.minimum(colour, opacity) if self.alpha == "premultiplied" else _scale(colour, opacity)
        return covered + (GLASS - opacity)

    def _to_bytes(self, samples: np.ndarray) -> np.ndarray:
        if self.bits == 8 and samples.dtype == np.uint8:
            return samples
        if int(samples.max()) >> self.bits:
            raise SlideError(f"its values exceed the {self.bits} bits that it declares. Export it as 8-bit RGB.")
        if self.bits < 8:
            return (samples.astype(np.uint16) * 255 // (2**self.bits - 1)).astype(np.uint8)
        return (samples >> (self.bits - 8)).astype(np.uint8)

    @property
    def _converts(self) -> bool:
        return self.icc.startswith("converted")

    def _apply_profile(self, colour: np.ndarray) -> np.ndarray:
        if not (self.profile and self._converts):
            return colour
        if self.model == "cmyk" or self.pixels < ALL_COLOURS:
            return _transform(colour, self.profile)
        from hgdist.readers.slides.lookup import look_up

        look_up(colour.reshape(-1), _table(self.profile))
        return colour


def check_sample_type(dtype: np.dtype | None) -> None:
    if dtype is None or dtype.kind not in "ub" or dtype.itemsize > 2:
        raise SlideError(
            f"its samples are {dtype or 'of no known type'}, not brightfield colour. Export 8- or 16-bit RGB."
        )


def names_fluorophore(channel_names: Iterable[str | None]) -> bool:
    return any(FLUOROPHORES.search(name or "") for name in channel_names)


def rgb_order(display_colours: list[str]) -> list[int]:
    """Which of three channels are red, green and blue: by their hexadecimal colours if those say, else as stored."""
    primaries = ["FF0000", "00FF00", "0000FF"]
    return (
        [display_colours.index(each) for each in primaries] if sorted(display_colours) == primaries[::-1] else [0, 1, 2]
    )


def _scale(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    return ((values.astype(np.uint16) * by + 127) // 255).astype(np.uint8)


def _transform(colour: np.ndarray, profile: bytes) -> np.ndarray:
    return imagecodecs.cms_transform(
        colour,
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="cmyk" if colour.shape[2] == 4 else "rgb",
        outcolorspace="rgb",
        planar=False,
        intent=imagecodecs.CMS.INTENT.PERCEPTUAL,
    )


@lru_cache(maxsize=1)
def _table(profile: bytes) -> np.ndarray:
    """Little CMS's answer for every 8-bit colour (50 MB). Looking it up is as exact and several times faster."""
    table = np.empty((256, 256, 256, 3), np.uint8)
    levels = np.arange(256, dtype=np.uint8)
    table[..., 0], table[..., 1], table[..., 2] = levels[:, None, None], levels[:, None], levels
    for part in table.reshape(8, -1, 256, 3):
        part[:] = _transform(part, profile)
    return table.reshape(-1)

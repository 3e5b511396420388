"""Settings for the per-nucleus and HER2 tile features."""

from pydantic import Field

from hgdist.settings.base import Section


class MorphometrySettings(Section):
    levels: int = Field(32, ge=2, le=128)
    """Grey levels of the co-occurrence and run-length matrices, spread evenly over each channel's fixed range."""
    max_blue_ratio: float = Field(512, ge=1, le=25600)
    """The top of the blue ratio's range. Higher values take the last grey level."""
    max_hematoxylin: float = Field(2, ge=0.01, le=10)
    """The top of hematoxylin's range, in optical density. Higher values take the last grey level."""


class Her2Settings(Section):
    tile_px: int = Field(512, ge=32, le=4096)
    """The side of a tile, in pixels at the study's resolution."""
    min_roi_share: float = Field(0.4, ge=0, le=1)
    """A tile counts when this share of it is region of interest or the nuclei within that."""
    min_hue: int = Field(-20, ge=-60, le=20)
    """DAB brown starts at this hue, in degrees from red."""
    max_hue: int = Field(60, ge=20, le=60)
    """DAB brown ends at this hue."""
    min_chroma: int = Field(16, ge=0, le=255)
    """A stained pixel's channels span at least this many levels. Black pigment and shadow have a hue only by noise."""
    nucleus_saturation: float = Field(0.1, ge=0, le=1)
    """Blue pixels more saturated than this are nuclei, and no part of the region of interest."""
    max_nuclear_share: float = Field(0.5, ge=0, le=0.95)
    """Nuclei take at most this share of the tissue out of a percentage's base, however heavy the counterstain."""
    clear_transmission: float = Field(0.94, ge=0.5, le=1)
    """A pixel is clear when every channel passes more than this share of the glass's light."""
    gap_um: float = Field(12, ge=1, le=200)
    """The side of the smallest square that can be glass, fat or lumen."""
    max_gap_darkness: float = Field(0.03, ge=0, le=0.5)
    """Such a square takes at most this share of the light, counting pixels that are not clear as black."""

"""Settings for the slide profile and the classical segmenters."""

from pydantic import Field

from hgdist.settings.base import Section


class ProfileSettings(Section):
    normalise: bool = True
    """Bring H&E slides to one standard stain colour and strength before measuring. IHC is never normalised."""
    estimate_stains: bool = True
    """Take the hematoxylin and eosin colours from the slide. Otherwise use Ruifrok and Johnston's."""
    min_roughness: float = Field(0.012, ge=0, le=1)
    """Pale tissue differs from glass by its grain: the least mean step in optical density between points 4 µm apart."""
    solid_density: float = Field(0.15, gt=0, le=3)
    """Whatever is this much denser than the glass is not glass, however smooth."""
    max_gap_um: float = Field(24, ge=0, le=200)
    """Gaps up to this wide count as tissue."""
    max_hole_um2: float = Field(2500, ge=0, le=1e6)
    """Enclosed holes up to this area count as tissue."""
    min_focus: float = Field(0.5, ge=0, le=5)
    """Tissue whose ratio of fine to coarse detail is lower is left out as blurred. 0 keeps it all."""
    min_pen_width_um: float = Field(72, ge=8, le=1e5)
    """Ink-coloured marks at least this wide are left out as pen. A very large value keeps them."""
    max_dust_um2: float = Field(10000, ge=0, le=1e7)
    """Faint or grey specks on the glass up to this area are left out as dust."""


class CgacSettings(Section):
    pass


class HsvSettings(Section):
    pass

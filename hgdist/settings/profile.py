"""Settings for the slide profile and the classical segmenters."""

from typing import Annotated

from pydantic import Field

from hgdist.settings.base import Section

Degrees = Annotated[float, Field(ge=0, le=360)]


class ProfileSettings(Section):
    normalise: bool = True
    """Bring H&E slides to one standard stain colour and strength before measuring. IHC is never normalised."""
    estimate_stains: bool = True
    """Take the hematoxylin and eosin colours from the slide. Otherwise use Ruifrok and Johnston's."""
    min_roughness: float = Field(0.0013, ge=0, le=0.4)
    """Tissue has grain and glass has none: the least optical density by which 4 µm pixels differ from those around."""
    min_density: float = Field(0.01, ge=0, le=3)
    """Tissue is at least this much denser than the glass, in some colour channel."""
    solid_density: float = Field(0.15, gt=0, le=3)
    """Whatever is this much denser than the glass is not glass, however smooth."""
    max_gap_um: float = Field(16, ge=0, le=200)
    """Gaps up to this wide count as tissue."""
    max_hole_um2: float = Field(2500, ge=0, le=1e6)
    """Enclosed holes up to this area count as tissue."""
    min_focus: float = Field(0.6, ge=0, le=5)
    """Tissue whose ratio of fine to coarse detail is lower is left out as blurred. 0 keeps it all."""
    min_pen_width_um: float = Field(72, ge=8, le=5000)
    """Ink-coloured marks at least this wide are left out as pen."""
    max_dust_um2: float = Field(10000, ge=0, le=1e7)
    """Faint or grey specks on the glass up to this area are left out as dust."""
    min_nuclear_contrast: float = Field(0.07, gt=0, le=1)
    """Nuclei hold at least this much more hematoxylin than the background, so that bare stroma yields none."""
    piece_gap_um: float = Field(200, ge=0, le=5000)
    """Fragments closer than this are one piece of tissue."""
    min_piece_mm2: float = Field(0.05, ge=0, le=100)
    """Smaller crumbs belong to the nearest piece."""


class CgacSettings(Section):
    mpp: float = Field(1.0, ge=0.25, le=2)
    """The working resolution."""
    threshold_factor: float = Field(1.2, gt=0, le=3)
    """Nuclei are detected above this multiple of the slide's hematoxylin threshold."""
    start_factor: float = Field(1.05, gt=0, le=3)
    """The contour starts around eroded hematoxylin above this multiple of that threshold."""
    surround_weight: float = Field(0.3, ge=0, le=0.9)
    """How far both thresholds follow the mean hematoxylin within 8 µm. 0 is one threshold for the whole slide."""
    opening_um: float = Field(1.0, ge=0, le=4)
    """The radius of the opening and of the erosion."""
    dome: float = Field(0.6, ge=0, le=3)
    """How much lower the rim of their element is than its centre, as a share of the threshold. 0 is a flat disc."""
    edge_gradient: float = Field(8, gt=0, le=255)
    """The colour gradient, in levels per µm, that halves the contour's speed."""
    length_weight: float = Field(1.0, ge=0, le=5)
    """α: draws the contour to edges and keeps it smooth."""
    balloon_weight: float = Field(1.0, ge=-5, le=5)
    """β: pushes the contour outwards."""
    distance_weight: float = Field(0.1, ge=0, le=0.25)
    """γ: keeps the level set close to a distance function."""
    iterations: int = Field(6, ge=0, le=50)
    """Steps of the level set. The halo grows with them."""
    min_area_um2: float = Field(7, ge=0)
    """Smaller objects are dropped."""
    max_area_um2: float = Field(400, gt=0)
    """Larger objects are dropped."""
    lymphocyte_area_um2: float = Field(35, ge=0)
    """Nuclei under this area that are also dark are typed `other`."""
    lymphocyte_darkness: float = Field(1.8, ge=0)
    """Dark means a mean hematoxylin of this multiple of the slide's threshold."""
    fibroblast_elongation: float = Field(2.5, ge=1)
    """Nuclei this many times as long as wide are typed `other`."""


class HsvSettings(Section):
    mpp: float = Field(0.5, ge=0.2, le=1)
    """The working resolution."""
    threshold_factor: float = Field(1.0, gt=0, le=3)
    """Nuclei are darker than this multiple of the slide's threshold."""
    surround_weight: float = Field(0.45, ge=0, le=0.9)
    """How far the threshold follows the mean darkness within 8 µm. 0 is one threshold for the whole slide."""
    min_saturation: float = Field(0.03, ge=0, le=1)
    """Greyer pixels are not nuclei."""
    hues: tuple[Degrees, Degrees] = (120, 360)
    """The lowest and highest hue of nuclei, in degrees."""
    max_hole_um2: float = Field(50, ge=0, le=250)
    """Holes up to this area are filled."""
    closing_um: float = Field(0.5, ge=0, le=3)
    """The closing bridges gaps up to this wide."""
    opening_um: float = Field(0.5, ge=0, le=3)
    """The radius of the opening before it, which cuts off threads."""
    min_area_um2: float = Field(12.5, ge=0)
    """Smaller objects are dropped."""
    max_area_um2: float = Field(250, gt=0)
    """Larger objects are dropped."""

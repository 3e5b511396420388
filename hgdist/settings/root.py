"""All settings of a run. A study lays its own defaults over these."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from hgdist.settings.base import Section
from hgdist.settings.cohort import Columns, Regions
from hgdist.settings.grade import ArchitectureSettings, TextureSettings
from hgdist.settings.learn import CvSettings, GradeModelSettings, Her2ModelSettings, LassoSettings
from hgdist.settings.net import NetSettings
from hgdist.settings.profile import CgacSettings, HsvSettings, ProfileSettings
from hgdist.settings.tiles import Her2Settings, MorphometrySettings

Mpp = Annotated[float, Field(ge=0.05, le=50)]


class FovSettings(Section):
    sizes_um: tuple[Annotated[int, Field(ge=50, le=16000)], ...] = Field((4000, 2000, 1000, 500, 250), min_length=1)
    """Sides of the fields of view. Each is a multiple of the smallest and divides the largest."""
    min_nuclei: int = Field(10, ge=1)
    """A FOV counts when it holds this many analysed nuclei."""
    min_tissue_share: float = Field(0.25, ge=0, le=1)
    """A FOV counts when it holds this share of the tissue of the slide's fullest FOV of its size."""

    @model_validator(mode="after")
    def _sizes_nest(self) -> Self:
        sizes = self.sizes_um
        if len(set(sizes)) < len(sizes) or any(size % min(sizes) or max(sizes) % size for size in sizes):
            raise ValueError("sizes_um must differ, and each must be a multiple of the smallest and divide the largest")
        return self


class MultiResolutionSettings(Section):
    enabled: bool = False
    """Also run the grading paper's multi-resolution classifier. It segments and measures each slide again."""
    resolutions: tuple[PositiveFloat, ...] = (0.25, 0.5, 1.0, 2.0, 4.0)
    """Microns per pixel. Those that some slide of the cohort is too coarse for are left out."""
    size_um: int = Field(1000, ge=50, le=16000)
    """The side of its fields of view."""


class Settings(Section):
    study: str = "grade"
    """`grade`, `dcis` or `her2`."""
    preset: Literal["best", "paper"] = "best"
    """`paper` follows the published method step for step."""
    label: str = "grade"
    """The cohort column to predict."""
    mpp: Mpp | None = None
    """Microns per pixel of slides that do not state it."""
    resolution: Mpp = 1.0
    """Microns per pixel at which features are measured."""
    method: str = "cgac"
    """The segmenter: `net`, `cgac`, `hsv`, `labels` or `module:function`."""
    label_images: str | None = None
    """For the method `labels`: the folder that holds `<id>.labels.tif` for each slide, on the slide's pixel grid."""
    whole_slide_mm2: PositiveFloat | None = None
    """An image larger than this is a whole slide, and is refused unless it has a `roi`."""
    validate_on: str | None = None
    """`COLUMN=VALUE` or `COLUMN!=VALUE`: these patients are held out as an external test set."""
    feature_columns: tuple[str, ...] = ()
    """For `evaluate`: the columns to use, as names or patterns such as `Mean_*`. Default: every numeric one."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the folds, the sampling and the forests."""
    chunk_px: int = Field(2048, ge=128, le=8192)
    """The side of a task's chunk, in the segmenter's pixels."""

    columns: Columns = Columns()
    regions: Regions = Regions()
    profile: ProfileSettings = ProfileSettings()
    cgac: CgacSettings = CgacSettings()
    hsv: HsvSettings = HsvSettings()
    net: NetSettings = NetSettings()
    fov: FovSettings = FovSettings()
    architecture: ArchitectureSettings = ArchitectureSettings()
    texture: TextureSettings = TextureSettings()
    multi_resolution: MultiResolutionSettings = MultiResolutionSettings()
    morphometry: MorphometrySettings = MorphometrySettings()
    her2: Her2Settings = Her2Settings()
    cv: CvSettings = CvSettings()
    forest: GradeModelSettings = GradeModelSettings()
    lasso: LassoSettings = LassoSettings()
    scoring: Her2ModelSettings = Her2ModelSettings()

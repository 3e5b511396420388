"""Settings for the grading features."""

from pydantic import Field, field_validator

from hgdist.settings.base import Section


class ArchitectureSettings(Section):
    trim: bool = True
    """Drop triangles, edges and cells that cross glass or leave the region, and correct neighbours at edges.
    Without it, as in the paper, the features also measure the specimen's shape."""


class TextureSettings(Section):
    window: int = Field(3, ge=3, le=7)
    """The side, in pixels, of the window that gives each nuclear pixel its co-occurrence matrix: 3, 5 or 7."""
    levels: int = Field(64, ge=2, le=128)
    """Grey levels over each channel's whole range."""

    @field_validator("window")
    @classmethod
    def _has_a_centre(cls, window: int) -> int:
        if window % 2 == 0:
            raise ValueError("must be 3, 5 or 7")
        return window

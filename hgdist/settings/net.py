"""Settings for the learned segmenter."""

from pydantic import Field

from hgdist.settings.base import Section


class NetSettings(Section):
    weights: str | None = None
    """A file made by `python -m hgdist.nuclei.training`. Default: the weights that come with hgdist."""
    centre_threshold: float = Field(0.5, gt=0, lt=1)
    """A peak of the network's centre map must reach this to be a nucleus. Lower finds more, and fainter, nuclei."""
    outline_threshold: float = Field(0.4, gt=0, lt=1)
    """A pixel is nuclear from this probability. Lower gives wider outlines."""
    min_area_um2: float = Field(4.0, ge=0, le=100)
    """Smaller nuclei are dropped."""
    max_radius_um: float = Field(11.0, ge=2, le=30)
    """No outline reaches further than this from its peak, along either axis."""
    vote_um: float = Field(3.5, ge=1, le=10)
    """Each pixel votes for a centre, and joins the nearest peak within this distance of its vote."""
    merge_um: float = Field(3.0, ge=0, le=10)
    """A peak gives way to a higher one this near, along both axes, if both vote for places within half of it."""
    max_drift_um: float = Field(3.5, ge=1, le=10)
    """A nucleus whose centroid is further than this from its peak, along either axis, is dropped."""

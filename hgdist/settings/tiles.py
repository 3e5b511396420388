"""Settings for the per-nucleus and HER2 tile features."""

from hgdist.settings.base import Section


class MorphometrySettings(Section):
    pass


class Her2Settings(Section):
    pass

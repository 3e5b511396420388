"""Settings for the slide profile and the classical segmenters."""

from hgdist.settings.base import Section


class ProfileSettings(Section):
    pass


class CgacSettings(Section):
    pass


class HsvSettings(Section):
    pass

"""Settings for the grading features."""

from hgdist.settings.base import Section


class ArchitectureSettings(Section):
    pass


class TextureSettings(Section):
    pass

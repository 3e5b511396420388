"""Settings for the learned segmenter."""

from hgdist.settings.base import Section


class NetSettings(Section):
    pass

"""Settings for cohort tables and annotations."""

from hgdist.settings.base import Section


class Columns(Section):
    pass


class Regions(Section):
    pass

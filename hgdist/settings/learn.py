"""Settings for cross-validation and the classifiers."""

from hgdist.settings.base import Section


class CvSettings(Section):
    pass


class GradeModelSettings(Section):
    pass


class LassoSettings(Section):
    pass


class Her2ModelSettings(Section):
    pass

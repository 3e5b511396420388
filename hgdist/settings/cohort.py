"""Settings for cohort tables and annotations."""

from hgdist.settings.base import Section


class Columns(Section):
    slide: str | None = None
    """The header of the slides' paths, if it is not one of the usual ones."""
    id: str | None = None
    """The header of the slides' ids."""
    patient: str | None = None
    """The header of the patients' ids."""
    case: str | None = None
    """The header that tells a patient's lesions apart."""
    site: str | None = None
    """The header of the hospital or scanner."""
    mpp: str | None = None
    """The header of the microns per pixel."""
    roi: str | None = None
    """The header of the annotation files' paths."""
    labels_patient: str | None = None
    """The header of the patients' ids in the `--labels` table, if it differs from the cohort's."""
    sheet: str | None = None
    """The sheet to read, where several sheets of a workbook could be the table."""
    tcga_diagnostic_only: bool = True
    """Leave out the slides whose TCGA barcode says frozen or normal."""


class Regions(Section):
    classes: tuple[str, ...] = ()
    """The annotation classes to analyse. Default: every class but the ignored ones."""
    ignore: tuple[str, ...] = ("Ignore*", "Exclude", "Exclusion")
    """The annotation classes that are cut out of the others. The `*` is part of QuPath's name, not a pattern."""

"""Microns per pixel: units, which stated scales to trust, and whose word counts."""

import math

from hgdist.errors import SlideError
from hgdist.readers.slides.slide import Header

Scale = tuple[float, float] | None

PLAUSIBLE_MPP = (0.05, 50.0)  # screen and print defaults up to 500 dpi lie above this range
PRINTER_DPI = (600, 720, 1000, 1200, 1440, 2400, 4800)
SQUARE_TOLERANCE = 0.01
MICRONS = {
    name: microns
    for microns, names in {
        1e-6: "pm picometer",
        1e-4: "å angstrom",
        1e-3: "nm nanometer nanometre",
        1.0: r"µm μm um \u00b5m micron microns micrometer micrometre",
        1e3: "mm millimeter millimetre",
        1e4: "cm centimeter centimetre",
        25400.0: "in inch",
        1e6: "m meter metre",
    }.items()
    for name in names.split()
}


def to_microns(length: float | str | None, unit: str | None) -> float:
    """A length in microns, or NaN if it or its unit is unknown."""
    try:
        return float(str(length).replace(",", ".")) * MICRONS[str(unit).lower()]
    except (KeyError, ValueError):
        return math.nan


def from_density(pixels: float, unit: str | None) -> float:
    """Microns per pixel from pixels per unit."""
    return to_microns(1 / pixels, unit) if pixels else math.nan


def state(x: float, y: float) -> Scale:
    """A file's x and y scales, without the rounding noise of their units, or None if it gives none."""
    return (float(f"{x:.9g}"), float(f"{y:.9g}")) if 0 < x < math.inf and 0 < y < math.inf else None


def trust(stated: Scale) -> float | None:
    if stated and _is_measured(stated) and math.isclose(*stated, rel_tol=SQUARE_TOLERANCE):
        return sum(stated) / 2
    return None


def choose_scale(header: Header, *, given: float | None, fallback: float | None) -> float:
    """The cohort's `mpp` column wins, then the file, then `--mpp`. Nothing is guessed."""
    if given is not None and not math.isnan(given):
        return given
    if header.mpp is not None:
        return header.mpp
    stated = header.stated_mpp
    if stated and _is_measured(stated):
        raise SlideError(
            f"Its pixels are not square: {stated[0]:g} by {stated[1]:g} µm. Resample the image or, if the file is "
            "wrong, give the true scale in the cohort's `mpp` column; --mpp is only for slides that state none."
        )
    if fallback is not None:
        return fallback
    problem = "The file states no usable scale"
    if stated:
        problem = f"The file's scale, {stated[0]:.4g} µm per pixel ({25400 / stated[0]:,.0f} dpi), is no microscope's"
    raise SlideError(f"{problem}. Give the microns per pixel with --mpp or in the cohort's `mpp` column.")


def _is_measured(stated: tuple[float, float]) -> bool:
    low, high = PLAUSIBLE_MPP
    return all(
        low <= mpp <= high and not any(math.isclose(25400 / mpp, dpi, rel_tol=1e-3) for dpi in PRINTER_DPI)
        for mpp in stated
    )

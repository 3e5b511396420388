"""What an analysis is given and what it gives back, with the columns of every table.

A task is `<class>_vs_<class>`, of which the second is the positive one, or `all_classes`. A protocol is `patient`
(cross-validated), `external` (held out) or `paper` (the publication's more generous figure). A value that does not
apply is NaN. A table that does not apply is absent from `Findings.tables`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

    from hgdist.features.feature import Feature
    from hgdist.learn.model import Model


@dataclass
class Measured:
    """What the pipeline hands to an analysis."""

    slides: pd.DataFrame
    """One row a slide: slide (its id), patient, case, the label (may be missing), and perhaps site, roi, pixels (a
    digest of the slide's content), tissue_pieces (HER2: how many, with or without tiles) and other cohort columns."""
    rows: dd.DataFrame
    """FOVs (slide, size_um, x_um, y_um), tiles (slide, piece, x_um, y_um) or cases (case), with their features. A
    slide never spans partitions. From a feature table, only slide or case is needed."""
    features: tuple[Feature, ...]
    """The columns of `rows` that a model may use."""
    resolutions: dd.DataFrame | None = None
    """For the multi-resolution classifier: like `rows`, with a column mpp."""
    origin: Literal["hgdist", "table"] = "hgdist"


@dataclass
class Findings:
    metrics: pd.DataFrame
    """One row for each task, features and protocol; the first is the headline.

    task, features, protocol, headline (bool), n (cases; tiles for HER2's `paper`), patients
    auc, auc_sd (over repeats; no interval), auc_low, auc_high (95%), p_value (against 0.5), permutation_p,
    within_site_auc; for `all_classes`, auc is the mean over pairs of classes
    accuracy, accuracy_sd, accuracy_low, accuracy_high, balanced_accuracy, brier
    sensitivity, specificity (two classes); kappa, kappa_low, kappa_high (quadratic weights if classes are ordered)

    features, in every study: site (the site-only baseline)
        grade: combined (headline), architecture, texture; `<set>_multi_resolution`; `<set>_joined` (both averaged)
        dcis: all (headline); shape, intensity, texture; `channel_<name>`
        her2: all (headline: logistic regression), svm, every_tile (logistic, without the focal rule)
    """
    predictions: pd.DataFrame
    """One row a slide: slide, patient, case, label, predicted (missing if withheld), `p_<class>` for each class,
    source (`cross-validation`: out of fold, averaged over repeats; `external`; `unlabelled`; `left out`) and
    note (why a score is withheld, that 2+ is equivocal, or empty)."""
    selected_features: pd.DataFrame
    """task, features, size_um, rank (from 1), feature, family, channel, meaning, frequency (share of folds that chose
    it), weight (per standard deviation), class (whose weight it is). Grade gives size_um and no weight."""
    model: Model
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Every study:
    cases         case, patient, label, predicted, `p_<class>`, source, note
    roc           task, features, protocol, fpr, tpr, tpr_sd: the mean curve over repeats, for two-class tasks
    comparisons   task, features, against, difference (of AUC: features minus against), low, high, p_value
    confusion     task, features, protocol, actual, predicted, n (mean over repeats); classes come in their order
    classes       task, features, protocol, class, precision, recall, f1, n
    calibration   task, features, protocol, class, predicted, observed, n: one row a bin, headline features only
    sites         site, class, n (cases)
    folds         task, repeat, case, patient, fold

    Grade and HER2, where rows have positions:
    row_scores    slide, label, x_um, y_um, size_um (grade) or piece (HER2), `p_<class>`, shown_as (`worst mistake`
                  or `most confident`): out-of-fold scores of every FOV or tile of up to 12 slides

    Grade:
    sizes         task, features, size_um, auc, auc_sd, auc_low, auc_high, n: each FOV size alone
    resolutions   the same with mpp for size_um
    cumulative    task, features, rank, accuracy, accuracy_sd, auc, auc_sd: the consensus on the first `rank` features
    balance       task, features, balance (`equal`, `natural`, `undersampled`), auc, auc_sd, accuracy, sensitivity,
                  specificity

    DCIS:
    lambda_path   task, features, lambda, auc, auc_se, active (count), best (bool), one_se (bool)

    HER2 (percentages are of pixels, not of cells):
    pieces        slide, piece, tiles, curve_area (mean), focal_curve_area (most stained tiles), predicted, withheld
    curves        label, saturation, mean, low, high (quartiles over tiles): the characteristic curve in percent
    tiles         label, slide, curve_area, connectedness, entropy, energy, and `slope_<k>`, `intercept_<k>` for LBP bin
                  k: a seeded sample of at most 500 tiles a class
    curve_points  points, accuracy, accuracy_sd (by patient), tile_accuracy (the paper's split): the curve alone
    lbp_similarity   first, second (`U0` to `U7`), similarity (0 to 1)
    costs         classifier (`logistic`, `svm`), cost, accuracy, accuracy_sd
    """
    caveats: list[str] = field(default_factory=list)
    """Whole sentences, the gravest first."""


@dataclass
class Predictions:
    slides: pd.DataFrame
    """slide, patient, case, predicted (missing if withheld), `p_<class>`, trained_on (bool), distance (from the
    training data, in standard deviations), far (bool), note."""
    cases: pd.DataFrame
    """case, patient, predicted, `p_<class>`, note."""
    rows: dd.DataFrame
    """The identifying columns of `Measured.rows` and `p_<class>`, for each FOV, tile or case."""
    flags: pd.DataFrame
    """slide, reason: one row for each slide that was trained on, lies far from the training data or is withheld."""

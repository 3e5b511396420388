"""Settings for cross-validation and the classifiers."""

from typing import Annotated, Literal

from pydantic import Field

from hgdist.settings.base import Section

Cost = Annotated[float, Field(ge=1e-4, le=1e4)]


class CvSettings(Section):
    repeats: int = Field(20, ge=1, le=1000)
    """How often cross-validation is repeated with new folds."""
    folds: int = Field(3, ge=2, le=100)
    """Folds a repeat. A class needs at least this many patients."""
    inner_folds: int = Field(3, ge=2, le=20)
    """Folds within a training set, for choosing λ and for calibration. They shrink to fit the smallest class."""
    side_repeats: int = Field(3, ge=1, le=1000)
    """Repeats for side experiments (feature count, balance, ablations, cost, curve points) and each permutation."""
    group_by: Literal["patient", "site"] = "patient"
    """`site` keeps each site within one fold, so that every case is scored by a model that never saw its site."""
    permutations: int = Field(0, ge=0, le=10000)
    """Refit the headline this often with labels shuffled among the patients of each site, for a p-value."""
    max_rows: int = Field(500_000, ge=1000)
    """The most FOVs or tiles that a worker holds. Beyond it, cross-validation scores a seeded sample of each slide."""


class GradeModelSettings(Section):
    features: int = Field(5, ge=1, le=50)
    """Features that mRMR keeps for each FOV size."""
    bins: int = Field(4, ge=2, le=16)
    """Quantile bins for mRMR's mutual information."""
    trees: int = Field(50, ge=1, le=2000)
    """Trees in each size's forest."""
    max_fovs: int = Field(100, ge=1)
    """The most FOVs of one slide and size that are trained on."""
    votes: bool = False
    """Average each FOV's 0/1 vote, as the paper does, and not its probabilities."""


class LassoSettings(Section):
    steps: int = Field(50, ge=5, le=200)
    """Values of λ, evenly spaced in logarithm from the smallest that keeps no feature."""
    min_ratio: float = Field(0.01, ge=1e-4, lt=1)
    """The last λ as a share of the first."""


class Her2ModelSettings(Section):
    cost: Cost = 100.0
    """The weight of each slide's loss against the L2 penalty, for both logistic regression and the SVM."""
    costs: tuple[Cost, ...] = Field((1.0, 10.0, 100.0, 1000.0), min_length=1, max_length=20)
    """The costs whose accuracy is tabulated. The table changes no other result."""
    max_tiles: int = Field(100, ge=1)
    """The most tiles of one piece of tissue that are trained on."""
    focal_share: float = Field(0.2, gt=0, le=1)
    """A piece of tissue is trained on and scored by this share of its tiles, the most stained."""
    control_ratio: float = Field(2.0, gt=1)
    """Pieces disagree sharply when one's curve area is this many times another's, and at least `control_gap` more."""
    control_gap: float = Field(1.5, ge=0, le=40)
    """The least such difference in curve area, which runs from 0 to 40."""
